"""Non-negative factors by projected stochastic gradient descent."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from consistent_core.data.blocks import ByRow
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError
from consistent_core.kernels.gradient import descend_non_negative, non_negative_rows
from consistent_core.models.factor.descent import GradientFactors, GradientModel, in_units, unit_of
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array

_HIGHEST_LEVEL = 5  # in standard deviations; steps along a higher mean would drown the rest


class NMFScorer(Scorer["NMF", GradientFactors]):
    state_type = GradientFactors

    def fold_in_state(self, ratings: Ratings) -> GradientFactors:
        _refuse_negatives(ratings)
        state = self.state
        floor, centre = _floor_and_centre(self.training, state.scale, state.item.shape[1])
        cells = in_units(ratings.by_user, np.full(ratings.shape[1], floor), state.scale, np.float64)
        penalties = state.penalty * np.sqrt(cells.row_counts)
        user = cells.gather(non_negative_rows, state.item, ByRow(penalties), centre)
        return replace(state, row=np.full(len(user), floor), user=user)

    @property
    def fallback(self) -> Fallback:
        return Fallback(
            lambda columns: self._with_centre(self.state.item[columns]),
            lambda rows: self._with_centre(self.state.user[rows]),
            lambda: self.training.mean,
        )

    def _with_centre(self, factors: Array) -> Array:
        unit = self.state.scale
        floor, centre = _floor_and_centre(self.training, unit, factors.shape[1])
        return floor + unit * centre * factors.sum(axis=1, dtype=np.float64)


@dataclass(eq=False)
class NMF(GradientModel):
    """Predict p[u] . q[i] with p, q >= 0, fitted to the observed cells; ratings must be >= 0 too.

    It minimises the squared error plus each row's `|p - c|^2` or `|q - c|^2` with the weight in
    `GradientModel`. The entries of c are equal and c . c is the mean rating, so a row with few
    ratings is drawn toward the mean and not toward 0. Each step is projected back onto the
    non-negative factors of Lee and Seung (1999). A sweep costs ratings * rank. Fold-in solves each
    new user's non-negative ridge regression. An unknown id has the factors c.

    If the mean is over five standard deviations, the excess (at most the lowest rating) is set
    aside as one more, constant, component.

    Parameters
    ----------
    rank : int, default=16
    sweeps : int, default=30
    learning_rate : float, default=0.07
        The first step size.
    regularization : float, default=0.95
    seed : int, default=0
    """

    default_consistency: ClassVar[str] = "unit"

    rank: int = 16
    sweeps: int = 30
    learning_rate: float = 0.07

    scorer_type = NMFScorer

    def learn(self, training: TrainingStatistics) -> GradientFactors:
        _refuse_negatives(training.ratings)
        unit = unit_of(training)
        floor, centre = _floor_and_centre(training, unit, self.rank)
        return self._descend(training, floor, unit, descend_non_negative, centre)


def _floor_and_centre(training: TrainingStatistics, unit: float, rank: int) -> tuple[float, float]:
    floor = min(max(training.mean - _HIGHEST_LEVEL * unit, 0.0), training.extremes[0])
    return floor, math.sqrt(max(training.mean - floor, 0) / unit / rank)


def _refuse_negatives(ratings: Ratings) -> None:
    values = ratings.by_user.values
    if ratings.extremes[0] < 0:
        cell = int(values.argmin())
        what, remedy = (
            ("rating", "shift the ratings to start above 0")
            if ratings.canonical is None
            else ("canonical value", "every form but 'unit' gives some")
        )
        raise InputError(
            f"NMF cannot take the negative {what} {values[cell]:g} "
            f"({ratings.describe_cell(cell)}): {remedy}; for consistency, wrap it with 'unit'"
        )
