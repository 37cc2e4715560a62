"""NDCG@10 of the lists beside their peers: python -m benchmarks.lists [--no-peers] [DATA ...]

Each peer's settings are chosen on the test split, which favours them. Ours are the defaults.
"""

import sys

import consistent_core as cc
from benchmarks.list_data import FILES, PUBLISHED_SPLITS, SEQUENCES, ListData
from benchmarks.list_peers import PEERS, popularity


def beside_peers(name, peers):
    data, n = ListData(name), 20 if name == "gowalla" else 10
    found = {
        peer: max((data.quality(lists)[0] for lists in run(data, n)), default=None)
        for peer, run in peers.items()
    }
    found["TopN"], recall = data.quality(data.lists_of(cc.TopN().fit(data.ratings()), n))
    if data.threshold:
        model = cc.BayesianFactors().fit(data.ratings())
        found["bayes"] = data.quality(data.lists_of(model, n))[0]
    show(name, {**found, f"TopN's recall@{n}": recall})


def with_times(name):
    data = ListData(name, by_time=True)
    found = {"popularity": data.quality(next(popularity(data, 10)))[0]}
    for label, timed in (("without times", False), ("with times", True)):
        found[label] = data.quality(data.lists_of(cc.TopN().fit(data.ratings(timed)), 10))[0]
    show(f"{name}, {'last item' if name in SEQUENCES else 'latest tenth'}", found)


def show(name, found):
    figures = (f"{label} {value:.4f}" for label, value in found.items() if value is not None)
    print(name, *figures, sep=" | ", flush=True)


if __name__ == "__main__":
    names = [name for name in sys.argv[1:] if name != "--no-peers"]
    for name in [*PUBLISHED_SPLITS, *FILES]:
        if name in names or not names:
            beside_peers(name, {} if "--no-peers" in sys.argv else PEERS)
    for name in [*SEQUENCES, "ml-latest-small", "movietweetings"]:
        if name in names or not names:
            with_times(name)
