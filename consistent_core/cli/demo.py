"""A tour on generated ratings: accuracy, some lists, and a user who tries to gain influence."""

from argparse import Namespace
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.splits import split
from consistent_core.data.tables import Table
from consistent_core.evaluation.metrics import evaluate
from consistent_core.models.base import Model
from consistent_core.models.svd.model import SVD
from consistent_core.models.wrappers.consistent import Consistent
from consistent_core.runtime.arrays import Array

_USERS, _FILMS, _TASTES = 600, 400, 5


def demo(options: Namespace) -> None:
    train, test = split(_generated_stars())
    print(f"{train.nnz:,} generated ratings, 1 to 5 stars, by {_USERS} users of {_FILMS} films.")
    plain = SVD(rank=_TASTES)
    models: dict[str, Model[Any]] = {
        "SVD": plain,
        "UC-SVD": Consistent(plain, "unit"),
        "SC-SVD": Consistent(plain, "shift"),
        "affine SVD": Consistent(plain, "affine"),
        "order SVD": Consistent(plain, "order"),
    }
    errors = [evaluate(model.fit(train), test) for model in models.values()]
    columns = {
        "model": list(models),
        "RMSE": [f"{error.rmse:.4f}" for error in errors],
        "MAE": [f"{error.mae:.4f}" for error in errors],
    }
    print(f"\nErrors on {test.nnz:,} other ratings (UC: unit consistent, SC: shift consistent):")
    print(Table({name: np.array(cells) for name, cells in columns.items()}).to_text())
    print("\nSome recommendations from SC-SVD:")
    print(models["SC-SVD"].recommend(train.user_ids[:3], n=3).to_text())

    users, _, stars = train.to_triples()
    loud = train.user_ids[train.by_user.row_counts.argmax()]
    changes = {
        "shifts and stretches their scale, giving 10 x stars + 20": 10 * stars + 20,
        "bends their scale instead, giving 2 to the power of the stars": 2**stars,
    }
    before = {name: _lists(models[name]) for name in ("SVD", "affine SVD", "order SVD")}
    for change, values in changes.items():
        print(f"\nNow {loud} {change}.")
        gamed = train.with_values(np.where(users == loud, values, stars))
        for name, lists in before.items():
            moved = np.count_nonzero((lists != _lists(models[name].fit(gamed))).any(axis=1))
            print(f"  {name}: {moved} of {_USERS} top-10 lists by predicted rating change.")


def _lists(model: Model[Any]) -> Array:
    # By prediction, since each refit would have to learn the default lists again.
    return model.recommend(familiarity=0).item.reshape(_USERS, -1)


def _generated_stars() -> Ratings:
    """Users differ in generosity and taste, and films in quality and fame."""
    rng = np.random.default_rng(0)
    tastes = rng.normal(0, 0.55, (_USERS, _TASTES)) @ rng.normal(0, 0.55, (_TASTES, _FILMS))
    offsets = rng.normal(0, 0.55, (_USERS, 1)) + rng.normal(0, 0.45, _FILMS)
    stars = np.clip(np.round(3.3 + offsets + tastes + rng.normal(0, 0.6, tastes.shape)), 1, 5)
    chances = 0.12 * rng.lognormal(0, 0.4, (_USERS, 1)) * rng.lognormal(0, 0.5, _FILMS)
    users, films = np.nonzero(rng.random(stars.shape) < chances)
    names = [f"user-{k:03}" for k in users], [f"film-{k:03}" for k in films]
    return Ratings.from_triples(*names, stars[users, films])
