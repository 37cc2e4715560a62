"""All that is learned about the items, and the features of a user's candidates.

A new signal is a field of `Signals`, its line in `learn`, and its columns in `features`.
Its arrays are saved as they are declared. The number of columns stays a multiple of LANES.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from consistent_core.kernels.list_signals import compress, copy_facts
from consistent_core.lists.histories import Histories
from consistent_core.lists.signals.links import Links, WeightedHistory
from consistent_core.lists.signals.low_rank import LowRank, pattern_filters, taste_filters
from consistent_core.lists.signals.regression import regression_links
from consistent_core.lists.signals.sequence import Sequence
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes

ANCHORS = 10  # a user's first candidates, which set the scale of their features

_MEMORIES = np.array([0.3, 2.5, 12.0, 60.0], np.float32)  # in steps back
_LIKING_SHRINKAGE = 10
_TINY = 1e-4

# The first column of each group of features.
LINKS = 0  # sums over the regression's links: four history weights by four link weights
LOW_RANK = 16  # the pattern's four filters
TASTE = 20  # the four filters of likes and dislikes
ITEM = 24  # log popularity, liking and, with times, two trends
USER = 28  # length of history, strength and popularity of the anchors and, with times, staleness
_SHARED = 32
POPULARITY, LIKED = ITEM, ITEM + 1
# Without times, these follow:
STRONGEST = 32  # the largest term of each sum in LINKS
_UNTIMED = 48
# With times, these do instead. Their four history weights are the lengths of memory.
RECENT_LINKS = 32
FOLLOWING = 48  # sums over the sequence's links
RECENT_LOW_RANK = 64
SEQUENCE_LOW_RANK = 68
_TIMED = 80
# Each sum is measured against the anchors' mean of the column named here.
_SCALED_BY = np.arange(_TIMED)
_SCALED_BY[LINKS:LOW_RANK] = LINKS + np.arange(16) % 4
_SCALED_BY[LOW_RANK + 1] = _SCALED_BY[TASTE:ITEM] = LOW_RANK
_SCALED_BY[FOLLOWING:RECENT_LOW_RANK] = FOLLOWING + np.arange(16) // 4 * 4 + 1


@dataclass(frozen=True, eq=False)
class Signals:
    """Learned from the pattern and from each user's order of liking and of time, and no more."""

    counts: Annotated[Array, Axes("items", dtype=np.float32)]
    liking: Annotated[Array, Axes("items", dtype=np.float32)]  # shrunk toward 0
    regression: Links
    low_rank: LowRank
    taste: LowRank
    sequence: Sequence | None

    @classmethod
    def learn(cls, histories: Histories) -> "Signals":
        cells = histories.cells
        counts = cells.column_counts
        sums = np.bincount(cells.indices, histories.liking, counts.size)
        liking = (sums / (counts + _LIKING_SHRINKAGE)).astype(np.float32)
        return cls(
            counts.astype(np.float32),
            liking,
            regression_links(cells),
            pattern_filters(cells),
            taste_filters(cells, histories.liking - liking[cells.indices]),
            None if histories.times is None else Sequence.learn(histories),
        )

    @property
    def width(self) -> int:
        return self.width_for(self.sequence is not None)

    @staticmethod
    def width_for(timed: bool) -> int:
        return _TIMED if timed else _UNTIMED

    @property
    def most_links(self) -> int:
        return max(self.regression.longest, self.sequence.links.longest if self.sequence else 0)

    def features(self, histories: Histories, candidates: Array) -> Array:
        """float32 [user, candidate, feature]. The first ANCHORS candidates are the anchors."""
        cells, liking, roots = histories.cells, histories.liking, self._roots
        out = np.zeros((*candidates.shape, self.width), np.float32)
        of_users = np.zeros((len(out), 4), np.float32)
        strongest = STRONGEST if self.sequence is None else -1

        def weighted(weights: Array) -> WeightedHistory:
            return cells.indptr, cells.indices, weights

        # A cell's four weights: 1, its liking, its item's popularity, and liking beyond the usual.
        weights = self._link_weights.take(cells.indices, axis=0)
        weights[:, 1] = liking
        np.subtract(liking, self.liking.take(cells.indices), out=weights[:, 3])
        self.regression.write_sums(weighted(weights), candidates, out, LINKS, strongest)
        inverse_roots = self._inverse_roots.take(cells.indices)[:, None]
        weights = inverse_roots.repeat(4, axis=1)
        weights[:, 1] *= liking
        self.low_rank.write_sums(weighted(weights), candidates, roots, out, LOW_RANK)
        weights[:, 0] = weights[:, 1]
        self.taste.write_sums(weighted(weights), candidates, roots, out, TASTE)
        if (sequence := self.sequence) is not None:
            recent, ones = self.recency(histories), self._ones
            self.regression.write_sums(weighted(recent), candidates, out, RECENT_LINKS)
            sequence.links.write_sums(weighted(recent), candidates, out, FOLLOWING)
            sequence.low_rank.write_sums(weighted(recent), candidates, ones, out, SEQUENCE_LOW_RANK)
            weights = recent.take([1, 2, 1, 2], axis=1) * inverse_roots
            self.low_rank.write_sums(weighted(weights), candidates, roots, out, RECENT_LOW_RANK)
            of_users[:, 3] = sequence.staleness(histories)

        sizes = np.abs(out[:, :ANCHORS]).sum(axis=1) / ANCHORS + np.float32(_TINY)
        gains = 1 / sizes.take(_SCALED_BY[: self.width], axis=1)
        gains[:, ITEM:_SHARED] = 1
        of_users[:, 0] = np.log1p(histories.lengths) / 4
        of_users[:, 1] = np.log1p(100 * sizes[:, LINKS + 1]) / 4
        of_users[:, 2] = self._log_popularity[candidates[:, :ANCHORS]].sum(axis=1) / ANCHORS
        copy_facts(candidates, self._item_features, of_users, out, ITEM)
        compress(out, gains)
        return out

    def recency(self, histories: Histories) -> Array:
        """For each cell and each length of memory, its weight. A user's weights sum to 1."""
        weights = np.exp(np.maximum(-histories.steps_back[:, None] / _MEMORIES, -30))
        return weights / histories.by_cell(histories.reduce(np.add, weights))

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(self.counts)

    @cached_property
    def _ones(self) -> Array:
        return np.ones_like(self.counts)

    @cached_property
    def _inverse_roots(self) -> Array:
        return 1 / np.sqrt(self.counts + 1)

    @cached_property
    def _log_popularity(self) -> Array:
        """Half the log count, less its mean over all the ratings."""
        logs = np.log1p(self.counts)
        return (logs - np.float32(logs @ self.counts.astype(float) / max(self.counts.sum(), 1))) / 2

    @cached_property
    def _link_weights(self) -> Array:
        weights = np.ones((self.counts.size, 4), np.float32)
        weights[:, 2] = self._log_popularity
        return weights

    @cached_property
    def _item_features(self) -> Array:
        features = np.zeros((self.counts.size, USER - ITEM), np.float32)
        features[:, 0], features[:, 1] = self._log_popularity, 2 * self.liking
        if self.sequence is not None:
            recent = self.sequence.recent_counts
            usual = self.counts[:, None] * recent.sum(axis=0) / max(self.counts.sum(), 1)
            features[:, 2:] = np.log((recent + 1) / (usual + 1))
        return features
