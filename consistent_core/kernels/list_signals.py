"""What users' histories say of their candidates, written into [user, candidate, feature].

A history is (indptr, items, weights), with four float32 weights for each of its cells. A candidate
is an int64 position.
"""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.kernels.lanes import (
    LANES,
    inverse_root,
    lanes_sum,
    load,
    load_quad,
    maximum,
    multiply,
    multiply_add,
    prefetch,
    store,
    zero_lanes,
)
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

_U = np.uint64


@kernel
def sum_links(
    history: tuple, links: tuple, candidates: Array, work: tuple, out: Array, columns: tuple
) -> None:
    """out[u, c, columns[0] + 4 a + b] = the sum of history weight a * link weight b, over the links
    from the user's items to the candidate. The largest term goes at columns[1], unless that is -1.

    `links` is (indptr, sources, weights) by target. `work` is (slots, spread, hits, ends): zeros
    for each item, a row of lanes for each cell of the longest history and one more, room for the
    links of a user's candidates, and zeros for an indptr of those.
    """
    indptr, items, weights = history
    starts, sources, link_weights = links
    slots, spread, hits, ends = work
    height, width = candidates.shape
    for row in range(height):
        first, last = cells_of(indptr, row)
        for p in range(first, last):
            slots[items[p]] = slot = p - first + _U(1)
            for lane in range(LANES):
                spread[slot, lane] = weights[p, lane >> 2]
        # All hits are found before any is summed, so that their weights arrive meanwhile.
        count = _U(0)
        for c in range(width):
            ahead = starts[_U(candidates[row, min(c + 3, width - 1)])]
            for line in range(4):
                prefetch(sources, ahead + LANES * line)
            before = count
            for q in range(*cells_of(starts, _U(candidates[row, c]))):
                hits[count] = q
                count += _U(slots[sources[q]] != 0)
            for k in range(before, count):
                prefetch(link_weights, 4 * hits[k])
            ends[c + 1] = count
        for c in range(width):
            total = most = zero_lanes(out)
            for k in range(*cells_of(ends, c)):
                own = load(spread, LANES * np.int64(slots[sources[_U(hits[k])]]))
                term = multiply(own, load_quad(link_weights, 4 * hits[k]))
                total, most = multiply_add(1, term, total), maximum(most, term)
            at = (row * width + c) * out.shape[2]
            store(out, at + columns[0], total)
            if columns[1] >= 0:
                store(out, at + columns[1], most)
        for p in range(first, last):
            slots[items[p]] = 0


@kernel
def sum_factors(
    history: tuple, space: tuple, candidates: Array, user: Array, out: Array, column: int
) -> None:
    """out[u, c, column + a] = the sum of history weight a * vectors[i] . (filters[a] * vectors[c]),
    over the user's items i.

    `space` is (vectors, filters, scales). The first two have a multiple of LANES columns, and the
    sums are multiplied by the candidate's scale. `user` is like `filters`.
    """
    indptr, items, weights = history
    vectors, filters, scales = space
    (height, width), rank = candidates.shape, vectors.shape[1]
    for row in range(height):
        for k in range(0, rank, LANES):
            a = b = c = d = zero_lanes(vectors)
            for p in range(*cells_of(indptr, row)):
                x = load(vectors, np.int64(items[p]) * rank + k)
                a, b = multiply_add(weights[p, 0], x, a), multiply_add(weights[p, 1], x, b)
                c, d = multiply_add(weights[p, 2], x, c), multiply_add(weights[p, 3], x, d)
            store(user, k, multiply(load(filters, k), a))
            store(user, rank + k, multiply(load(filters, rank + k), b))
            store(user, 2 * rank + k, multiply(load(filters, 2 * rank + k), c))
            store(user, 3 * rank + k, multiply(load(filters, 3 * rank + k), d))
        for place in range(width):
            at = candidates[row, place] * rank
            ahead = candidates[row, min(place + 2, width - 1)] * rank
            a = b = c = d = zero_lanes(vectors)
            for k in range(0, rank, LANES):
                prefetch(vectors, ahead + k)
                x = load(vectors, at + k)
                a, b = multiply_add(load(user, k), x, a), multiply_add(load(user, rank + k), x, b)
                c = multiply_add(load(user, 2 * rank + k), x, c)
                d = multiply_add(load(user, 3 * rank + k), x, d)
            scale = scales[_U(candidates[row, place])]
            out[row, place, _U(column)] = scale * lanes_sum(a)
            out[row, place, _U(column + 1)] = scale * lanes_sum(b)
            out[row, place, _U(column + 2)] = scale * lanes_sum(c)
            out[row, place, _U(column + 3)] = scale * lanes_sum(d)


@kernel
def copy_facts(
    candidates: Array, of_items: Array, of_users: Array, out: Array, column: int
) -> None:
    """out[u, c, column : column + 8] = four facts about the candidate, and four about the user."""
    for row in range(len(candidates)):
        for place in range(candidates.shape[1]):
            for k in range(4):
                out[row, place, _U(column + k)] = of_items[_U(candidates[row, place]), k]
                out[row, place, _U(column + 4 + k)] = of_users[row, k]


@kernel
def compress(features: Array, gains: Array) -> None:
    """x / sqrt(1/4 + |x|), for x each user's features times their row of `gains`."""
    height, places, width = features.shape
    zero = zero_lanes(features)
    quarter = maximum(zero, 0.25)
    for row in range(height):
        for at in range(row * places * width, (row + 1) * places * width, width):
            for k in range(0, width, LANES):
                x = multiply(load(gains, row * width + k), load(features, at + k))
                size = multiply_add(1, maximum(x, multiply(-1, x)), quarter)
                store(features, at + k, multiply(inverse_root(size, zero), x))
