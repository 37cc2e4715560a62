"""Lists in the order of a model's own scores. A user's offset and spread never enter them."""

import math

import numpy as np

from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.kernels.selection import select_from_scores
from consistent_core.lists.source import ListSource, ListTerms, part_unit
from consistent_core.lists.top_n_index import TopNIndex, empty_heaps, unpack_heaps
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_slices

Barred = tuple[Array, Array]
"""The CSR pattern of the items that each user may not get."""

# Near 0, float32 is fine enough to break true ties by their rounding errors. An irrational base
# moves scores away from 0 without putting them on a rounding boundary.
_BASE = math.e


class PredictionOrder:
    """Selects from the `allowed` items. It holds the item side only, so it can be kept."""

    def __init__(self, source: ListSource, terms: ListTerms, allowed: Array) -> None:
        self._allowed, self._unit = allowed, part_unit(source.training, terms)
        self._unrated = ~source.catalogue.is_scored
        self._weights = ~self._unrated / self._unit
        self._gain = self._weights * (1.0 if terms.gain is None else terms.gain)
        self._base = _BASE if terms.gain is None else 1 / self._unit
        self._offset = self._weights * terms.offset + self._base
        self._level_matters = bool(np.ptp(self._gain))
        self._index: TopNIndex | None = None

    def select(
        self, source: ListSource, terms: ListTerms, rows: Array, barred: Barred, n: int
    ) -> tuple[Array, Array]:
        """These users' best n positions (-1 pads), and their predictions."""
        if terms.factors is not None:
            columns = self._by_factors(terms, rows, barred, n)
            return columns, source.predict(rows.repeat(n), columns.ravel()).reshape(-1, n)
        scores = terms.score_users(rows)
        columns = self._by_scores(terms, rows, scores, source.predicts_ratings, barred, n)
        users, items = rows.repeat(n), np.maximum(columns, 0).ravel()
        winners = np.take_along_axis(scores, columns, axis=1).ravel().astype(np.float64)
        predictions = terms.restore(users, items, winners)
        if (unrated := self._unrated[items]).any():
            predictions[unrated] = source.predict(users[unrated], items[unrated])
        return columns, predictions.reshape(-1, n)

    def newcomer_scores(self, terms: ListTerms) -> Array:
        return self._weights * terms.newcomer() + self._base

    def _by_factors(self, terms: ListTerms, rows: Array, barred: Barred, n: int) -> Array:
        factors = terms.factors
        assert factors is not None
        centre, users, spread = float(factors.col.mean()), [factors.user[rows]], terms.spread or 1.0
        if self._level_matters:
            level = 0.0 if terms.level is None else terms.level(rows)
            users.append(((factors.row[rows] - level + centre) / spread)[:, None])
        vectors = np.hstack(users, dtype=np.float32)
        if self._index is None:
            items = [factors.item * (factors.scale * self._gain)[:, None]]
            if self._level_matters:
                items.append((self._gain * spread)[:, None])
            offsets = self._gain * (factors.col - centre) + self._offset
            packed = np.hstack(items, dtype=np.float32)
            self._index = TopNIndex(packed, offsets, self._allowed, vectors)
        return self._index.select(vectors, *barred, n)

    def _by_scores(
        self,
        terms: ListTerms,
        rows: Array,
        scores: Array,
        are_ratings: bool,
        barred: Barred,
        n: int,
    ) -> Array:
        heaps = empty_heaps(len(scores), n)
        levels = terms.level(rows) if terms.level and are_ratings else np.zeros(rows.size)

        def select(part: slice) -> None:
            if are_ratings:
                ranking = scores[part] - levels[part, None]
                ranking *= self._gain
                ranking = np.add(ranking, self._offset, out=ranking).astype(np.float32)
            else:
                ranking = scores[part].astype(np.float32)
                ranking[:, self._unrated] = 0
            indptr = barred[0][part.start :]
            select_from_scores(indptr, barred[1], ranking, self._allowed, heaps[part])
            unpack_heaps(heaps[part])

        run_slices(select, len(scores), cost=scores.shape[1])
        return heaps


@per_fit
def order_of_all_items(
    training: TrainingStatistics, source: ListSource, terms: ListTerms
) -> PredictionOrder:
    return PredictionOrder(source, terms, np.ones(len(source.catalogue), bool))
