"""The steps of LANES random walks at once, by Clenshaw's recurrence on panels."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.kernels.lanes import LANES, load, multiply_add, store, zero_lanes
from consistent_core.kernels.offsets import cells_of
from consistent_core.kernels.products import row_times
from consistent_core.runtime.arrays import Array


@kernel
def start_term(weight: float, source: Array, shift: float, last: Array, older: Array) -> None:
    """older = weight * source + shift * last - older"""
    for at in range(0, older.size, LANES):
        term = multiply_add(-1, load(older, at), zero_lanes(older))
        term = multiply_add(shift, load(last, at), term)
        store(older, at, multiply_add(weight, load(source, at), term))


@kernel
def add_times(indptr: Array, indices: Array, values: Array, x: Array, out: Array) -> None:
    """out += A x"""
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        product = row_times(indices, values, start, stop, x)
        store(out, LANES * row, multiply_add(1, product, load(out, LANES * row)))


@kernel
def write_scores(visits: Array, gains: Array, out: Array) -> None:
    """out[lane, i] = gains[i] * visits[i, lane], or 0 where the series' error made it negative."""
    for first in range(0, gains.size, 256):  # a piece of the panel that stays in the cache
        for lane in range(len(out)):
            for i in range(np.uint64(first), np.uint64(min(first + 256, gains.size))):
                out[lane, i] = gains[i] * max(visits[i, lane], 0.0)
