"""Products of a block of sparse rows, A, with panels of LANES dense columns."""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel, reordering_kernel
from consistent_core.kernels.lanes import LANES, load, multiply_add, store, zero_lanes
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array


@inlined
def row_times(indices: Array, values: Array, start: np.uint64, stop: np.uint64, x: Array) -> Array:
    even = odd = zero_lanes(x)
    one, p = np.uint64(1), start
    while p + one < stop:
        even = multiply_add(values[p], load(x, LANES * indices[p]), even)
        odd = multiply_add(values[p + one], load(x, LANES * indices[p + one]), odd)
        p += one + one
    if p < stop:
        even = multiply_add(values[p], load(x, LANES * indices[p]), even)
    return multiply_add(1, even, odd)


@inlined
def _scatter(
    indices: Array, values: Array, start: np.uint64, stop: np.uint64, lanes: Array, out: Array
) -> None:
    for p in range(start, stop):
        at = LANES * indices[p]
        store(out, at, multiply_add(values[p], lanes, load(out, at)))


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
        _scatter(indices, values, start, stop, load(x, LANES * row), out)


@kernel
def add_gram_times(indptr: Array, indices: Array, values: Array, x: Array, out: Array) -> None:
    """out += A' A x, reading A once."""
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        _scatter(indices, values, start, stop, row_times(indices, values, start, stop, x), out)


@reordering_kernel
def pair_products(left: Array, right: Array, rows: Array, columns: Array, out: Array) -> None:
    """out[k] = left[rows[k]] . right[columns[k]], summed in float64."""
    for k in range(out.size):
        row, column, total = np.uint64(rows[k]), np.uint64(columns[k]), 0.0
        for factor in range(left.shape[1]):
            total += np.float64(left[row, factor]) * right[column, factor]
        out[k] = total
