"""What follows what, and what is popular lately."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import scipy.sparse

from consistent_core.data.assembly import group_by_row
from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.checks import checked_pattern
from consistent_core.kernels.transitions import count_transitions
from consistent_core.linalg.subspace import leading_subspace
from consistent_core.lists.histories import Histories
from consistent_core.lists.signals.links import Links
from consistent_core.lists.signals.low_rank import LowRank
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks
from consistent_core.storage.state import Axes

_REACH = 15  # steps before and after an event
_LINKS = 256  # kept for each item
_SHRINKAGE = 5  # added to a count before dividing by it
_RANK = 128
_RECENT_SHARES = 0.15, 0.02  # of all events: the memory of the two counts of recent popularity
_QUANTILES = 64
_ITEMS_PER_TASK = 2048
_MOST_TASKS = 128  # each clears an entry for every item, so more would take quadratic time


@dataclass(frozen=True, eq=False)
class Sequence:
    """The links' weights count a source just before, before, just after and after the target."""

    links: Links
    low_rank: LowRank
    recent_counts: Annotated[Array, Axes("items", 2, dtype=np.float32)]
    time_quantiles: tuple[float, ...]  # integer times stay integers, which float64 would round

    @classmethod
    def learn(cls, histories: Histories) -> "Sequence":
        assert histories.times is not None
        cells = histories.cells
        counts = _transition_counts(histories)
        vectors = _graph_vectors(counts, _RANK)
        totals = (cells.column_counts + _SHRINKAGE).astype(np.float32)
        shares = counts.weights / totals[counts.sources, None]
        _, places, ties = np.unique(histories.times, return_inverse=True, return_counts=True)
        ages = (1 - ties.cumsum() / cells.nnz)[places]
        recent = [
            np.bincount(cells.indices, np.exp(-ages / s), cells.shape[1]) for s in _RECENT_SHARES
        ]
        quantiles = np.quantile(histories.times, np.arange(_QUANTILES) / _QUANTILES, method="lower")
        return cls(
            Links(counts.lengths, counts.sources, shares),
            vectors,
            np.stack(recent, axis=1).astype(np.float32),
            tuple(quantiles.tolist()),
        )

    def staleness(self, histories: Histories) -> Array:
        """The share of all events that came after each user's latest."""
        if histories.times is None:
            return np.zeros(histories.lengths.size)
        latest = histories.reduce(np.maximum, histories.times)
        return 1 - self._quantiles.searchsorted(latest, "right") / max(self._quantiles.size, 1)

    @cached_property
    def _quantiles(self) -> Array:
        return np.array(self.time_quantiles)


def _transition_counts(histories: Histories) -> Links:
    cells, (height, width) = histories.cells, histories.cells.shape
    items = cells.indices[histories.in_time_order(np.random.default_rng(0))]
    places = np.arange(1, cells.nnz + 1, dtype=np.uint32) + cells.row_positions()
    sequence = np.full(cells.nnz + height + 1, -1, np.int32)
    sequence[places] = items
    by_item = group_by_row(items, places, cells.values, (width, sequence.size))
    lags = np.arange(1, _REACH + 1)
    one_way = np.stack([np.where(lags <= 2, 1 / lags, 0), np.exp(-lags / 6) / 2], axis=1)
    by_lag = np.zeros((2 * _REACH + 1, 4), np.float32)
    by_lag[:_REACH, :2], by_lag[_REACH + 1 :, 2:] = one_way[::-1], one_way
    gains = ((cells.column_counts + _SHRINKAGE) ** -0.5).astype(np.float32)
    step = max(_ITEMS_PER_TASK, width // _MOST_TASKS)

    def count(first: int) -> tuple[Array, Array, Array]:
        indptr = by_item.indptr[first : first + step + 1]
        lengths = np.empty(indptr.size - 1, np.int64)
        sources = np.empty((lengths.size, _LINKS), np.uint32)
        counts = np.empty((*sources.shape, 4), np.float32)
        out = lengths, sources, counts
        count_transitions(indptr, by_item.indices, sequence, by_lag, gains, out)
        kept = np.arange(_LINKS) < lengths[:, None]
        return lengths, sources[kept], counts[kept]

    parts = run_tasks(count, range(0, width, step))
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


def _graph_vectors(counts: Links, rank: int) -> LowRank:
    """From the normalised counts, taken in both directions."""
    mixed = counts.mixed((1, 1, 1, 1))
    graph = scipy.sparse.csr_array((mixed.values, mixed.indices, mixed.indptr), mixed.shape)
    graph = graph + graph.T
    roots = (graph.sum(axis=1) + 4 * _SHRINKAGE) ** -0.5
    weights = graph.data * roots.repeat(np.diff(graph.indptr)) * roots[graph.indices]
    matrix = LocalBlocks(*checked_pattern(graph), weights.astype(np.float32), mixed.shape[1])
    squares, vectors = leading_subspace(matrix, rank)
    return LowRank(vectors, np.tile(np.sqrt(squares), (4, 1)).astype(np.float32))
