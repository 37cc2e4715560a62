"""The passes before and after the normal quantile function, which SciPy applies between them."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.kernels.offsets import cells_of, plus
from consistent_core.runtime.arrays import Array


@kernel
def distinct_shares(indptr: Array, shares: Array, levels: Array) -> int:
    """List each row's distinct mid-rank `shares` in `levels`, and return how many there are.

    Each share is replaced by its place in that list. Stars then need a few quantiles a row.
    """
    longest = 0
    for row in range(indptr.size - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    places, count = np.full(2 * longest + 1, -1), 0  # by twice the rank, which is whole
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        first, halves = count, 2.0 * (stop - start)
        for p in range(start, stop):
            rank = np.uint64(np.int64(shares[p] * halves + 0.5))
            if places[rank] < first:
                places[rank], levels[count] = count, shares[p]
                count += 1
            shares[p] = places[rank]
    return count


@kernel
def standardise_scores(indptr: Array, values: Array, scores: Array, out: Array) -> Array:
    """Replace each place in `out` by that entry of `scores`, standardised within the row.

    Returns each row's mean value and the least-squares slope of its values on those scores.
    """
    lines = np.zeros((indptr.size - 1, 2))
    for row in range(len(lines)):
        start, stop = cells_of(indptr, row)
        if start == stop:
            continue
        first, count = values[start], stop - start
        above = total = squares = products = 0.0
        for p in range(start, stop):
            out[p] = scores[np.uint64(np.int64(out[p]))]
            above, total = plus(above, values[p] - first), plus(total, out[p])
        mean = total / count
        for p in range(start, stop):
            centred = out[p] - mean
            squares = plus(squares, centred * centred)
            products = plus(products, centred * (values[p] - first))
        factor = np.sqrt(count / squares) if squares > 0 else 0.0
        for p in range(start, stop):
            out[p] = (out[p] - mean) * factor
        lines[row, 0], lines[row, 1] = first + above / count, products * factor / count
    return lines
