"""Passes that look for a value far from all the others."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array


@kernel
def peaks(
    indptr: Array, indices: Array, values: Array, centre: float, width: int
) -> tuple[Array, Array]:
    """The largest distance from `centre` in each row, and in each column."""
    by_row, by_column = np.zeros(indptr.size - 1), np.zeros(width)
    for row in range(by_row.size):
        start, stop = cells_of(indptr, row)
        peak = 0.0
        for p in range(start, stop):
            distance = abs(values[p] - centre)
            peak = max(peak, distance)
            by_column[indices[p]] = max(by_column[indices[p]], distance)
        by_row[row] = peak
    return by_row, by_column


@kernel
def outer_values(indptr: Array, indices: Array, values: Array) -> Array:
    """Each row's lowest, next lowest, next highest and highest value, as four columns."""
    outer = np.empty((indptr.size - 1, 4))
    for row in range(len(outer)):
        start, stop = cells_of(indptr, row)
        lowest = low = np.inf
        highest = high = -np.inf
        for p in range(start, stop):
            value = values[p]
            low, lowest = min(low, max(lowest, value)), min(lowest, value)
            high, highest = max(high, min(highest, value)), max(highest, value)
        outer[row, 0], outer[row, 1], outer[row, 2], outer[row, 3] = lowest, low, high, highest
    return outer
