"""Finding the users whose ratings a model cannot explain, and fitting without them."""

from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.splits import fold_splits
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_count, check_number
from consistent_core.models.base import Model, unfitted_copy
from consistent_core.models.svd.model import SVD
from consistent_core.models.wrappers.consistent import Consistent
from consistent_core.models.wrappers.foreign import as_model
from consistent_core.models.wrappers.without_users import WithoutUsers
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import Progress, report, reporting_to

_TYPICAL_RATINGS = 20  # the weight of the typical correlation in each user's score
_FEWEST_RATINGS = 3  # any two ratings have a correlation of 1 or -1
_ROUNDING = 1e-13


def eccentric_users(
    ratings: Any,
    model: Any = None,
    n: int | None = None,
    folds: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
) -> Table:
    """The n most eccentric users, or all, as a table of user, score, correlation and ratings.

    `correlation` is between a user's ratings and their cross-validated predictions by copies of
    `model`. The score is 1 less that, after drawing it toward the median as if by 20 more ratings.
    With the default model, an affine-consistent SVD, no user's scale alters any score. Users with
    under three predicted ratings, or without variation, score NaN and come last.

    Parameters
    ----------
    ratings : Ratings, or anything that `fit` takes
    model : a model that predicts ratings, default=None
        None is `Consistent(SVD(10), "affine")`.
    n : int, default=None
        None lists every user.
    folds : int, default=5
    seed : int, default=0
        Chooses the folds.
    progress : callable, default=None
        Called as progress(stage, done, total).
    """
    ratings, n = as_ratings(ratings), None if n is None else check_count("n", n)
    model = Consistent(SVD(10), "affine") if model is None else as_model(model, show_ids=True)
    with reporting_to(progress):
        predictions, rounding = _out_of_sample(model, ratings, folds, seed)
    counts, correlations = _correlations(ratings, predictions, rounding)
    scored = ~np.isnan(correlations)
    typical = np.median(correlations[scored]) if scored.any() else 0.0
    scores = 1 - (counts * correlations + _TYPICAL_RATINGS * typical) / (counts + _TYPICAL_RATINGS)
    rated = np.flatnonzero(ratings.blocks.row_counts)
    worst = rated[np.argsort(-scores[rated].round(9), kind="stable")][:n]
    columns = {"user": ratings.user_ids, "score": scores, "correlation": correlations}
    columns["ratings"] = ratings.blocks.row_counts
    return Table({name: column[worst] for name, column in columns.items()})


def without_eccentrics(
    model: Any, ratings: Any, share: float = 0.05, seed: int = 0
) -> WithoutUsers:
    """`model` fitted without the most eccentric `share` of the users, whom it serves by fold-in.

    Users whom `eccentric_users` cannot score stay in. The result lists the others in `users`.

    Parameters
    ----------
    model : a model that has `fold_in`
    ratings : Ratings, or anything that `fit` takes
    share : float, default=0.05
        Of the users, below 1.
    seed : int, default=0
        Chooses the folds that score the users.
    """
    if check_number("share", share) >= 1:
        raise InputError(f"share must be below 1, not {share!r}")
    ratings, result = as_ratings(ratings), WithoutUsers(model)
    table = eccentric_users(ratings, seed=seed)
    result.users = table.user[~np.isnan(table.score)][: round(share * len(table))]
    return result.fit(ratings)


def _out_of_sample(
    model: Model[Any], ratings: Ratings, folds: int, seed: int
) -> tuple[Array, Array]:
    """Each rating's prediction from the other folds, or NaN; and each user's size of rounding.

    A user's level in one fold is high when the held-out ratings are low, so it is taken out.
    """
    cells = ratings.by_user
    rows, columns = cells.row_positions().astype(np.int64), cells.indices.astype(np.int64)
    counts, keys = np.maximum(cells.row_counts, 1), rows * cells.shape[1] + columns
    predictions, rounding = np.full(ratings.nnz, np.nan), np.zeros(counts.size)
    for done, (train, test) in enumerate(fold_splits(ratings, folds, seed)):
        report("folds", done, folds)
        fitted = unfitted_copy(model).fit(train).scorer
        pairs = fitted.known(rows, columns)
        scores = fitted.predict(*pairs)
        levels = np.bincount(rows, scores, counts.size) / counts
        held = test.by_user
        at = keys.searchsorted(
            held.row_positions().astype(np.int64) * cells.shape[1] + held.indices
        )
        at = at[(pairs[0][at] | pairs[1][at]) >= 0]
        predictions[at] = scores[at] - levels[rows[at]]
        rounding = np.maximum(rounding, _ROUNDING * np.abs(levels))
    report("folds", folds, folds)
    return predictions, rounding


def _correlations(ratings: Ratings, predictions: Array, rounding: Array) -> tuple[Array, Array]:
    """How many of each user's ratings were predicted, and the correlation, or NaN."""
    predicted = ~np.isnan(predictions)
    given = ratings.subset(predicted)
    guessed = given.with_values(predictions[predicted])
    counts, rows = given.blocks.row_counts, given.by_user.row_positions()
    (x, x_spread), (y, y_spread) = (
        (part.by_user.values - part.user_moments[rows, 0], part.user_moments[:, 1])
        for part in (given, guessed)
    )
    defined = (counts >= _FEWEST_RATINGS) & (x_spread > 0) & (y_spread > rounding)
    scales = np.where(defined, counts * x_spread * y_spread, np.nan)
    return counts, (np.bincount(rows, x * y, counts.size) / scales).clip(-1, 1)
