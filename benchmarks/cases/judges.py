"""Fair scores with their rank intervals, on contests and on any other input."""

import numpy as np

import consistent_core as cc
from benchmarks.harness import Entrant, case

# Judges, entries and marks.
CONTESTS = {
    "conference": (90, 150, 450),
    "lectures": (3_000, 1_100, 75_000),
    "survey": (50_000, 20_000, 5_000_000),
    "exams": (1_000_000, 1_666_000, 5_000_000),
}


def contest(judges, entries, marks, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(judges, size=marks), np.arange(marks) % entries
    values = rng.normal(0, 0.5, judges)[rows] + rng.normal(size=entries)[columns]
    return cc.Ratings.from_triples(rows, columns, values + rng.normal(size=marks), "last")


@case("fair-scores", [*CONTESTS, "1m", "dense"])
def judges_scores(data):
    marks = contest(*CONTESTS[data.name], data.seed) if data.name in CONTESTS else data.ratings

    def variances(scores):
        return ", ".join(f"{part} {variance:.3f}" for part, variance in scores.variances.items())

    yield Entrant("fair_scores", lambda: cc.fair_scores(marks, top=10), variances)
    yield Entrant("exact", lambda: cc.fair_scores(marks, pool_levels=False, top=10), variances)
