"""What the training ratings say about the items, whichever model was fitted to them."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.kernels.offsets import centred_column_sums, column_sums
from consistent_core.runtime.arrays import Array

Given = ParamSpec("Given")
Derived = TypeVar("Derived")

_ROUNDING = 1e-10  # relative to the values; a canonical form can leave that much
_EFFECT_SHRINKAGE = 5


class TrainingStatistics:
    """Item-sized facts, each worked out on first use. Folded-in models share their model's."""

    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings
        self.derived: dict[Callable[..., Any], Any] = {}  # see `per_fit`

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainingStatistics, (self.ratings,)

    @cached_property
    def counts(self) -> Array:
        return self.ratings.blocks.column_counts

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return self.ratings.extremes

    @cached_property
    def all_items_are_rated(self) -> bool:
        return bool(self.counts.all())

    @property
    def size(self) -> float:
        """The largest absolute rating."""
        return max(map(abs, self.extremes))

    @cached_property
    def mean(self) -> float:
        return float(self._sums.sum() / self.counts.sum())

    @cached_property
    def item_means(self) -> Array:
        """Each item's mean rating, or the overall mean for an item without ratings."""
        return np.where(self.counts > 0, self._sums / np.maximum(self.counts, 1), self.mean)

    @cached_property
    def item_effects(self) -> Array:
        """How far each item is rated above its raters' own means, shrunk toward 0."""
        return self._centred_sums[:-1] / (self.counts + _EFFECT_SHRINKAGE)

    @cached_property
    def spread(self) -> float:
        """The standard deviation of the ratings less each user's mean."""
        return float(np.sqrt(self._centred_sums[-1] / self.counts.sum()))

    @cached_property
    def deviation(self) -> float:
        """The standard deviation of the ratings."""
        between = (
            self.ratings.blocks.row_counts @ (self.ratings.user_moments[:, 0] - self.mean) ** 2
        )
        return float(np.sqrt(self.spread**2 + between / self.counts.sum()))

    @cached_property
    def fill(self) -> Array:
        """What a missing cell of each column stands for."""
        canonical = self.ratings.canonical
        return np.full(self.counts.size, canonical.neutral) if canonical else self.item_means

    @cached_property
    def popularity(self) -> Array:
        """The share of users who rated each item."""
        return self.counts / self.users

    @cached_property
    def users(self) -> float:
        """How many users have ratings."""
        return float(np.count_nonzero(self.ratings.blocks.row_counts))

    @cached_property
    def _sums(self) -> Array:
        return self.ratings.blocks.reduce(column_sums, self.ratings.shape[1])

    @cached_property
    def _centred_sums(self) -> Array:
        return self.ratings.blocks.reduce(centred_column_sums, self.ratings.shape[1])


def per_fit(
    derive: Callable[Concatenate[TrainingStatistics, Given], Derived],
) -> Callable[Concatenate[TrainingStatistics, Given], Derived]:
    """Work `derive` out once for a fit and all its fold-ins, so it must not depend on the users."""

    @wraps(derive)
    def cached(
        training: TrainingStatistics, /, *given: Given.args, **named: Given.kwargs
    ) -> Derived:
        if derive not in training.derived:
            training.derived[derive] = derive(training, *given, **named)
        return training.derived[derive]

    return cached


def spread_unit(spread: float, size: float) -> float:
    """A unit for values up to `size`: their `spread`, or the size if that is only rounding."""
    return spread if spread > _ROUNDING * size else size or 1.0
