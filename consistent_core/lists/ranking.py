"""The score that orders a user's list. For familiarity f it is

    (item part of the prediction) * count[i] / (count[i] + 20 f)
        +  4 f * spread * P[u, i] * (1 + 60 / count[u])

where P is a low-rank form of the pattern. It holds nothing that a user's scale can alter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consistent_core.kernels.selection import select_from_scores
from consistent_core.linalg.factors import Factors
from consistent_core.lists.pattern import ItemSide
from consistent_core.lists.top_n_index import TopNIndex, empty_heaps, unpack_heaps
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_slices, serial_blas

_DAMPING = 20
_PATTERN_WEIGHT = 4
_HISTORY = 60


@dataclass(frozen=True)
class ListTerms:
    """A model's item part: gain[i] * (score[u, i] - level[u]) + offset[i], and 0 if i is unrated.

    Scores come from `factors` if there are any, and else from `score_users`.
    """

    factors: Factors | None
    score_pairs: Callable[[Array, Array], Array]
    score_users: Callable[[Array], Array]
    restore: Callable[[Array, Array, Array], Array]  # (rows, columns, scores) to predictions
    newcomer: Callable[[], Array]  # the item part for a user without ratings
    spread: float
    level: Callable[[Array], Array] | None = None
    gain: Array | None = None
    offset: Array | float = 0.0


class Ranker:
    """Selects lists from the `allowed` items. It holds the item side only, so it can be kept."""

    def __init__(
        self, terms: ListTerms, lists: ItemSide, familiarity: float, allowed: Array
    ) -> None:
        self.lists, self.familiarity, self.allowed = lists, familiarity, allowed
        counts = lists.training.counts
        damping = counts / np.where(counts > 0, counts + _DAMPING * familiarity, 1)
        sizes = [np.abs(terms.offset).max(), 0.0 if terms.gain is None else terms.gain.max()]
        spread = terms.spread or float(np.std(terms.offset)) or 1.0
        self._spread, unit = spread, max(spread, 1e-6 * max(sizes))
        self._damping = damping / unit
        self._gain = self._damping * (1.0 if terms.gain is None else terms.gain)
        # Near 0, float32 is fine enough to break true ties by their rounding errors. An irrational
        # base moves scores away from 0 without putting them on a rounding boundary.
        self._base = math.e if terms.gain is None else 1 / unit
        self._offset = self._damping * terms.offset + self._base
        self._pattern_weight = _PATTERN_WEIGHT * familiarity * spread / unit
        self._level_matters = bool(np.ptp(self._gain))
        self._index: TopNIndex | None = None

    def by_factors(
        self, terms: ListTerms, rows: Array, rated: tuple[Array, Array]
    ) -> tuple[TopNIndex, Array]:
        """The items' index and these users' vectors, for a model with factors."""
        factors = terms.factors
        assert factors is not None
        centre = float(factors.col.mean())
        users = [factors.user[rows]]
        if self._level_matters:
            level = 0.0 if terms.level is None else terms.level(rows)
            users.append(((factors.row[rows] - level + centre) / self._spread)[:, None])
        if self.familiarity:
            users.append(self._pattern_users(*rated))
        vectors = np.hstack(users, dtype=np.float32)
        if self._index is None:
            items = [factors.item * (factors.scale * self._gain)[:, None]]
            if self._level_matters:
                items.append((self._gain * self._spread)[:, None])
            if self.familiarity:
                items.append(self._pattern_items)
            offsets = self._gain * (factors.col - centre) + self._offset
            self._index = TopNIndex(
                np.hstack(items, dtype=np.float32), offsets, self.allowed, vectors
            )
        return self._index, vectors

    def for_newcomers(self, terms: ListTerms) -> TopNIndex:
        """Well-liked, popular items: the pattern term of the average user is popularity."""
        scores = self._damping * terms.newcomer() + self._base
        scores += self._pattern_weight * self.lists.training.popularity
        return index_of_scores(scores, self.allowed)

    def by_scores(
        self, terms: ListTerms, rows: Array, rated: tuple[Array, Array], scores: Array
    ) -> Array:
        """The float32 list scores, given these users' `scores` for every item."""
        ranking = np.empty(scores.shape, np.float32)
        pattern = self._pattern_users(*rated) if self.familiarity else None

        def fill(part: slice) -> None:
            block = scores[part] - (
                0.0 if terms.level is None else terms.level(rows[part])[:, None]
            )
            block *= self._gain
            block += self._offset
            if pattern is not None:
                block += pattern[part] @ self._pattern_items.T
            ranking[part] = block

        with serial_blas():
            run_slices(fill, len(rows), cost=scores.shape[1])
        return ranking

    def _pattern_users(self, indptr: Array, indices: Array) -> Array:
        """P grows with a user's count, so a short history is weighed as if it were longer."""
        weights = 1 + _HISTORY / np.maximum(np.diff(indptr), 1)
        return self.lists.pattern_users(indptr, indices) * weights[:, None].astype(np.float32)

    @cached_property
    def _pattern_items(self) -> Array:
        return np.float32(self._pattern_weight) * self.lists.pattern_items


def index_of_scores(scores: Array, allowed: Array) -> TopNIndex:
    """One order for everybody; its users are vectors of length 0."""
    return TopNIndex(np.empty((scores.size, 0)), scores, allowed, np.empty((0, 0)))


def select_by_scores(scores: Array, indptr: Array, barred: Array, allowed: Array, n: int) -> Array:
    """Like `TopNIndex.select`, from float32 scores of every item, which it changes."""
    heaps = empty_heaps(len(scores), n)

    def select(part: slice) -> None:
        select_from_scores(indptr[part.start :], barred, scores[part], allowed, heaps[part])
        unpack_heaps(heaps[part])

    run_slices(select, len(scores), cost=scores.shape[1])
    return heaps
