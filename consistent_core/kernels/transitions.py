"""How often one item comes shortly before or after another."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.kernels.selection import POSITION_BITS, score_key
from consistent_core.kernels.sparse_top import keep_largest
from consistent_core.runtime.arrays import Array


@kernel
def count_transitions(
    indptr: Array, places: Array, sequence: Array, by_lag: Array, gains: Array, out: tuple
) -> None:
    """For each item, the items that occur most often near it, and their weighted counts.

    The item occurs at `places[indptr[row] : indptr[row + 1]]` of `sequence`, in which -1 parts
    one user from the next. Another item at lag d (negative: earlier) adds by_lag[reach + d] to its
    four counts. `out` is (lengths, sources, counts): the best by total count * gains.
    """
    lengths, sources, counts = out
    reach, width = len(by_lag) // 2, gains.size
    sums, totals = np.zeros((width, 4), np.float32), np.zeros(width, np.float32)
    found, keys = np.empty(width + 1, np.int64), np.empty(width, np.int64)
    for row in range(indptr.size - 1):
        count = 0
        for p in range(*cells_of(indptr, row)):
            for direction in range(-1, 2, 2):
                for lag in range(direction, direction * (reach + 1), direction):
                    other = sequence[places[p] + lag]
                    if other < 0:
                        break
                    found[count] = other
                    count += totals[other] == 0
                    for channel in range(4):
                        sums[other, channel] += by_lag[reach + lag, channel]
                        totals[other] += by_lag[reach + lag, channel]
        for k in range(count):
            keys[k] = score_key(totals[found[k]] * gains[found[k]], found[k])
        lengths[row] = min(count, sources.shape[1])
        keep_largest(keys, count, lengths[row])
        for k in range(lengths[row]):
            sources[row, k] = other = POSITION_BITS - (keys[k] & POSITION_BITS)
            for channel in range(4):
                counts[row, k, channel] = sums[other, channel]
        for k in range(count):
            totals[found[k]] = 0
            for channel in range(4):
                sums[found[k], channel] = 0
