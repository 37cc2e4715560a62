"""Items like a given one: rated by the same people, and rated alike by them.

The score of item j is count[j] / (count[j] + 20) times the mean of two cosines between columns:
of the ratings less their offsets, projected on the model's item factors (or, without any, on the
leading singular vectors), and of the 0/1 pattern, projected on the item factors that lists use.
"""

from typing import Any

import numpy as np
import scipy.linalg

from consistent_core.canonical.form import canonicalize
from consistent_core.data.blocks import pointers
from consistent_core.data.ids import id_array
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.data.tables import Table
from consistent_core.errors import UnknownIdError, check_count
from consistent_core.linalg.factors import Factors
from consistent_core.linalg.matrices import Sparse, power_of_two_scale
from consistent_core.linalg.svd import leading_right_vectors
from consistent_core.lists.pattern import ItemSide
from consistent_core.lists.top_n_index import TopNIndex
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory

_RANK = 25
_DAMPING = 20
_SHRINKAGE = 5


class SimilarItems:
    """The item side of the search, which a model keeps."""

    def __init__(
        self, training: TrainingStatistics, lists: ItemSide, factors: Factors | None
    ) -> None:
        self._items, self._rated = training.ratings.items, training.counts > 0
        pattern = Sparse(training.ratings.blocks.map(_write_ones), np.float64, stored_as_is=True)
        sides = _tastes(training, factors), _unit_columns(pattern, _basis(lists.pattern_items))
        self._vectors = np.hstack(sides, dtype=np.float32)
        self._weights = training.counts / (training.counts + _DAMPING) / len(sides)
        weighted = self._vectors * self._weights[:, None]
        self._index = TopNIndex(weighted, np.ones(len(weighted)), self._rated, self._vectors)

    def table(self, items: Any, n: int) -> Table:
        ids = id_array(items, "item")
        queries = self._items.positions(ids)
        if not (known := (queries >= 0) & self._rated[queries]).all():
            raise UnknownIdError(f"unknown item {ids.item(known.argmin())!r}: it has no ratings")
        n = min(check_count("n", n), len(self._items))
        require_memory(80 * n * ids.size, f"lists with {n * ids.size:,} entries in all")
        itself = pointers(np.ones(ids.size, int)), queries.astype(np.uint32)
        found = self._index.select(self._vectors[queries], *itself, n)
        asked, ranks = (found >= 0).nonzero()
        columns = found[asked, ranks]
        zeros = np.zeros(len(self._items))
        cosines = Factors(zeros, zeros, self._vectors, self._vectors, 1.0)
        scores = self._weights[columns] * cosines.score_pairs(queries[asked], columns)
        similar = self._items.values[columns]
        return Table({"query": ids[asked], "rank": ranks + 1, "item": similar, "score": scores})


@per_fit
def similar_items(
    training: TrainingStatistics, lists: ItemSide, factors: Factors | None
) -> SimilarItems:
    return SimilarItems(training, lists, factors)


def _tastes(training: TrainingStatistics, factors: Factors | None) -> Array:
    residuals = canonicalize(training.ratings, "shift", _SHRINKAGE).ratings.blocks
    matrix = Sparse(residuals, np.float64, power_of_two_scale(training.spread))
    if factors is None or not factors.item.size:
        return _unit_columns(matrix, leading_right_vectors(matrix, _RANK, 1e-6, seed=0)[1])
    return _unit_columns(matrix, _basis(factors.item * (training.counts > 0)[:, None]))


def _basis(columns: Array) -> Array:
    return scipy.linalg.orth(columns.astype(np.float64), rcond=1e-4) if columns.size else columns


def _unit_columns(matrix: Sparse, basis: Array) -> Array:
    """A unit vector for each item, with the angles of the columns of matrix @ basis @ basis.T."""
    if not basis.size:
        return basis
    squares, axes = np.linalg.eigh(basis.T @ matrix.gram_times(basis))
    vectors = basis @ (axes * np.sqrt(np.maximum(squares, 0)))
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 1e-6 * lengths.max(), lengths, np.inf)


def _write_ones(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    out[:] = 1
