"""Accuracy against diversity as GraphConvolution's alpha varies: python -m benchmarks.diversity"""

import argparse
import sys
from pathlib import Path

import numpy as np
import scipy.sparse

import consistent_core as cc
from benchmarks.data import Data, MissingDataError
from consistent_core.models.graph import convolution
from consistent_core.models.graph.convolution import GraphConvolution

# The authors' choices: co-ratings behind a correlation, and the depth of NDCG among test items.
DATA_SETS = {"ml-100k": (2, 20), "ml-1m": (2, 20), "douban": (1, 5), "flixster": (1, 5)}
TRAINING_SHIFTS = convolution._training_shifts
ALPHAS = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
CURVES = [
    *((variant, "linear", "rating") for variant in ("UU", "UI", "IU", "II")),
    ("UI", "network", "rating"),
    ("UI", "linear", "bpr"),
    ("UI", "network", "bpr"),
]
LIST_LENGTH = 20
ALLOWED_LOSS = 0.01
ACCURACIES = {"rmse": "RMSE", "test_ndcg": "NDCG among test items", "ndcg": "NDCG@20 of lists"}
DIVERSITIES = ("aggregate_diversity", "individual_diversity")


class Remembered:
    """Shifts that are worked out once, since they are the same for every alpha and filter."""

    def __init__(self, shifts, memory):
        self.shifts, self.memory = shifts, memory

    def __getattr__(self, method):
        def call(*arrays):
            asked = (hash(array.tobytes()) for array in arrays)
            key = type(self.shifts), self.shifts.sign, method, *asked
            if key not in self.memory:
                self.memory[key] = getattr(self.shifts, method)(*arrays)
            return self.memory[key]

        return call


def measure(name):
    """{curve: {measure: its value at each alpha}}"""
    data, (least_shared, depth), memory = Data(name), DATA_SETS[name], {}
    shape = [1 + ids.max() for ids in data.triples[:2]]
    train = cc.Ratings.from_sparse(scipy.sparse.coo_array((data.train[2], data.train[:2]), shape))
    test = cc.Ratings.from_triples(*data.test)

    def remembered_shifts(training, settings):
        return [Remembered(shifts, memory) for shifts in TRAINING_SHIFTS(training, settings)]

    convolution._training_shifts = remembered_shifts

    def point(variant, architecture, objective, alpha):
        model = GraphConvolution(
            variant, alpha, architecture, objective, least_shared=least_shared
        ).fit(train)
        found = cc.evaluate(model, test, n=LIST_LENGTH, familiarity=0, all_users=True).to_dict()
        found = {"rmse": np.nan, **found, "test_ndcg": ndcg_among_test_items(model, test, depth)}
        row = [name, variant, architecture, objective, f"{alpha:g}"]
        print(*row, *(f"{found[key]:.4f}" for key in (*ACCURACIES, *DIVERSITIES)), sep=",")
        sys.stdout.flush()
        return found

    points = {curve: [point(*curve, alpha) for alpha in ALPHAS] for curve in CURVES}
    return {
        curve: {key: np.array([at[key] for at in found]) for key in (*ACCURACIES, *DIVERSITIES)}
        for curve, found in points.items()
    }


def ndcg_among_test_items(model, test, depth):
    """The authors' NDCG: a user's test items, if there are `depth`, with ratings for gains."""
    users, items, values = test.to_triples()
    starts, scores = test.by_user.indptr, model.predict(users, items)
    tops = starts[:-1][np.diff(starts) >= depth, None] + np.arange(depth)
    discounts = 1 / np.maximum(1, np.log2(np.arange(1, depth + 1)))
    found, ideal = (values[np.lexsort((-key, users))][tops] @ discounts for key in (scores, values))
    return np.mean(found / ideal)


def best_gains(curves, accuracy, against=None):
    """The largest ratio of each diversity within ALLOWED_LOSS of the lowest alpha's accuracy.

    A curve is compared with its own start, or else with that of the curve `against`.
    """
    gains = []
    for curve, found in curves.items():
        start = {key: values[0] for key, values in curves[against or curve].items()}
        change = found[accuracy] / start[accuracy] - 1
        is_close = (change if accuracy == "rmse" else -change) <= ALLOWED_LOSS
        gains.append([found[key][is_close].max(initial=0) / start[key] for key in DIVERSITIES])
    return " / ".join(f"{gain:.1f}" for gain in np.max(gains, axis=0))


def draw(results, diversity, path):
    from matplotlib.figure import Figure

    figure = Figure((1 + 2.6 * max(len(results), 3), 7), layout="constrained")
    grid = figure.subplots(len(ACCURACIES), len(results), sharex="col", squeeze=False)
    for column, (name, curves) in zip(grid.T, results.items(), strict=True):
        column[0].set_title(name)
        column[-1].set_xlabel(diversity.replace("_", " "))
        for axes, accuracy in zip(column, ACCURACIES, strict=True):
            for curve, found in curves.items():
                x, y, style = found[diversity], found[accuracy], "-" if "linear" in curve else "--"
                [line] = axes.plot(x, y, style, marker=".", linewidth=1, label=" ".join(curve))
                axes.plot(x[0], y[0], "o", color=line.get_color(), fillstyle="none")
            axes.tick_params(labelsize=8)
            axes.locator_params(nbins=4)
    for axes, label in zip(grid[:, 0], ACCURACIES.values(), strict=True):
        axes.set_ylabel(label)
    title = f"alpha from {ALPHAS[0]} (ringed) to {ALPHAS[-1]}"
    handles = grid[0, 0].get_legend_handles_labels()
    figure.legend(*handles, title=title, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=80)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.diversity", description=__doc__)
    parser.add_argument("--on", nargs="+", choices=DATA_SETS, default=DATA_SETS)
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"), metavar="FOLDER")
    options = parser.parse_args()
    print("data,variant,architecture,objective,alpha", *ACCURACIES, *DIVERSITIES, sep=",")
    try:
        results = {name: measure(name) for name in options.on}
    except MissingDataError as reason:
        parser.error(str(reason))
    print(f"\nGain in aggregate / individual diversity for {ALLOWED_LOSS:.0%} of accuracy\n")
    print("| data | alpha, by RMSE | alpha, by NDCG | any model, by RMSE | any model, by NDCG |")
    print("|---|--:|--:|--:|--:|")
    for name, curves in results.items():
        gains = [
            best_gains(curves, accuracy, against)
            for against in (None, CURVES[0])
            for accuracy in ("rmse", "test_ndcg")
        ]
        print("|", " | ".join([name, *gains]), "|")
    options.figures.mkdir(parents=True, exist_ok=True)
    for diversity in DIVERSITIES:
        draw(results, diversity, options.figures / f"{diversity.replace('_', '-')}.png")


if __name__ == "__main__":
    main()
