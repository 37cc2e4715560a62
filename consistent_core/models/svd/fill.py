"""The simplest completion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.linalg.factors import Factors
from consistent_core.models.base import Model
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array


def fill_fallback(training: TrainingStatistics, state: Factors) -> Fallback:
    """In a model of the filled matrix, an unknown user or item is an empty row or column."""
    return Fallback(
        lambda columns: state.col[columns],
        lambda rows: np.full(rows.size, training.mean),
        lambda: training.mean,
    )


class FillScorer(Scorer[Any, Factors]):
    def fold_in_state(self, ratings: Ratings) -> Factors:
        return without_factors(ratings.shape[0], self.state.col)

    @property
    def fallback(self) -> Fallback:
        return fill_fallback(self.training, self.state)


@dataclass(eq=False)
class Fill(Model[Factors]):
    """Predict what a missing cell stands for: its item's mean, or a form's neutral value.

    So `Consistent(Fill(), "unit", 0)` is the Rothblum-Zenios completion row[u] * col[i].
    """

    scorer_type = FillScorer
    fits_by_blocks = True

    def learn(self, training: TrainingStatistics) -> Factors:
        return without_factors(training.ratings.shape[0], training.fill)


def without_factors(users: int, col: Array) -> Factors:
    none = np.empty((users, 0), np.float32), np.empty((col.size, 0), np.float32)
    return Factors(np.zeros(users), col, *none, scale=1.0)
