"""The largest entries in each row of a product of sparse matrices, which is never stored."""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.kernels.selection import EMPTY, score_key
from consistent_core.runtime.arrays import Array

_U = np.uint64


@kernel
def keep_largest(keys: Array, count: int, wanted: int) -> None:
    """Move the `wanted` largest of the first `count` distinct keys to the front, in any order."""
    low, high = 0, count
    while low < wanted < high:
        # The largest of a few samples leaves a small multiple of what is still wanted.
        samples = 1 + (high - low) // (3 * (wanted - low))
        step = (high - low) // (samples + 1)
        at = low + step
        for k in range(2, samples + 1):
            at = low + k * step if keys[_U(low + k * step)] > keys[_U(at)] else at
        pivot, border = keys[_U(at)], _U(low)
        keys[_U(at)] = keys[_U(high - 1)]
        for p in range(_U(low), _U(high - 1)):
            key = keys[p]
            keys[p] = keys[border]
            keys[border] = key
            border += _U(key > pivot)
        keys[_U(high - 1)] = keys[border]
        keys[border] = pivot
        if np.int64(border) < wanted:
            low = int(np.int64(border)) + 1
        else:
            high = int(np.int64(border))


@inlined
def add_scaled(indices: Array, values: Array, cells: tuple, weight: float, sums: Array) -> None:
    for q in range(*cells):
        sums[indices[q]] += weight * values[q]


@kernel
def best_of_products(
    left: tuple, right: tuple, columns: tuple, barred: tuple, work: tuple, out: Array
) -> None:
    """Fill each row of `out` with the keys of the best (left @ right) * gains + offsets.

    `left` and `right` are CSR triples in float32, and `barred` is a CSR pattern of columns to pass
    over. `columns` is (gains, offsets, seeds): an offset of minus infinity bars a column for all
    rows, and the first `seeds` compete even where the product has no entry. `work` is (sums, marks,
    found, keys), whose first two start and end as zeros. Keys up to EMPTY are padding.
    """
    (indptr, indices, values), (starts, targets, weights) = left, right
    gains, offsets, seeds = columns
    sums, marks, found, keys = work
    width, wanted = gains.size, out.shape[1]
    for row in range(len(out)):
        steps = 0
        for p in range(*cells_of(indptr, row)):
            first, last = cells_of(starts, indices[p])
            add_scaled(targets, weights, (first, last), values[p], sums)
            steps += int(np.int64(last - first))
        first, last = cells_of(barred[0], row)
        if 3 * steps > width:
            count = width
            for column in range(width):
                keys[column] = score_key(sums[column] * gains[column] + offsets[column], column)
                sums[column] = 0
            for p in range(first, last):
                keys[barred[1][p]] = EMPTY - 1 - np.int64(barred[1][p])
        else:  # walking the entries again beats a look at every column
            for p in range(first, last):
                marks[barred[1][p]] = 1
            count = 0
            for p in range(*cells_of(indptr, row)):
                for q in range(*cells_of(starts, indices[p])):
                    found[_U(count)] = column = targets[q]
                    count += 1 - marks[column]
                    marks[column] = 1
            for k in range(min(seeds.size, wanted + np.int64(last - first))):
                found[_U(count)] = column = seeds[k]
                count += 1 - marks[column]
            for k in range(count):
                column = found[k]
                keys[k] = score_key(sums[column] * gains[column] + offsets[column], column)
                sums[column], marks[column] = 0, 0
            for p in range(first, last):
                sums[barred[1][p]], marks[barred[1][p]] = 0, 0
        keep_largest(keys, count, wanted)
        for k in range(wanted):
            out[row, k] = keys[k] if k < count else EMPTY
