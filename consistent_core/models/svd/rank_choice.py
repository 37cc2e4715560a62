"""Choosing the rank of an SVD: by validation, by a stated error or by a share of the energy.

Under `Consistent` all of this sees canonical values only, and the folds depend on the pattern and
the seed, so no change of scale can alter the choice.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from consistent_core.canonical.form import canonicalize
from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.data.splits import fold_splits
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError
from consistent_core.models.svd.projection import Projection
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report

Project = Callable[[TrainingStatistics, int], Projection]

_FIRST_TRY = 48
_FOLDS = 10
_ENOUGH_HELD_OUT = 30_000  # fewer leave the minimum of so flat a curve to chance
_TIE = 1e-5  # errors and shares this close count as equal, so rounding does not decide


def by_validation(
    ratings: Ratings, project: Project, most: int, seed: int, rmse: float | None
) -> int:
    """The rank with the least validation error, or the smallest whose RMSE is at most `rmse`."""
    if ratings.nnz < 2:
        return 1
    for limit in _limits(most, ratings):
        errors = validation_errors(ratings, project, limit, seed)
        if rmse is not None and errors.min() <= rmse * (1 + _TIE):
            return _first(errors <= rmse * (1 + _TIE))
        best = _first(errors <= errors.min() * (1 + _TIE))
        if 4 * best <= 3 * limit:
            break
    if rmse is not None:
        raise InputError(
            f"no rank up to {limit} reaches target_rmse={rmse:g}: the least validation RMSE is "
            f"{errors.min():.4g}, at rank {best}"
        )
    return best


def by_energy(
    training: TrainingStatistics, project: Project, most: int, share: float
) -> Projection:
    """The projection of the smallest rank that keeps `share` of the energy."""
    for limit in _limits(most, training.ratings):
        found = project(training, limit)
        ranks, energies = found.ranks(), found.energies(training)
        if (enough := ranks[energies[ranks - 1] >= share - _TIE]).size:
            return found.leading(int(enough[0]))
        if limit == min(training.ratings.shape) or training.extremes == (0, 0):
            return found
    raise InputError(
        f"max_rank={most} keeps {energies.max(initial=0):.1%} of the energy, short of "
        f"energy={share:g}: raise max_rank or ask for less"
    )


def validation_errors(ratings: Ratings, project: Project, limit: int, seed: int) -> Array:
    """The RMSE on held-out tenths of the ratings at ranks 1 to `limit`."""
    folds = min(_FOLDS, ratings.nnz)
    wanted = min(folds, math.ceil(folds * _ENOUGH_HELD_OUT / ratings.nnz))
    squares, count = np.zeros(limit), 0
    for done, (train, test) in enumerate(islice(fold_splits(ratings, folds, seed), wanted)):
        report("validation", done, wanted)
        fold_squares, fold_count = _squared_errors(train, test.by_user, project, limit)
        squares += fold_squares
        count += fold_count
    report("validation", wanted, wanted)
    return np.sqrt(squares / max(count, 1))


def _squared_errors(
    train: Ratings, test: LocalBlocks, project: Project, limit: int
) -> tuple[Array, int]:
    # Canonical rows and columns sum to 0, so what is left of them gives away the held-out values,
    # with the wrong sign. The form of the training part is what the raw ratings would have given.
    form = canonicalize(train, train.canonical.kind) if train.canonical else None
    rows, columns = test.row_positions().astype(np.int64), test.indices.astype(np.int64)
    known = (train.blocks.row_counts[rows] > 0) & (train.blocks.column_counts[columns] > 0)
    pairs, actual = (rows[known], columns[known]), test.values[known]
    found = project(TrainingStatistics(train if form is None else form.ratings), limit)
    at_zero = (
        actual if form is None else actual - form.restore_positions(*pairs, np.zeros(actual.size))
    )
    squares = np.append(at_zero @ at_zero, found.error_sums(pairs, actual, form, 0.0)[0])
    # Each rank is lowered, as in a fit, to the last one that the matrix determines.
    ranks = np.append(0, found.ranks())
    return squares[ranks[ranks.searchsorted(np.arange(1, limit + 1), "right") - 1]], actual.size


def _limits(most: int, ratings: Ratings) -> Iterator[int]:
    """Ever larger ranks to decompose to, so that a small answer is found cheaply."""
    limit, last = _FIRST_TRY, min(most, *ratings.shape)
    while limit < last:
        yield limit
        limit *= 2
    yield last


def _first(good: Array) -> int:
    return int(good.argmax()) + 1
