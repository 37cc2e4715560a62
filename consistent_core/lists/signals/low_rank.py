"""Low-rank filters: a history's projection on the leading singular vectors of a graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.list_signals import sum_factors
from consistent_core.linalg.pattern_svd import weighted_pattern
from consistent_core.linalg.subspace import leading_subspace
from consistent_core.lists.signals.links import WeightedHistory
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.storage.state import Axes

_RANKS = 64, 512
_ITEMS_PER_FACTOR = 50
_MOST_FLOATS = 1 << 25
_MOST_STEPS = 1 << 31  # of one pass over the ratings
_TASTE_RANK = 16
_SHRINKAGE = 10.0  # on each degree, or every small component has a leading singular vector


@dataclass(frozen=True, eq=False)
class LowRank:
    """Item i adds vectors[i] . (filter * vectors[j]) to item j, for each of four filters."""

    vectors: Annotated[Array, Axes("items", "rank", dtype=np.float32)]
    filters: Annotated[Array, Axes(4, "rank", dtype=np.float32)]

    def __post_init__(self) -> None:
        if self.vectors.shape[1] % LANES:
            raise ValueError("the rank of the lists does not fill whole vectors")

    def write_sums(
        self, history: WeightedHistory, candidates: Array, scales: Array, out: Array, column: int
    ) -> None:
        """Four features: history weight k through filter k, times the candidate's scale."""
        user = np.empty_like(self.filters)
        sum_factors(history, (self._aligned, self.filters, scales), candidates, user, out, column)

    @property
    def scaled(self) -> Array:
        """Vectors whose plain products are those through the second filter."""
        return self.vectors * np.sqrt(np.abs(self.filters[1]))

    @cached_property
    def _aligned(self) -> Array:
        if not self.vectors.ctypes.data % 64:
            return self.vectors
        vectors = aligned_zeros(self.vectors.shape, np.float32)
        vectors[:] = self.vectors
        return vectors


def rank_for(pattern: LocalBlocks) -> int:
    sizes = [int((counts > 1).sum()) for counts in (pattern.row_counts, pattern.column_counts)]
    rank = min(min(sizes) // _ITEMS_PER_FACTOR, _MOST_FLOATS // pattern.shape[1])
    rank = min(rank, _MOST_STEPS // max(pattern.nnz, 1))
    return int(np.clip(rank // _RANKS[0] * _RANKS[0], *_RANKS))


def pattern_filters(pattern: LocalBlocks) -> LowRank:
    """From the degree-weighted pattern: all the vectors twice, a quarter, and a sixteenth."""
    rank = rank_for(pattern)
    vectors = leading_subspace(_weighted(pattern, -0.5), rank)[1]
    # Edges that slope, since nearly tied values leave their vectors to chance.
    reaches = rank * np.array([[1], [1], [1 / 4], [1 / 16]])
    filters = 1 / (1 + (np.arange(rank) / reaches) ** 4)
    return LowRank(vectors, filters.astype(np.float32))


def taste_filters(pattern: LocalBlocks, liking: Array) -> LowRank:
    """From the cells' `liking`: all vectors alike, and the leading ones above all, twice each."""
    if not liking.any():
        return LowRank(np.zeros((pattern.shape[1], 0), np.float32), np.zeros((4, 0), np.float32))
    weighted = _weighted(pattern, -0.25)
    squares, vectors = leading_subspace(weighted.with_values(weighted.values * liking), _TASTE_RANK)
    shares = squares / squares[min(2, int((squares > 0).sum()) - 1)]
    return LowRank(
        vectors, (shares.clip(max=1) ** np.array([[0], [2], [0], [2]])).astype(np.float32)
    )


def _weighted(pattern: LocalBlocks, power: float) -> LocalBlocks:
    users, items = ((n + _SHRINKAGE) ** power for n in (pattern.row_counts, pattern.column_counts))
    return weighted_pattern(pattern, users, items).local
