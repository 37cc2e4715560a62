"""How well likes are told from dislikes: python -m benchmarks.signs [INPUT ...]

A test rating above its user's training mean is a like, and one below it a dislike. Ratings at the
mean, and those of unknown users or items, are left out.
"""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score

import consistent_core as cc
from benchmarks.data import Data, MissingDataError

INPUTS = ["ml-100k", "ml-1m", "douban", "flixster", "jester"]


def scores_and_likes(data):
    """Each predictor's scores, above 0 for a like, and which test ratings are likes."""
    train, (users, items, values) = cc.Ratings.from_triples(*data.train), data.test
    rows, columns = train.pair_positions(users, items)
    model, levels = cc.SignedLinks().fit(train), train.user_moments[rows, 0]
    signed = (rows >= 0) & (columns >= 0) & ~np.isclose(values, levels, rtol=1e-9, atol=0)
    scores = {
        "SignedLinks": model.predict(users, items) - levels,
        "item mean less user mean": model.scorer.training.item_means[columns] - levels,
        "item mean of centred ratings": model.scorer.training.item_effects[columns],
    }
    return {name: score[signed] for name, score in scores.items()}, (values > levels)[signed]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.signs", description=__doc__)
    parser.add_argument("inputs", nargs="*", default=INPUTS, help="shapes or real data sets")
    names = parser.parse_args().inputs
    print("| input | predictor | sign accuracy | AUC |\n|---|---|--:|--:|")
    for name in names:
        try:
            scores, likes = scores_and_likes(Data(name))
        except MissingDataError as reason:
            print(f"| {name} | skipped: {reason} | | |")
            continue
        for predictor, score in scores.items():
            accuracy, area = np.mean((score > 0) == likes), roc_auc_score(likes, score)
            print(f"| {name} | {predictor} | {accuracy:.3f} | {area:.3f} |")


if __name__ == "__main__":
    main()
