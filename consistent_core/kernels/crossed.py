"""Passes of a ridge regression on rows and columns, with the rows eliminated.

P is the pattern, whose columns ascend in each row, and W is the diagonal matrix of `weights`.
"""

import numpy as np

from consistent_core.kernels.jit import kernel, reordering_kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

_ONE = np.uint64(1)


@kernel
def add_gram(indptr: Array, indices: Array, weights: Array, out: Array) -> None:
    """Add the upper triangle of P' W P to `out`."""
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        for p in range(start, stop):
            column = indices[p]
            for q in range(p, stop):
                out[column, indices[q]] += weights[row]


@reordering_kernel
def row_quadratics(indptr: Array, indices: Array, values: Array, upper: Array) -> Array:
    """The diagonal of P A P', for the symmetric A with this upper triangle."""
    out = np.empty(indptr.size - 1)
    for row in range(out.size):
        start, stop = cells_of(indptr, row)
        total = 0.0
        for p in range(start, stop):
            column = indices[p]
            total += 0.5 * upper[column, column]
            for q in range(p + _ONE, stop):
                total += upper[column, indices[q]]
        out[row] = 2 * total
    return out


@kernel
def gram_times(indptr: Array, indices: Array, values: Array, weights: Array, x: Array) -> Array:
    """P' W P x, for a matrix x of a few columns."""
    out, total = np.zeros_like(x), np.empty(x.shape[1], x.dtype)
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        total[:] = 0
        for p in range(start, stop):
            column = indices[p]
            for k in range(total.size):
                total[k] += x[column, k]
        for k in range(total.size):
            total[k] *= weights[row]
        for p in range(start, stop):
            column = indices[p]
            for k in range(total.size):
                out[column, k] += total[k]
    return out


@kernel
def add_signs(indptr: Array, indices: Array, bits: Array, by_row: Array, by_column: Array) -> None:
    """Add 1 or -1 for each cell to its row's and its column's sums: bit k to the k-th sums."""
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        for p in range(start, stop):
            column, word = indices[p], np.int64(bits[p])
            for k in range(by_row.shape[1]):
                sign = np.float32(2 * ((word >> k) & 1) - 1)
                by_row[row, k] += sign
                by_column[column, k] += sign
