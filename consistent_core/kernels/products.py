"""Products of a block of sparse rows, A, with panels of LANES dense columns."""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel, reordering_kernel
from consistent_core.kernels.lanes import LANES, load, multiply_add, prefetch, store, zero_lanes
from consistent_core.kernels.offsets import AHEAD, cells_of
from consistent_core.runtime.arrays import Array

_NEAR = np.uint64(24)  # cells that take about as long as fetching a line from memory
_CACHED = 1 << 20  # elements of a panel that the nearer caches can mostly hold


@inlined
def row_times(indices: Array, values: Array, start: np.uint64, stop: np.uint64, x: Array) -> Array:
    a = b = c = d = zero_lanes(x)
    one, two, three, four, p = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4), start
    while p + four <= stop:
        prefetch(indices, p + AHEAD)
        prefetch(values, p + AHEAD)
        a = multiply_add(values[p], load(x, LANES * indices[p]), a)
        b = multiply_add(values[p + one], load(x, LANES * indices[p + one]), b)
        c = multiply_add(values[p + two], load(x, LANES * indices[p + two]), c)
        d = multiply_add(values[p + three], load(x, LANES * indices[p + three]), d)
        p += four
    while p < stop:
        a = multiply_add(values[p], load(x, LANES * indices[p]), a)
        p += one
    return multiply_add(1, multiply_add(1, a, b), multiply_add(1, c, d))


@inlined
def _scatter(indices: Array, values: Array, p: np.uint64, lanes: Array, out: Array) -> int:
    """Add one cell's share to `out`, and return the place of a cell that comes soon.

    Stores that miss the cache queue up one by one, so that cell's line is fetched now.
    """
    at, soon = LANES * indices[p], LANES * indices[min(p + _NEAR, np.uint64(indices.size - 1))]
    prefetch(out, soon)
    store(out, at, multiply_add(values[p], lanes, load(out, at)))
    return soon


@kernel
def times(indptr: Array, indices: Array, values: Array, x: Array, out: Array, column: int) -> None:
    """out[:, column : column + LANES] = A x"""
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        store(out, row * out.shape[1] + column, row_times(indices, values, start, stop, x))


@kernel
def add_transposed_times(
    indptr: Array, indices: Array, values: Array, x: Array, out: Array
) -> None:
    """out += A' x"""
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        lanes = load(x, LANES * row)
        for p in range(start, stop):
            _scatter(indices, values, p, lanes, out)


@kernel
def add_gram_times(indptr: Array, indices: Array, values: Array, x: Array, out: Array) -> None:
    """out += A' A x, reading A once."""
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        lanes = row_times(indices, values, start, stop, x)
        for p in range(start, stop):
            soon = _scatter(indices, values, p, lanes, out)
            if x.size > _CACHED:
                prefetch(x, soon)


@reordering_kernel
def pair_products(left: Array, right: Array, rows: Array, columns: Array, out: Array) -> None:
    """out[k] = left[rows[k]] . right[columns[k]], summed in float64."""
    for k in range(out.size):
        row, column, total = np.uint64(rows[k]), np.uint64(columns[k]), 0.0
        for factor in range(left.shape[1]):
            total += np.float64(left[row, factor]) * right[column, factor]
        out[k] = total
