"""Predicting from the most similar users who rated the item."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import check_count, check_number
from consistent_core.models.base import Model
from consistent_core.models.deviations import damped_average, deviations, noise_level
from consistent_core.models.neighbours.correlations import Correlations
from consistent_core.models.scorer import Scorer, State
from consistent_core.runtime.arrays import Array

SumsOf = Callable[[Correlations, Array | slice], Array]
"""The sums for a part of the rows asked about, given the similarity that serves that part."""


@per_fit
def training_users(training: TrainingStatistics) -> Correlations:
    return Correlations(deviations(training.ratings.by_user), noise=noise_level(training))


class UserNeighboursScorer(Scorer[Any, State]):
    """The prediction of `UserKNN`, whichever users may be neighbours."""

    needs_ratings = True

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        def sums_of(users: Correlations, part: Array | slice) -> Array:
            return users.pair_sums(rows[part], columns[part], users.columns, self.settings.k)

        sums = self._sums(rows, sums_of, ())
        effects = self.training.item_effects[columns]
        return self.ratings.user_moments[rows, 0] + damped_average(
            sums, self.settings.damping, effects
        )

    def score_users(self, rows: Array) -> Array:
        def sums_of(users: Correlations, part: Array | slice) -> Array:
            return users.column_sums(rows[part], users.candidates, self.settings.k)

        effects = self.training.item_effects
        scores = damped_average(
            self._sums(rows, sums_of, effects.shape), self.settings.damping, effects
        )
        return np.add(scores, self.ratings.user_moments[rows, :1], out=scores)

    def _sums(self, rows: Array, sums_of: SumsOf, each: tuple[int, ...]) -> Array:
        """The sums for all `rows`, of shape (2, rows, *each)."""
        return sums_of(self._served(training_users(self.training)), slice(None))

    def _served(self, users: Correlations) -> Correlations:
        """The same candidates, asked about by the users whom this model serves."""
        is_training = self.ratings is self.training.ratings
        return users if is_training else users.for_new_rows(self._deviations)

    @cached_property
    def _deviations(self) -> LocalBlocks:
        return deviations(self.ratings.by_user)


@dataclass(eq=False)
class UserNeighbours(Model[State]):
    """The settings that `UserKNN` and `ClusteredKNN` share."""

    k: int = 40
    damping: float = 0.5

    def check_settings(self) -> None:
        check_count("k", self.k)
        check_number("damping", self.damping)


class UserKNNScorer(UserNeighboursScorer[None]):
    state_type = type(None)

    def fold_in_state(self, ratings: Ratings) -> None:
        return None


@dataclass(eq=False)
class UserKNN(UserNeighbours[None]):
    """The user's mean, plus how far the k most similar raters of the item put it above theirs.

    With z the ratings less each user's mean, and 0 where there are none, w[u, v] is the Pearson
    correlation of two whole rows of z. Over the k other raters v of item i with the largest w > 0,

        prediction = mean[u] + (sum of w[u, v] * z[v, i] + damping * b[i]) / (sum of w + damping)

    where b[i] is the item's shrunk mean of z. The ratings are the whole model: a user's weights
    are worked out when they are asked about, in one step for each rating of each item they rated.

    Resnick, Iacovou, Suchak, Bergstrom and Riedl, "GroupLens", CSCW 1994.

    Parameters
    ----------
    k : int, default=40
        Neighbours for each prediction.
    damping : float, default=0.5
        The weight of the item's shrunk mean. 0 gives the neighbours' plain weighted mean.
    """

    scorer_type = UserKNNScorer

    def learn(self, training: TrainingStatistics) -> None:
        return None
