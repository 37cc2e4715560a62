"""Measures of top-N lists, which lie end to end: list k is listed[starts[k]:starts[k + 1]]."""

import math

from consistent_core.kernels.jit import kernel, reordering_kernel
from consistent_core.runtime.arrays import Array


@kernel
def count_hits(
    starts: Array, listed: Array, rows: Array, indptr: Array, relevant: Array, out: Array
) -> None:
    """For each list, how many items are in its row (-1: none) of `relevant`, and their DCG."""
    for k in range(rows.size):
        hits, gain = 0, 0.0
        if rows[k] >= 0:
            first, stop = indptr[rows[k]], indptr[rows[k] + 1]
            for entry in range(starts[k], starts[k + 1]):
                low, high = first, stop
                while low < high:
                    middle = (low + high) >> 1
                    if relevant[middle] < listed[entry]:
                        low = middle + 1
                    else:
                        high = middle
                if low < stop and relevant[low] == listed[entry]:
                    hits += 1
                    gain += 1 / math.log2(2 + entry - starts[k])
        out[k, 0], out[k, 1] = hits, gain


@reordering_kernel
def mean_distances(starts: Array, listed: Array, vectors: Array, out: Array) -> None:
    """For each list, the mean distance between its items' vectors; 0 for a single item."""
    for k in range(out.size):
        total, length = 0.0, starts[k + 1] - starts[k]
        for entry in range(starts[k], starts[k + 1]):
            for earlier in range(starts[k], entry):
                square = 0.0
                for axis in range(vectors.shape[1]):
                    square += (vectors[listed[entry], axis] - vectors[listed[earlier], axis]) ** 2
                total += math.sqrt(square)
        out[k] = total / max(length * (length - 1) // 2, 1)
