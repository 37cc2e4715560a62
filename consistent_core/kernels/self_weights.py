"""Walks that return to their start, in the neighbour graph within each group of a sparse matrix.

groups: (starts, members); a cell is one member of one group
graph:  (indptr, targets, weights), a row for each cell, whose targets count from its
        group's first cell
"""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.kernels.lanes import LANES, lowest_bit, store
from consistent_core.kernels.offsets import cells_of
from consistent_core.kernels.products import row_times
from consistent_core.runtime.arrays import Array


@kernel
def link_members(
    first: int,
    ranked: tuple[Array, Array, Array],
    memberships: tuple[Array, Array],
    groups: tuple[Array, Array],
    graph: tuple[Array, Array, Array],
) -> None:
    """Fill the rows of `graph`, which are zeros, for the cells of the members from `first` on.

    `ranked` has each one's neighbours and positive weights, best first. A row takes as many as it
    has room for, and its weights sum to 1.
    """
    (runs, neighbours, strengths), (owned, owners) = ranked, memberships
    (starts, members), (indptr, targets, weights) = groups, graph
    ranks = np.full(owned.size - 1, -1, np.int32)
    places, met = np.empty(ranks.size, np.uint32), np.zeros(ranks.size // 64 + 1, np.int64)
    for q in range(runs.size - 1):
        best, count = runs[q], runs[q + 1] - runs[q]
        for rank in range(count):
            ranks[neighbours[best + rank]] = rank
        for membership in range(owned[first + q], owned[first + q + 1]):
            start, stop = cells_of(starts, owners[membership])
            cell = np.int64(0)
            for p in range(start, stop):
                rank = ranks[members[p]]
                if rank >= 0:
                    met[np.uint64(rank >> 6)] |= 1 << (rank & 63)
                    places[np.uint64(rank)] = p - start
                elif members[p] == first + q:
                    cell = np.int64(p)
            at, end, total = indptr[cell], indptr[cell + 1], 0.0
            for word in range((count + 63) >> 6):
                bits, met[word] = met[word], 0
                while bits and at < end:
                    rank = 64 * word + lowest_bit(bits)
                    targets[at], weights[at] = places[rank], strengths[best + rank]
                    total += weights[at]
                    bits &= bits - 1
                    at += 1
            for edge in range(indptr[cell], at):
                weights[edge] /= total
        for rank in range(count):
            ranks[neighbours[best + rank]] = -1


@kernel
def return_shares(
    starts: Array,
    owners: Array,
    firsts: Array,
    graph: tuple[Array, Array, Array],
    room: Array,
    out: Array,
) -> None:
    """out[k - 1, cell] = (S^k)[cell, cell], for LANES cells of group owners[t] from firsts[t] on.

    `room` is two panels, each as long as the largest group.
    """
    indptr, targets, weights = graph
    for t in range(owners.size):
        base, size = starts[owners[t]], starts[owners[t] + 1] - starts[owners[t]]
        first, x, y = firsts[t], room[0], room[1]
        last = min(first + LANES, size)
        for row in range(size):
            for lane in range(LANES):
                x[row, lane] = row == first + lane
        for step in range(len(out)):
            is_final = step == len(out) - 1
            for row in range(first if is_final else 0, last if is_final else size):
                start, stop = cells_of(indptr, base + row)
                store(y, LANES * row, row_times(targets, weights, start, stop, x))
            for row in range(first, last):
                out[step, base + row] = y[row, row - first]
            x, y = y, x
