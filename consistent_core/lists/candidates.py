"""The first stage: a user's most promising items, by one sum over their history's links."""

import math

import numpy as np

from consistent_core.data.assembly import transpose
from consistent_core.data.blocks import LocalBlocks, keep_cells
from consistent_core.kernels.lanes import LANES
from consistent_core.lists.histories import Histories
from consistent_core.lists.signals.features import Signals
from consistent_core.lists.sparse_top import best_columns
from consistent_core.runtime.arrays import Array

Allowed = tuple[Array, Array, Array]
"""The items that may be retrieved, as `best_of_products` takes its columns."""

_CANDIDATES = 128, 224  # the fewest and the most, unless a list is long
_ITEMS_PER_CANDIDATE = 100

# Mixes of the four weights of a link, and of the four lengths of memory.
_REGRESSION_MIX = 0.5, 1.0, 0.0, 0.0
_SEQUENCE_MIX = 0.5, 1.0, 0.2, 0.5
_RECENCY_MIX = np.array([0.3, 1.0, 1.0, 0.0], np.float32)
_OLD_WEIGHT = 0.5  # of the whole history, however old, beside the recent items
_FORGOTTEN = 1e-4  # a cell with less weight is skipped
_POPULARITY = 0.002  # so small a weight only orders the items that have no links
_PAST_POPULARITY = 0.02  # beside recent popularity
# A link that is weak both by itself and for its source hardly changes who is a candidate.
_WEAKEST, _WEAKEST_SHARE = 0.006, 0.1


def candidate_count(items: int, n: int = 1, available: float = math.inf) -> int:
    """How many candidates a list of n is chosen from, in a catalogue of so many `items`."""
    usual = min(max(items // _ITEMS_PER_CANDIDATE, _CANDIDATES[0]), _CANDIDATES[1])
    return LANES * math.ceil(max(min(max(usual, 2 * n), available), 1) / LANES)


class Retriever:
    """The signals' links turned around, from each source to its targets."""

    def __init__(self, signals: Signals) -> None:
        self._signals, sequence = signals, signals.sequence
        self.tables = [signals.regression.mixed(_REGRESSION_MIX)]
        popularity = signals.counts
        if sequence is not None:
            self.tables.append(sequence.links.mixed(_SEQUENCE_MIX))
            popularity = (
                sequence.recent_counts[:, 0] + np.float32(_PAST_POPULARITY) * signals.counts
            )
        self.popularity = popularity / max(popularity.max(), 1)
        forward = [_forward(table).arrays for table in self.tables]
        self._forward = LocalBlocks.stack(forward, popularity.size).arrays
        self._by_popularity = np.argsort(-popularity, kind="stable").astype(np.uint32)
        self.everything = self.among(np.ones(popularity.size, bool))

    def among(self, allowed: Array) -> Allowed:
        offsets = np.where(allowed, _POPULARITY * self.popularity, -np.inf).astype(np.float32)
        seeds = self._by_popularity[allowed[self._by_popularity]]
        return np.ones(allowed.size, np.float32), offsets, seeds

    def weights(self, histories: Histories) -> list[Array]:
        """The weight of each cell, for each of the `tables`."""
        liking = 1 + histories.liking / 4
        if self._signals.sequence is None:
            return [liking]
        recent = np.einsum("ck,k->c", self._signals.recency(histories), _RECENCY_MIX)
        old = (_OLD_WEIGHT / histories.by_cell(histories.lengths)).astype(np.float32)
        return [recent + old * liking, recent]

    def best(
        self,
        histories: Histories,
        items: Allowed,
        barred: tuple[Array, Array],
        count: int,
    ) -> Array:
        """Each user's `count` best of the `items` but for their `barred` ones; -1 pads."""
        cells, weights = histories.cells, self.weights(histories)
        left = cells.indptr, cells.indices, weights[0]
        if len(weights) > 1:
            rows = cells.indices[:, None] + np.array([0, cells.shape[1]], np.uint32)
            both = np.stack(weights, axis=1).ravel()
            left = keep_cells(2 * cells.indptr, rows.ravel(), both, both > _FORGOTTEN)
        return best_columns(left, self._forward, items, barred, count)[0]


def _forward(table: LocalBlocks) -> LocalBlocks:
    sizes, strongest = np.abs(table.values), np.zeros(table.shape[1], np.float32)
    np.maximum.at(strongest, table.indices, sizes)
    least = np.minimum(_WEAKEST, _WEAKEST_SHARE * strongest)
    return transpose(table.where(sizes > least[table.indices]))
