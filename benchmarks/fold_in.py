"""Hold out a tenth of the users, and compare serving them by fold-in with a refit and with
popularity: python -m benchmarks.fold_in [MODEL ...] [--on INPUT]
"""

import argparse
import copy

import numpy as np

import consistent_core as cc
from benchmarks.data import Data, MissingDataError
from consistent_core.models.facts import default_threshold
from consistent_core.models.registry import MODELS

FEW = 5


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.fold_in", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: all of {', '.join(MODELS)}")
    parser.add_argument("--on", default="ml-100k", metavar="INPUT")
    parser.add_argument("--tenths", type=int, default=3, choices=range(1, 11), metavar="1..10")
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no model {unknown.pop()!r}; choose from {', '.join(MODELS)}")
    try:
        ratings = Data(options.on).ratings
    except MissingDataError as reason:
        parser.error(str(reason))
    print("| model | refit RMSE | fold-in RMSE | excess | precision@10 | popularity | gain |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in options.models or MODELS:
        model = default_model(name)
        refit, folded, precision, popular = measure(model, ratings, options.tenths)
        errors = f"{refit:.4f} | {folded:.4f} | {folded / refit - 1:+.1%}"
        print(
            f"| {name} | {errors if model.predicts_ratings else '| |'}"
            f" | {precision:.3f} | {popular:.3f} | {precision / popular - 1:+.0%} |",
            flush=True,
        )


def default_model(name):
    """The named model as the command line builds it."""
    model = MODELS[name]()
    if "user_shift" in model.claims:
        return model
    return cc.Consistent(model, model.default_consistency, item_shrinkage=5)


def measure(model, ratings, tenths):
    """A refit's RMSE, fold-in's, the precision@10 of lists from five ratings, and popularity's.

    Each is the mean over `tenths` groups of held-out users. The errors are on a fifth of their
    ratings, given the rest; the lists are judged by all their ratings but the five.
    """
    train, test = cc.split(ratings, 0.2, per_user=True)
    refit = copy.deepcopy(model).fit(train)
    groups = np.random.default_rng(0).permutation(ratings.shape[0]) % 10
    threshold, results = default_threshold(ratings), []
    for group in range(tenths):
        new = groups == group
        fitted = copy.deepcopy(model).fit(of_users(train, ~new))
        errors = [
            cc.evaluate(served, of_users(test, new)).rmse if model.predicts_ratings else np.nan
            for served in (refit, fitted.fold_in(of_users(train, new)))
        ]
        rest, few = cc.split(of_users(ratings, new), FEW, per_user=True)
        liked = rest.subset(rest.by_user.values >= threshold)
        results.append([*errors, *precisions(fitted.fold_in(few), liked)])
    return np.mean(results, axis=0)


def of_users(ratings, chosen):
    return ratings.subset(chosen.repeat(ratings.blocks.row_counts))


def precisions(served, liked):
    """Of the model's top ten and of the ten most rated, for the users who like something."""
    rows = np.flatnonzero(liked.blocks.row_counts)
    wanted = set(zip(*liked.to_triples()[:2], strict=True))
    given = set(zip(*served.ratings.to_triples()[:2], strict=True))
    users, top = liked.user_ids[rows], served.recommend(liked.user_ids[rows], n=10)
    most_rated = liked.item_ids[
        np.argsort(-served.scorer.training.counts, kind="stable")[: 10 + FEW]
    ]
    popular = [
        pair
        for user in users
        for pair in [(user, item) for item in most_rated if (user, item) not in given][:10]
    ]
    lists = zip(top.user, top.item, strict=True), popular
    return [len(wanted.intersection(pairs)) / (10 * users.size) for pairs in lists]


if __name__ == "__main__":
    main()
