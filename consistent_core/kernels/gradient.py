"""Stochastic gradient steps over shuffled cells, and non-negative ridge regression by row.

Factors are float32 rows, padded with zeros to a multiple of LANES. Beside each row are its
`terms`: its offset, and the penalties on its factors and on its offset for each of its cells.
"""

import numpy as np

from consistent_core.kernels.hashing import scramble
from consistent_core.kernels.jit import inlined, kernel, reordering_kernel
from consistent_core.kernels.lanes import (
    LANES,
    lanes_sum,
    load,
    maximum,
    multiply,
    multiply_add,
    store,
)
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

OFFSET, PENALTY, OFFSET_PENALTY = range(3)

_MOST_PASSES = 2_000
_SETTLED = 1e-8


@kernel
def shuffle_into_tiles(
    indptr: Array,
    first_row: int,
    indices: Array,
    values: Array,
    band_of_column: Array,
    key: int,
    starts: Array,
    pairs: Array,
    targets: Array,
) -> None:
    """Deal a range of rows into one tile for each band of columns, each in random order.

    The tiles take the rows' own place in `pairs` and `targets`; `starts` (zeros) gets their bounds.
    """
    starts[0] = indptr[0]
    for p in range(np.uint64(indptr[0]), np.uint64(indptr[-1])):
        starts[band_of_column[indices[p]] + 1] += 1
    for band in range(1, starts.size):
        starts[band] += starts[band - 1]
    sizes, half = np.zeros(starts.size, np.uint64), np.uint64(32)
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        for p in range(start, stop):
            band = band_of_column[indices[p]]
            last = np.uint64(starts[band]) + sizes[band]
            sizes[band] += np.uint64(1)
            draw = ((scramble(np.uint64(key) + p) >> half) * sizes[band]) >> half
            at = np.uint64(starts[band]) + draw
            pairs[last, 0], pairs[last, 1], targets[last] = pairs[at, 0], pairs[at, 1], targets[at]
            pairs[at, 0], pairs[at, 1], targets[at] = first_row + row, indices[p], values[p]


@inlined
def _dot(users: Array, u: int, items: Array, i: int, width: int) -> np.float32:
    total = multiply(load(users, u), load(items, i))
    for k in range(LANES, width, LANES):
        total = multiply_add(load(users, u + k), load(items, i + k), total)
    return lanes_sum(total)


@kernel
def descend_with_offsets(
    pairs: Array,
    targets: Array,
    users: Array,
    user_terms: Array,
    items: Array,
    item_terms: Array,
    rate: np.float32,
    decay: np.float32,
) -> float:
    """One step for each cell of offset + offset + user . item. Returns the squared error.

    `decay` is the `rate` times the weight of the penalty on factors.
    """
    width, one, loss = users.shape[1], np.float32(1), 0.0
    for cell in range(targets.size):
        row, column = pairs[cell, 0], pairs[cell, 1]
        u, i = width * row, width * column
        a, b = user_terms[row, OFFSET], item_terms[column, OFFSET]
        error = targets[cell] - a - b - _dot(users, u, items, i, width)
        loss += error * error
        pull = rate * error
        user_keep = one - decay * user_terms[row, PENALTY]
        item_keep = one - decay * item_terms[column, PENALTY]
        user_terms[row, OFFSET] = a - rate * user_terms[row, OFFSET_PENALTY] * a + pull
        item_terms[column, OFFSET] = b - rate * item_terms[column, OFFSET_PENALTY] * b + pull
        for k in range(0, width, LANES):
            p, q = load(users, u + k), load(items, i + k)
            store(users, u + k, multiply_add(pull, q, multiply(user_keep, p)))
            store(items, i + k, multiply_add(pull, p, multiply(item_keep, q)))
    return loss


@kernel
def descend_non_negative(
    pairs: Array,
    targets: Array,
    users: Array,
    user_terms: Array,
    items: Array,
    item_terms: Array,
    rate: np.float32,
    decay: np.float32,
    centre: Array,
) -> float:
    """Like `descend_with_offsets`, without offsets: factors decay to `centre` and stop at 0."""
    width, one, loss = users.shape[1], np.float32(1), 0.0
    for cell in range(targets.size):
        row, column = pairs[cell, 0], pairs[cell, 1]
        u, i = width * row, width * column
        error = targets[cell] - _dot(users, u, items, i, width)
        loss += error * error
        pull = rate * error
        user_decay = decay * user_terms[row, PENALTY]
        item_decay = decay * item_terms[column, PENALTY]
        for k in range(0, width, LANES):
            p, q, c = load(users, u + k), load(items, i + k), load(centre, k)
            decayed_p = multiply_add(one - user_decay, p, multiply(user_decay, c))
            decayed_q = multiply_add(one - item_decay, q, multiply(item_decay, c))
            store(users, u + k, maximum(multiply_add(pull, q, decayed_p), 0))
            store(items, i + k, maximum(multiply_add(pull, p, decayed_q), 0))
    return loss


@reordering_kernel
def non_negative_rows(
    indptr: Array, indices: Array, values: Array, items: Array, penalties: Array, centre: float
) -> Array:
    """For each row, the p >= 0 that minimises |values - items p|^2 + penalty |p - centre|^2.

    By coordinate descent on the normal equations.
    """
    rank = items.shape[1]
    out = np.empty((indptr.size - 1, rank), np.float32)
    gram, descent, p = np.empty((rank, rank)), np.empty(rank), np.empty(rank)
    for row in range(len(out)):
        gram[:], descent[:], p[:] = 0.0, 0.0, centre
        start, stop = cells_of(indptr, row)
        for cell in range(start, stop):
            column, error = indices[cell], values[cell]
            for j in range(rank):
                error -= centre * items[column, j]
            for j in range(rank):
                q = np.float64(items[column, j])
                descent[j] += error * q
                for k in range(rank):
                    gram[j, k] += q * items[column, k]
        for j in range(rank):
            gram[j, j] += penalties[row]
        for _ in range(_MOST_PASSES if start < stop else 0):
            largest = 0.0
            for j in range(rank):
                move = max(descent[j] / gram[j, j], -p[j])
                p[j] += move
                largest = max(largest, abs(move))
                for k in range(rank):
                    descent[k] -= move * gram[j, k]
            if largest <= _SETTLED:
                break
        for j in range(rank):
            out[row, j] = p[j]
    return out
