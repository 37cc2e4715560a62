"""Passes of the least-squares fit values[u, i] ~ row[u] + col[i], with `row` eliminated.

Each row's values are measured from its first, so that a large shift of the row costs no accuracy.
"""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel, reordering_kernel, small
from consistent_core.kernels.lanes import prefetch
from consistent_core.runtime.arrays import Array

AHEAD = np.uint64(1024)  # cells; the processor's own prefetching loses track between short loops


@small
def cells_of(indptr: Array, row: int) -> tuple[np.uint64, np.uint64]:
    """A row's range of cells, unsigned: that spares Numba its test for negative indices."""
    return np.uint64(indptr[row]), np.uint64(indptr[row + 1])


@reordering_kernel
def plus(total: float, term: float) -> float:
    """An addition that may be reordered, so that a sum vectorises while its terms stay exact."""
    return total + term


@inlined
def _mean_above_first(values: Array, start: np.uint64, stop: np.uint64) -> float:
    first, total = values[start], 0.0
    for p in range(start, stop):
        total = plus(total, values[p] - first)
    return total / (stop - start)


@kernel
def centred_column_sums(indptr: Array, indices: Array, values: Array, width: int) -> Array:
    """Column sums of the values less their row's mean; one more entry has the sum of squares."""
    sums, squares = np.zeros(width + 1), 0.0
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        if start == stop:
            continue
        first, mean = values[start], _mean_above_first(values, start, stop)
        for p in range(start, stop):
            prefetch(values, p + AHEAD)
            centred = (values[p] - first) - mean
            sums[indices[p]] += centred
            squares = plus(squares, centred * centred)
    sums[width] = squares
    return sums


@kernel
def spread_row_means(
    indptr: Array, indices: Array, values: Array, col: Array, grounded: bool = False
) -> Array:
    """P' diag(1 / row counts) P col, where P is the pattern.

    If `grounded`, each row's first value is added to its count.
    """
    out = np.zeros(col.size)
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        if start == stop:
            continue
        if grounded:
            prefetch(values, start + AHEAD)
        a = b = c = d = 0.0  # four sums in flight; vector gathers are slower on many processors
        p = start
        while p + four <= stop:
            prefetch(indices, p + AHEAD)
            a += col[indices[p]]
            b += col[indices[p + one]]
            c += col[indices[p + two]]
            d += col[indices[p + three]]
            p += four
        while p < stop:
            a += col[indices[p]]
            p += one
        count = np.int64(stop - start) + (values[start] if grounded else 0.0)
        mean, p = ((a + b) + (c + d)) / count, start
        while p + four <= stop:
            i, j, k, m = indices[p], indices[p + one], indices[p + two], indices[p + three]
            out[i] += mean
            out[j] += mean
            out[k] += mean
            out[m] += mean
            p += four
        while p < stop:
            out[indices[p]] += mean
            p += one
    return out


@kernel
def remove_offsets(indptr: Array, indices: Array, values: Array, col: Array, out: Array) -> Array:
    """Write values - row - col to `out` and return the best `row` for this `col`."""
    offsets = np.zeros(indptr.size - 1)
    for row in range(offsets.size):
        start, stop = cells_of(indptr, row)
        if start == stop:
            continue
        first, total = values[start], 0.0
        for p in range(start, stop):
            prefetch(values, p + AHEAD)
            out[p] = (values[p] - first) - col[indices[p]]
            total = plus(total, out[p])
        mean = total / (stop - start)
        for p in range(start, stop):
            out[p] -= mean
        offsets[row] = first + mean
    return offsets


@kernel
def row_moments(indptr: Array, indices: Array, values: Array) -> Array:
    """Each row's mean and standard deviation; the latter is 0 if its range is within 4 ulps."""
    moments = np.zeros((indptr.size - 1, 2))
    for row in range(len(moments)):
        start, stop = cells_of(indptr, row)
        if start == stop:
            continue
        first, mean = values[start], _mean_above_first(values, start, stop)
        low = high = first
        squares = 0.0
        for p in range(start, stop):
            low, high = min(low, values[p]), max(high, values[p])
            squares += ((values[p] - first) - mean) ** 2
        moments[row, 0] = first + mean
        if high - low > 4 * np.spacing(max(high, -low)):
            moments[row, 1] = np.sqrt(squares / (stop - start))
    return moments


@kernel
def standardise(indptr: Array, indices: Array, values: Array, moments: Array, out: Array) -> None:
    """(values - mean) / deviation for each row, and 0 for a row without spread."""
    for row in range(len(moments)):
        start, stop = cells_of(indptr, row)
        mean, deviation = moments[row, 0], moments[row, 1]
        factor = 1 / deviation if deviation > 0 else 0.0
        for p in range(start, stop):
            out[p] = (values[p] - mean) * factor


@kernel
def column_sums(indptr: Array, indices: Array, values: Array, width: int) -> Array:
    """The sum of each column's values."""
    sums = np.zeros(width)
    for p in range(indices.size):
        sums[indices[p]] += values[p]
    return sums


@kernel
def subtract_columns(
    indptr: Array, indices: Array, values: Array, col: Array, scale: float, out: Array
) -> None:
    """(values - col) * scale, in the dtype of `out`."""
    for p in range(indices.size):
        out[p] = (values[p] - col[indices[p]]) * scale
