"""Items like a given one: rated by the same people, and rated alike by them."""

from typing import Any

import numpy as np

from consistent_core.data.blocks import pointers
from consistent_core.data.ids import id_array
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.data.tables import Table
from consistent_core.errors import UnknownIdError, check_count
from consistent_core.kernels.products import pair_products
from consistent_core.lists.by_ranker import best_of, without_repeats
from consistent_core.lists.signals.features import Signals
from consistent_core.lists.source import ListSource
from consistent_core.lists.top_n_index import TopNIndex
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory

_LINK_MIX = 0.6, 0.6, 0.0, 0.7  # both regressions, and the cosine of the two sets of raters
# Each cosine's weight, and the ratings that an item needs for half of it.
_PATTERN = 0.2, 20
_TASTE = 0.55, 100
_QUERIES_AT_ONCE = 2048


def similar_items(source: ListSource, items: Any, n: int) -> Table:
    """The n items most like each of `items`, as a table of query, rank, item and score."""
    known, ids = source.ratings.items, id_array(items, "item")
    queries = known.positions(ids)
    if not (rated := (queries >= 0) & (source.training.counts[queries] > 0)).all():
        raise UnknownIdError(f"unknown item {ids.item(rated.argmin())!r}: it has no ratings")
    n = min(check_count("n", n), len(known))
    require_memory(80 * n * ids.size, f"lists with {n * ids.size:,} entries in all")
    search = _search(source.training, source.lists.learned.signals)
    columns, scores = np.empty((ids.size, n), np.int64), np.empty((ids.size, n))
    for first in range(0, ids.size, _QUERIES_AT_ONCE):
        part = slice(first, first + _QUERIES_AT_ONCE)
        columns[part], scores[part] = search.nearest(queries[part], n)
    asked, ranks = (listed := columns >= 0).nonzero()
    found = {"item": known.values[columns[listed]], "score": scores[listed]}
    return Table({"query": ids[asked], "rank": ranks + 1, **found})


class _Search:
    """Scores item j for a query by their link, plus two cosines in the low-rank filters."""

    def __init__(self, rated: Array, signals: Signals) -> None:
        self._links = signals.regression.mixed(_LINK_MIX)
        sides = (signals.low_rank.vectors, *_PATTERN), (signals.taste.scaled, *_TASTE)
        counts = signals.counts[:, None]
        self._vectors = np.hstack(
            [_at_length(x, np.sqrt(weight * counts / (counts + half))) for x, weight, half in sides]
        )
        self._index = TopNIndex(self._vectors, np.ones(rated.size), rated, self._vectors)

    def nearest(self, queries: Array, n: int) -> tuple[Array, Array]:
        itself = pointers(np.ones(queries.size, int)), queries.astype(np.uint32)
        links = self._links.take(queries)
        longest = int(links.row_counts.max())
        is_link = np.arange(longest) < links.row_counts[:, None]
        linked, weights = np.full(is_link.shape, -1), np.zeros(is_link.shape)
        linked[is_link], weights[is_link] = links.indices, np.maximum(links.values, 0)
        candidates = np.hstack([linked, self._index.select(self._vectors[queries], *itself, n)])
        scores: Array = np.empty(candidates.shape)
        pairs = queries.repeat(candidates.shape[1]), np.maximum(candidates, 0).ravel()
        pair_products(self._vectors, self._vectors, *pairs, scores.ravel())
        scores[:, :longest] += weights
        scores[candidates < 0] = -np.inf
        without_repeats(candidates, scores)
        return best_of(candidates, scores, n)


@per_fit
def _search(training: TrainingStatistics, signals: Signals) -> _Search:
    return _Search(training.counts > 0, signals)


def _at_length(vectors: Array, length: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return length * vectors / np.where(lengths > 1e-6 * lengths.max(), lengths, np.inf)
