"""Sums over the best neighbours in a table that is mostly full, by matrix products."""

from typing import Any

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels.correlations import SHORTLIST, row_shapes, sum_best_of_block
from consistent_core.runtime.arrays import Array

_MOST_CELLS_PER_RATING = 16
_STEPS_PER_PRODUCT = 0.08
_STEPS_PER_WEIGHT = 5
_STEPS_PER_BUILT_CELL = 20
_STEPS_TO_START = 100_000_000  # a small job is not worth compiling for
_WEIGHTS_AT_ONCE = 1 << 22


def dense_steps(columns: LocalBlocks, groups: int) -> tuple[float, float]:
    """The steps to build the tables for candidates with these columns, and for each query."""
    width, candidates = columns.shape
    cells = max(width, groups) * candidates
    is_full = cells <= _MOST_CELLS_PER_RATING * columns.nnz
    building = _STEPS_TO_START + _STEPS_PER_BUILT_CELL * cells if is_full else np.inf
    return building, (_STEPS_PER_PRODUCT * width + _STEPS_PER_WEIGHT) * candidates


def looked_at(groups: LocalBlocks, sizes: Array, k: int) -> Array:
    """About how many members of groups of these `sizes` are looked at, to find the best k."""
    is_common = SHORTLIST * sizes > 2 * groups.shape[1]
    return np.where(is_common, np.minimum(sizes, 2 * SHORTLIST * k), sizes)


class DenseTables:
    """The `index` of a `Correlations`, and the `groups` that it is asked about, written out."""

    def __init__(self, index: tuple[Any, ...], groups: LocalBlocks) -> None:
        self._index, self._groups = index, groups.arrays
        units = LocalBlocks(index[0], index[1], index[2], groups.shape[1])
        self._units, self._filled = _written_out(units)
        self._table = np.full(groups.shape[::-1], np.nan)
        self._table[groups.indices, groups.row_positions()] = groups.values
        self.queries_at_once = max(_WEIGHTS_AT_ONCE // groups.shape[1], 8)

    def sum_best(
        self,
        queries: LocalBlocks,
        noise: float,
        own: Array,
        sign: int,
        wanted: tuple[Array, Array, Array],
        k: int,
        out: Array,
    ) -> None:
        """See the kernel `sum_best_members`."""
        shapes = queries.gather(row_shapes, queries.shape[1], noise)
        values, filled = _written_out(queries)
        products = (values * shapes[:, :1]) @ self._units, filled @ self._filled
        given = products, shapes, own, self._index, float(sign), wanted, self._groups
        sum_best_of_block(*given, self._table, k, out)


def _written_out(cells: LocalBlocks) -> tuple[Array, Array]:
    """The values with 0 in the missing cells, and 1 in the cells that are not missing."""
    values, filled = np.zeros(cells.shape), np.zeros(cells.shape, np.float32)
    at = cells.row_positions(), cells.indices
    values[at], filled[at] = cells.values, 1
    return values, filled
