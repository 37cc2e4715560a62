"""How close rankings of simulated conferences come to the truth: python -m benchmarks.judges

Figures are mean rank correlations with the true quality. REML is statsmodels' fit of the same
model, without a prior. Coverage is the share of true ranks within the 90% bounds.
"""

import argparse
import warnings

import numpy as np
import pandas
from scipy.stats import rankdata, spearmanr

import consistent_core as cc

# Reviews a paper, the standard deviation of leniency, and the share of reviews from any area.
DESIGNS = [
    (3, 0, None),
    (3, 0.5, None),
    (3, 1, None),
    (2, 0.5, None),
    (3, 0.5, 0.1),
    (3, 0.5, 0.02),
]
AREAS, AREA_SPREAD = 5, 0.7


def conference(seed, reviews=3, leniency=0.5, crossing=None, papers=150, load=5):
    """Whole marks from 1 to 10, and each paper's quality. Quality and noise have a spread of 1."""
    rng = np.random.default_rng(seed)
    reviewers, areas = papers * reviews // load, 1 if crossing is None else AREAS
    entries = np.arange(papers).repeat(reviews)
    quality = rng.normal(size=papers) + rng.normal(0, AREA_SPREAD, areas)[np.arange(papers) % areas]
    judges = rng.integers(reviewers // areas, size=entries.size) * areas + entries % areas
    roams = rng.random(entries.size) < (crossing or 0)
    judges[roams] = rng.integers(reviewers, size=roams.sum())
    marks = 5.5 + quality[entries] + rng.normal(0, leniency, reviewers)[judges]
    marks = np.clip(np.round(marks + rng.normal(size=marks.size)), 1, 10)
    return cc.Ratings.from_triples(judges, entries, marks, "last"), quality


def peer_scores(marks):
    import statsmodels.formula.api as formulas

    frame = pandas.DataFrame(dict(zip(["judge", "entry", "mark"], marks.to_triples(), strict=True)))
    effects = {"entry": "0 + C(entry)", "judge": "0 + C(judge)"}
    model = formulas.mixedlm("mark ~ 1", frame, "0", effects, groups=np.zeros(len(frame)))
    with warnings.catch_warnings(action="ignore"):  # it often stalls near a variance of 0
        return model.fit().random_effects[0].filter(like="entry").to_numpy()


def measure(marks, quality, with_peer):
    pooled, exact = (cc.fair_scores(marks, pool_levels=pool) for pool in (True, False))
    truth, order = quality[pooled.entry], np.argsort(pooled.entry)
    rankings = [pooled.raw_mean[order], exact.score[np.argsort(exact.entry)], pooled.score[order]]
    rankings += [peer_scores(marks)] if with_peer else []
    ranks = np.empty(truth.size)
    for group in np.unique(pooled.group):
        ranks[pooled.group == group] = rankdata(-truth[pooled.group == group])
    covered = (pooled.rank_low <= ranks) & (ranks <= pooled.rank_high)
    correlations = [spearmanr(quality, ranking).statistic for ranking in rankings]
    return [*correlations, covered.mean(), bool(pooled.warnings)]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.judges", description=__doc__)
    parser.add_argument("--runs", type=int, default=40, help="of each design (default 40)")
    parser.add_argument("--no-peer", action="store_true", help="leave out statsmodels: it is slow")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    names = [
        "raw mean",
        "exact",
        "default",
        *["REML"] * (not options.no_peer),
        "coverage",
        "warned",
    ]
    print("| reviews | leniency | from any area |", " | ".join(names), "|")
    print("|--:" * (3 + len(names)) + "|")
    for design in DESIGNS:
        contests = (conference(seed, *design) for seed in range(options.runs))
        means = np.mean([measure(*contest, not options.no_peer) for contest in contests], axis=0)
        cells = ["" if part is None else f"{part:g}" for part in design]
        print("|", " | ".join(cells + [f"{mean:.3f}" for mean in means]), "|", flush=True)


if __name__ == "__main__":
    main()
