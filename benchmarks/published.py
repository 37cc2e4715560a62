"""Repeat the experiments of "Imposing Consistency Properties on Blackbox Systems with Applications
to SVD-Based Recommender Systems": python -m benchmarks.published [--figures FOLDER]
"""

import argparse
from pathlib import Path

import consistent_core as cc
from benchmarks.data import Data, MissingDataError
from consistent_core.evaluation.ranks import error_by_rank

TITLES = {"ml-100k": "MovieLens 100K", "ml-1m": "MovieLens 1M"}
METHODS = {  # name: consistency, colour, line
    "SVD": (None, "#555555", "-"),
    "UC-SVD": ("unit", "#D55E00", "-"),
    "SC-SVD": ("shift", "#0072B2", "-"),
    "affine SVD": ("affine", "#009E73", "--"),
}
LARGEST_RANK = 100


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.published", description=__doc__)
    parser.add_argument("--on", nargs="+", default=list(TITLES), metavar="INPUT")
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"), metavar="FOLDER")
    options = parser.parse_args()
    print("| data | method | best rank | RMSE | MAE | within 0.001 | `auto` | its RMSE | wins |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in options.on:
        data = Data(name)
        try:
            train, test = (cc.Ratings.from_triples(*part) for part in (data.train, data.test))
        except MissingDataError as reason:
            parser.error(str(reason))
        curves = {}
        for method, (kind, *_) in METHODS.items():
            curves[method] = curve = error_by_rank(fit(kind, LARGEST_RANK, train), test)
            automatic = fit(kind, "auto", train)
            best = curve.rmse.argmin()
            near = curve.rank[curve.rmse <= curve.rmse[best] + 0.001]
            print(
                f"| {TITLES.get(name, name)} | {method} | {curve.rank[best]}"
                f" | {curve.rmse[best]:.4f} | {curve.mae[best]:.4f} | {near[0]} to {near[-1]}"
                f" | {(automatic.inner if kind else automatic).chosen_rank}"
                f" | {cc.evaluate(automatic, test).rmse:.4f}"
                f" | {wins(curve, curves['SVD']) if kind else ''} |",
                flush=True,
            )
        plot(curves, TITLES.get(name, name), options.figures / f"rank-{name}.png")


def fit(kind, rank, ratings):
    model = cc.SVD(rank)
    return (cc.Consistent(model, kind, item_shrinkage=0) if kind else model).fit(ratings)


def wins(curve, plain):
    """At how many ranks both errors are below the plain SVD's."""
    errors = dict(zip(plain.rank, zip(plain.rmse, plain.mae, strict=True), strict=True))
    won = [
        rmse < errors[rank][0] and mae < errors[rank][1]
        for rank, rmse, mae in zip(curve.rank, curve.rmse, curve.mae, strict=True)
        if rank in errors
    ]
    return f"{sum(won)} of {len(won)}"


def plot(curves, title, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(f"{title}: test error by rank (dots mark the minima)")
    for axes, metric in zip(figure.subplots(1, 2), ("rmse", "mae"), strict=True):
        for method, curve in curves.items():
            _, colour, line = METHODS[method]
            best = [curve[metric].argmin()]
            axes.plot(curve.rank, curve[metric], line, color=colour, label=method)
            axes.plot(curve.rank[best], curve[metric][best], "o", color=colour, markersize=4)
        axes.set(xlabel="rank", ylabel=metric.upper(), xlim=(0, LARGEST_RANK))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90, metadata={"Software": None})


if __name__ == "__main__":
    main()
