"""Sums over the k nearest items that a user rated, from stored lists of each item's neighbours.

`users` and `links` are CSR arrays: the users' residuals, and each item's sorted neighbours with
their weights. out[0] gets the sums of weight * residual, and out[1] those of the weights.
"""

import numpy as np

from consistent_core.kernels.best_weights import PADDING, WEIGHT_SCALE, sum_best
from consistent_core.kernels.jit import inlined, reordering_kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

Block = tuple[Array, Array, Array]


@inlined
def _room(width: int) -> tuple[Array, Array, Array, Array]:
    """For one user, whether and how each item was rated; for one item, its rated neighbours."""
    found = np.empty(width + PADDING, np.int32)
    return np.zeros(width, np.uint8), np.empty(width), found, np.empty(width + 1)


@inlined
def _mark(users: Block, row: int, rated: Array, residuals: Array, state: int) -> None:
    indptr, indices, values = users
    start, stop = cells_of(indptr, row)
    for p in range(start, stop):
        rated[indices[p]], residuals[indices[p]] = state, values[p]


@inlined
def _sum_rated(
    links: Block, item: int, k: int, rated: Array, residuals: Array, found: Array, values: Array
) -> tuple[float, float]:
    indptr, neighbours, weights = links
    start, stop = cells_of(indptr, item)
    size = np.uint64(0)
    for p in range(start, stop):  # an unrated neighbour is overwritten by the next
        found[size], values[size] = np.int32(weights[p] * WEIGHT_SCALE), residuals[neighbours[p]]
        size += np.uint64(rated[neighbours[p]])
    return sum_best(found, values, np.uint64(0), size, k)


@reordering_kernel
def sum_for_pairs(
    users: Block, links: Block, k: int, rows: Array, runs: Array, items: Array, out: Array
) -> None:
    """The sums for user rows[q] and each of their run of `items`."""
    rated, residuals, found, values = _room(links[0].size - 1)
    for q in range(rows.size):
        _mark(users, rows[q], rated, residuals, 1)
        for at in range(runs[q], runs[q + 1]):
            out[0, at], out[1, at] = _sum_rated(
                links, items[at], k, rated, residuals, found, values
            )
        _mark(users, rows[q], rated, residuals, 0)


@reordering_kernel
def sum_for_users(
    users: Block, links: Block, backlinks: Block, k: int, rows: Array, sums: Array, totals: Array
) -> None:
    """Add the sums for every item to zeros, from the transposed links of the rated items.

    Only an item with more than k rated neighbours needs a choice among them.
    """
    (indptr, indices, given), (starts, items, weights) = users, backlinks
    rated, residuals, found, values = _room(sums.shape[1])
    counts = np.zeros(sums.shape[1], np.int32)
    for q in range(rows.size):
        start, stop = cells_of(indptr, rows[q])
        for p in range(start, stop):
            residual = given[p]
            first, last = cells_of(starts, indices[p])
            for link in range(first, last):
                item, weight = items[link], weights[link]
                sums[q, item] += weight * residual
                totals[q, item] += weight
                counts[item] += 1
        _mark(users, rows[q], rated, residuals, 1)
        for i in range(counts.size):
            if counts[i] > k:
                sums[q, i], totals[q, i] = _sum_rated(links, i, k, rated, residuals, found, values)
            counts[i] = 0
        _mark(users, rows[q], rated, residuals, 0)
