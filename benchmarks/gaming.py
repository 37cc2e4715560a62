"""Print the gaming experiment on MovieLens 100K: python -m benchmarks.gaming"""

import sys

import numpy as np

import consistent_core as cc
from benchmarks.data import Data, MissingDataError

MODELS = {
    "SVD": cc.SVD(),
    **{k: cc.Consistent(cc.SVD(), k) for k in ("shift", "unit", "affine", "order")},
}


def print_table(title, rows, cell):
    """A Markdown table with a column for each model; a row is (label, results, change)."""
    print(f"\n{title}\n\n| | {' | '.join(MODELS)} |\n|{'---|' * (1 + len(MODELS))}")
    for label, results, change in rows:
        cells = [cell(table, table.change.tolist().index(change)) for table in results]
        print(f"| {label} | {' | '.join(cells)} |")


def moves(table, k):
    largest = table.largest_move[k]
    return f"{0 if largest < 1e-9 else f'{largest:.2g}'} / {table.lists_changed[k]:.0%}"


def main():
    ratings = Data("ml-100k").ratings
    busiest = ratings.user_ids[np.diff(ratings.to_sparse().indptr).argmax()]

    def run(**options):
        return [cc.gaming_experiment(model, ratings, **options) for model in MODELS.values()]

    groups = {"the busiest user": run(users=[busiest]), "a tenth of users": run()}
    print_table(
        "Largest move of another user's prediction, in standard deviations / top-10 lists changed",
        [
            (f"{who}: {change}", results, change)
            for who, results in groups.items()
            for change in ("inflate", "deflate", "stretch", "bend")
        ],
        moves,
    )
    pushes = []
    for familiarity in (0, 1):
        runs = {k: run(accounts=k, familiarity=familiarity) for k in (5, 20, 100, 300)}
        pushes += [(f"familiarity {familiarity}: {k} accounts", runs[k], "push") for k in runs]
    print_table(
        "Top-10 lists that hold the pushed film",
        pushes,
        lambda table, k: f"{table.lists_with_item[k]:.0%}",
    )


if __name__ == "__main__":
    try:
        main()
    except MissingDataError as error:
        sys.exit(str(error))
