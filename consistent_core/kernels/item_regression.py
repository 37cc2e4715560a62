"""The ridge regression of each item on its neighbours, from their block of G = X' diag(w) X."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.kernels.lanes import LANES, prefetch
from consistent_core.kernels.offsets import cells_of
from consistent_core.kernels.row_solve import factor_lanes, substitute_lanes
from consistent_core.runtime.arrays import Array

_U = np.uint64
_AHEAD = _U(6)


@kernel
def fill_blocks(
    first: int, needs: tuple, raters: tuple, neighbours: Array, sums: Array, blocks: Array
) -> None:
    """Work out G[i, i:] for items from `first` on, and copy it to the blocks that hold item i.

    `needs` is (indptr, uses): for each item, rows (start, stop, place), which ask for its entries
    with neighbours[start:stop] at blocks[place:]. `raters` is (indptr, tails, weights, indices):
    for each rater of an item, the range of `indices` with their items from that one on.
    """
    starts, uses = needs
    indptr, tails, weights, indices = raters
    for k in range(starts.size - 1):
        if starts[k] == starts[k + 1]:
            continue
        item, steps = first + k, 0
        for p in range(*cells_of(indptr, item)):
            weight = weights[p]
            for q in range(_U(tails[p, 0]), _U(tails[p, 1])):
                sums[indices[q]] += weight
            steps += tails[p, 1] - tails[p, 0]
        for use in range(*cells_of(starts, k)):
            place, ahead = _U(uses[use, 2]), min(use + _AHEAD, _U(len(uses) - 1))
            for line in range(0, uses[ahead, 1] - uses[ahead, 0] + LANES, LANES):
                prefetch(neighbours, uses[ahead, 0] + line)
                prefetch(blocks, uses[ahead, 2] + line)
            for q in range(_U(uses[use, 0]), _U(uses[use, 1])):
                blocks[place] = sums[neighbours[q]]
                place += _U(1)
        if 16 * steps > sums.size - item:
            for column in range(_U(item), _U(sums.size)):
                sums[column] = 0
        else:
            for p in range(*cells_of(indptr, item)):
                for q in range(_U(tails[p, 0]), _U(tails[p, 1])):
                    sums[indices[q]] = 0


@kernel
def solve_blocks(
    indptr: Array, places: Array, blocks: Array, sides: Array, work: tuple, out: Array
) -> None:
    """Solve up to LANES systems, once for each column of penalties, into those columns of `out`.

    System k has the unknowns indptr[k] to indptr[k + 1], and its upper triangle by rows at
    blocks[places[k]:]. An unknown's row of `sides` is its right-hand side and then its penalties.
    `work` is (grams, lower, prior, scales, rhs) as `factor_lanes` takes them, for the largest.
    """
    grams, lower, prior, scales, rhs = work
    size = len(prior)
    for lane in range(LANES):
        count = indptr[lane + 1] - indptr[lane] if lane < indptr.size - 1 else 0
        place = _U(places[lane]) if count else _U(0)
        for j in range(count):
            for i in range(j, count):
                grams[_U(i), _U(j), lane] = blocks[place]
                place += _U(1)
            grams[size, j, lane] = sides[indptr[lane] + j, 0]
        for j in range(size):
            for i in range(max(j, count), size + (j >= count)):
                grams[_U(i), _U(j), lane] = 0
    for solution in range(sides.shape[1] - 1):
        for lane in range(indptr.size - 1):
            for j in range(indptr[lane + 1] - indptr[lane]):
                side = sides[indptr[lane] + j]
                grams[j, j, lane] += side[1 + solution] - (side[solution] if solution else 0)
        factor_lanes(grams, prior, scales, rhs, lower)
        substitute_lanes(lower, lower[size, :size])
        for lane in range(indptr.size - 1):
            for j in range(indptr[lane + 1] - indptr[lane]):
                out[indptr[lane] + j, solution] = lower[size, j, lane]
