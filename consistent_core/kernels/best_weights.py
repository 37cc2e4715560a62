"""Choosing the k largest of a run of weights, which are int32 in units of 1 / WEIGHT_SCALE.

Bisection by vectorised counts has none of a heap's mispredicted branches. Only positive weights
are chosen, and each array `found` has PADDING entries to spare.
"""

import numpy as np

from consistent_core.kernels.jit import inlined, reordering_kernel
from consistent_core.runtime.arrays import Array

WEIGHT_SCALE = 1 << 24
PADDING = 32  # vectorised loops over a multiple of this leave no remainder


@inlined
def _count_from(found: Array, size: int, bar: np.int32) -> np.int32:
    count = np.int32(0)
    for at in range(size):
        count = np.int32(count + np.int32(found[at] >= bar))
    return count


@reordering_kernel
def kth_largest(found: Array, size: int, k: int) -> tuple[np.int32, np.int32]:
    """A bar that the k best of found[:size] reach, and how many do: more than k if some tie."""
    for at in range(PADDING):
        found[np.uint64(size + at)] = 0
    padded, low, high = (size + PADDING - 1) & -PADDING, np.int32(1), np.int32(0)
    count = _count_from(found, padded, low)
    if count > k:
        for at in range(padded):
            high = max(high, found[at])
    while count > k and low < high:
        middle = np.int32((np.int64(low) + high + 1) >> 1)
        reached = _count_from(found, padded, middle)
        enough = reached >= k
        low, count = middle if enough else low, reached if enough else count
        high = high if enough else np.int32(middle - 1)
    return low, count


@reordering_kernel
def sum_best(
    found: Array, values: Array, start: np.uint64, stop: np.uint64, k: int
) -> tuple[float, float]:
    """Sum weight * value, and weight, over the k best of `found`; ties go to the earlier.

    `found` goes with values[start:stop], and is changed.
    """
    size, bar = np.int64(stop - start), np.int32(1)
    if size > k:
        bar, count = kth_largest(found, size, k)
        while count > k:
            size -= 1
            if found[size] == bar:
                found[size] = 0
                count -= 1
    weighted = total = 0.0
    for p in range(start, stop):
        weight = np.float64(found[p - start] if found[p - start] >= bar else np.int32(0))
        weighted += weight * values[p]
        total += weight
    return weighted / WEIGHT_SCALE, total / WEIGHT_SCALE
