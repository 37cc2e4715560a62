"""The errors of every leading part of a factorisation, in one pass over held-out pairs."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.runtime.arrays import Array


@kernel
def sum_errors_by_rank(
    factors: tuple[Array, Array, Array, float],
    rows: Array,
    columns: Array,
    bases: Array,
    gains: Array,
    actual: Array,
    bounds: tuple[float, float],
) -> Array:
    """Sums of squared and of absolute errors, as two rows, with a column for each rank k.

    A prediction is base + gain * (scale * user[:k] + fill_factors[:k]) . item[:k], clipped to
    `bounds`. Row -1 is a user whose factors are 0.
    """
    user, item, fill_factors, scale = factors
    sums = np.zeros((2, fill_factors.size))
    running = np.empty(fill_factors.size)
    for pair in range(actual.size):
        row, column = np.uint64(max(rows[pair], 0)), np.uint64(columns[pair])
        own, total = scale * (rows[pair] >= 0), 0.0
        for k in range(fill_factors.size):
            total += (own * user[row, k] + fill_factors[k]) * item[column, k]
            running[k] = total
        base, gain, truth = bases[pair], gains[pair], actual[pair]
        for k in range(fill_factors.size):
            error = min(max(base + gain * running[k], bounds[0]), bounds[1]) - truth
            sums[0, k] += error * error
            sums[1, k] += abs(error)
    return sums
