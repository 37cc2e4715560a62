"""Offsets and factors by stochastic gradient descent."""

from dataclasses import dataclass, replace

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.kernels.gradient import descend_with_offsets
from consistent_core.models.factor.descent import (
    OFFSET_SHRINKAGE,
    GradientFactors,
    GradientModel,
    in_units,
    unit_of,
)
from consistent_core.models.factor.half_sweep import Side, packed_table
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array


class FunkScorer(Scorer["FunkSVD", GradientFactors]):
    state_type = GradientFactors

    def fold_in_state(self, ratings: Ratings) -> GradientFactors:
        state, mean = self.state, self.training.mean
        cells = in_units(ratings.by_user, mean + state.col, state.scale, np.float32)
        users, penalties = (
            Side(cells, state.item.shape[1]),
            state.penalty * np.sqrt(cells.row_counts),
        )
        users.ridge(_item_table(self.training, state), penalties, OFFSET_SHRINKAGE)
        user, offsets = users.solution()
        return replace(state, row=mean + state.scale * offsets, user=user)

    @property
    def fallback(self) -> Fallback:
        return Fallback.of_offsets(self.training.mean, self.state.row, self.state.col)


@dataclass(eq=False)
class FunkSVD(GradientModel):
    """Predict mean + a[u] + b[i] + p[u] . q[i], fitted to the observed cells (Funk, 2006).

    On standardised ratings it minimises the squared error, plus `3 (|a|^2 + |b|^2)`, plus each
    row's `|p|^2` or `|q|^2` with the weight in `GradientModel`. A sweep costs ratings * rank.
    Fold-in minimises the same for each new user exactly. An unknown id has no offset or factors.

    Parameters
    ----------
    rank : int, default=32
    sweeps : int, default=20
    learning_rate : float, default=0.09
        The first step size.
    regularization : float, default=0.95
    seed : int, default=0
    """

    scorer_type = FunkScorer

    def learn(self, training: TrainingStatistics) -> GradientFactors:
        return self._descend(training, training.mean, unit_of(training), descend_with_offsets)


@per_fit
def _item_table(training: TrainingStatistics, state: GradientFactors) -> Array:
    return packed_table(state.item, np.zeros(len(state.item)))
