"""How jobs speed up with threads: python -m benchmarks.scaling [SHAPE] [JOB ...]"""

import sys
import time

import consistent_core as cc
from benchmarks.data import Data
from consistent_core.runtime.threads import thread_count


def jobs_for(data):
    ratings, matrix = data.ratings, data.ratings.to_sparse()
    model = cc.Consistent(cc.SVD()).fit(ratings)
    model.recommend([0])
    return {
        "from_triples": lambda: cc.Ratings.from_triples(*data.triples),
        "canonicalize": lambda: cc.canonicalize(ratings),
        "truncated_svd": lambda: cc.truncated_svd(matrix, 32),
        "learn lists": lambda: cc.TopN().fit(ratings).recommend([0]),
        "list for all": model.recommend,
        "ALS": lambda: cc.ALS(sweeps=3).fit(ratings),
        "FunkSVD": lambda: cc.FunkSVD(sweeps=5).fit(ratings),
        "BayesianFactors": lambda: cc.BayesianFactors(sweeps=10).fit(ratings),
        "ItemKNN": lambda: cc.ItemKNN().fit(ratings),
    }


def seconds(job, threads):
    cc.set_threads(threads)
    times = []
    while sum(times) < 1:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


if __name__ == "__main__":
    shape, *wanted = sys.argv[1:] or ["20m"]
    counts = sorted({thread_count(), min(4, thread_count())} - {1})
    for job in jobs_for(Data("small")).values():
        job()
    print("| job | seconds on one thread", *(f"speed-up on {n}" for n in counts), sep=" | ")
    for name, job in jobs_for(Data(shape)).items():
        if name in wanted or not wanted:
            alone = seconds(job, 1)
            gains = (f"{alone / seconds(job, n):.1f}" for n in counts)
            print(f"| {name} | {alone:.3g}", *gains, sep=" | ", flush=True)
