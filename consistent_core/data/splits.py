"""Training and test parts of ratings. They depend on the seed, and not on the input order."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.errors import InputError, check_choice, check_count
from consistent_core.kernels.sampling import choose_cells, choose_latest
from consistent_core.runtime.arrays import Array


def split(
    ratings: Any, test: float = 0.2, seed: int = 0, per_user: bool = False, by: str = "random"
) -> tuple[Ratings, Ratings]:
    """Hold out some ratings, and return (train, test). Both parts keep all the ids.

    Parameters
    ----------
    ratings : Ratings, or anything that `fit` takes
    test : float or int, default=0.2
        A share between 0 and 1, or a whole number of ratings.
    seed : int, default=0
    per_user : bool, default=False
        Whether `test` applies to each user, who always keeps at least one rating for training.
    by : {"random", "time"}, default="random"
        "random" drops the times, since training would see the future. "time" cuts everybody at
        the one moment that comes nearest to `test`, or with `per_user` holds out each user's
        latest ratings; there the seed breaks ties.
    """
    ratings, rng = as_ratings(ratings), _generator(seed)
    if check_choice("by", by, ("random", "time")) == "random":
        ratings = _timeless(ratings)
    elif ratings.times is None:
        raise InputError(
            "a split by time needs times, and these ratings have none: name their column with "
            "time= when reading them, or give times= to Ratings.from_triples"
        )
    indptr = ratings.by_user.indptr if per_user else np.array([0, ratings.nnz])
    sizes = np.diff(indptr)
    if sizes.max() < 2:
        cause = "no user has more than one" if per_user else "there is only one"
        raise InputError(f"the ratings cannot be split: {cause}")
    quotas = _quotas(test, sizes)
    if not per_user and isinstance(test, Integral) and quotas[0] < test:
        raise InputError(f"test={test} leaves none of the {ratings.nnz:,} ratings for training")
    held_out = np.empty(ratings.nnz, bool)
    if ratings.times is None:
        choose_cells(indptr, quotas, rng.random(ratings.nnz), held_out)
    elif per_user:
        choose_latest(indptr, quotas, ratings.times, rng.random(ratings.nnz), held_out)
    else:
        held_out = _after_one_moment(ratings.times, quotas[0])
    return ratings.subset(~held_out), ratings.subset(held_out)


def fold_splits(ratings: Any, folds: int = 5, seed: int = 0) -> Iterator[tuple[Ratings, Ratings]]:
    """(train, test) for each fold of a cross-validation: every rating is tested exactly once.

    Parameters
    ----------
    ratings : Ratings, or what stands in for them
    folds : int, default=5
    seed : int, default=0
    """
    whole, folds = _timeless(as_ratings(ratings)), check_count("folds", folds, least=2)
    if folds > whole.nnz:
        raise InputError(f"{folds:,} folds need as many ratings, and there are {whole.nnz:,}")
    labels = (np.arange(whole.nnz) % folds).astype(np.min_scalar_type(folds))
    _generator(seed).shuffle(labels)
    return ((whole.subset(labels != k), whole.subset(labels == k)) for k in range(folds))


def _timeless(ratings: Ratings) -> Ratings:
    return ratings if ratings.times is None else replace(ratings, times=None)


def _after_one_moment(times: Array, count: int) -> Array:
    """About `count` of the latest times. Equal times stay on one side of the cut."""
    moment = np.partition(times, -count)[-count]
    cuts = [later for later in (times >= moment, times > moment) if later.any() and not later.all()]
    if not cuts:
        raise InputError("the ratings cannot be split by time: they all have the same time")
    return min(cuts, key=lambda later: abs(np.count_nonzero(later) - count))


def _generator(seed: int) -> np.random.Generator:
    # A stream of its own: ratings simulated from the same seed would otherwise be split by value.
    return np.random.default_rng([check_count("seed", seed, least=0), 1])


def _quotas(test: Any, sizes: Array) -> Array:
    """How many ratings to hold out of each group: at least one in all, and never a whole group."""
    spare = np.maximum(sizes - 1, 0)
    if isinstance(test, Integral) and not isinstance(test, bool) and int(test) > 0:
        return np.minimum(spare, min(int(test), int(sizes.max())))
    if not (isinstance(test, Real) and 0 < float(test) < 1):
        raise InputError(
            f"test must be a share between 0 and 1, or a whole number of ratings, not {test!r}"
        )
    # Rounding the running total keeps the share right when most users have few ratings.
    running = np.round(float(test) * np.cumsum(np.where(spare > 0, sizes, 0))).astype(np.int64)
    quotas = np.minimum(np.diff(running, prepend=0), spare)
    if not quotas.any():
        quotas[sizes.argmax()] = 1
    return quotas
