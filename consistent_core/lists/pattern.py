"""The low-rank form of who rated what, which lists add to the prediction."""

from functools import cached_property

import numpy as np

from consistent_core.data.statistics import TrainingStatistics
from consistent_core.linalg.matrices import panels, rows_times
from consistent_core.linalg.pattern_svd import pattern_svd
from consistent_core.runtime.arrays import Array

_RANK = 16


class ItemSide:
    """What lists learn from the training ratings, on first use. Folded-in models share it."""

    def __init__(self, training: TrainingStatistics) -> None:
        self.training = training

    @cached_property
    def pattern_items(self) -> Array:
        """The item factors of P, the low-rank approximation of the 0/1 pattern, in float32."""
        blocks, weights = self.training.ratings.blocks, _degree_weights(self.training.counts)
        vectors = pattern_svd(blocks, _degree_weights(blocks.row_counts), weights, _RANK, 1e-4)[1]
        return (vectors / weights[:, None]).astype(np.float32)

    def pattern_users(self, indptr: Array, indices: Array) -> Array:
        """The factors that go with `pattern_items` for users who rated these items."""
        product = rows_times(indptr, indices, np.ones(indices.size, np.float32), self._panels)
        return product[:, : self.pattern_items.shape[1]]

    @cached_property
    def _panels(self) -> list[Array]:
        weights = _degree_weights(self.training.counts)[:, None] ** 2
        return panels(self.pattern_items * weights, np.float32)


def _degree_weights(counts: Array) -> Array:
    return (counts + 5.0) ** -0.25
