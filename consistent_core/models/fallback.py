"""What a model says of a pair whose user, item or both have no ratings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.runtime.arrays import Array


@dataclass(frozen=True)
class Fallback:
    """One answer for each case. Each is worked out only if a pair needs it."""

    unknown_user: Callable[[Array], Array]  # of the items' positions
    unknown_item: Callable[[Array], Array]  # of the users' positions
    both_unknown: Callable[[], float]

    @classmethod
    def of_means(cls, ratings: Ratings, training: TrainingStatistics) -> "Fallback":
        """The mean rating, moved by the item's shrunk effect, or else the user's own mean."""
        return cls(
            lambda columns: training.mean + training.item_effects[columns],
            lambda rows: ratings.user_moments[rows, 0],
            lambda: training.mean,
        )

    @classmethod
    def of_offsets(cls, mean: float, row: Array, col: Array) -> "Fallback":
        """For row[u] + col[i], where an unknown user's row is the mean and an item's col is 0."""
        return cls(lambda columns: mean + col[columns], lambda rows: row[rows], lambda: mean)

    @classmethod
    def of_popularity(cls, training: TrainingStatistics) -> "Fallback":
        """For scores that only rank: the share of users who rated the item."""
        return cls(
            lambda columns: training.popularity[columns],
            lambda rows: np.zeros(rows.size),
            lambda: 0.0,
        )

    def __call__(self, rows: Array, columns: Array) -> Array:
        """Scores for pairs of positions, of which at least one is -1."""
        scores = np.empty(rows.size)
        if (has_user := rows >= 0).any():
            scores[has_user] = self.unknown_item(rows[has_user])
        if (has_item := columns >= 0).any():
            scores[has_item] = self.unknown_user(columns[has_item])
        if (neither := ~(has_user | has_item)).any():
            scores[neither] = self.both_unknown()
        return scores
