"""The regression of each row's ratings on the other side's factors, solved or sampled.

A table has a row (factors, offset, padding) for each user or item. Row u's unknowns t minimise

    weights[u] * sum of roots[j]^2 * (value - offset[j] - t . (factors[j], 1))^2
        + t' prior t - 2 t . prior_rhs[u]

where the factors' block of `prior`, but not the offset's row and column, is times strengths[u].
Gram matrices are summed one row at a time, in register tiles. LANES rows are then factored at
once, each in its own lane, so no row's result depends on its neighbours.
"""

import numpy as np

from consistent_core.kernels.hashing import scramble
from consistent_core.kernels.jit import kernel
from consistent_core.kernels.lanes import (
    LANES,
    TILE,
    TINY,
    add_outer,
    inverse_root,
    load,
    load_tile,
    multiply,
    multiply_add,
    multiply_subtract,
    prefetch,
    store,
    store_tile,
    transpose,
    zero_lanes,
)
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

RATING_STEP = 2.0**-14

_LOST = 2.0**-20  # a pivot below this share of its diagonal entry is only rounding
_FARTHEST = 2.0**40  # its square stays within float32
_U = np.uint64
_AHEAD = _U(128)


@kernel
def snap_to_grid(
    indptr: Array, indices: Array, values: Array, centres: Array, scale: float, out: Array
) -> None:
    """(values - their row's centre) * scale, to the nearest multiple of RATING_STEP.

    Ratings that differ by rounding errors then nearly always give the very same numbers.
    """
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        for p in range(start, stop):
            value = min(max((values[p] - centres[row]) * scale, -_FARTHEST), _FARTHEST)
            out[p] = np.rint(value / RATING_STEP) * RATING_STEP


@kernel
def _sum_grams(
    indptr: Array,
    indices: Array,
    values: Array,
    table: Array,
    roots: Array,
    lines: Array,
    gram: Array,
    grams: Array,
) -> None:
    """grams[:, :, k] = the lower triangle of row k's Gram matrix. Its last row is the ratings'.

    A cell's line is roots[j] * (factors[j], 1, value - offset[j]). `gram` has a flat matrix for
    each lane, and then one of zeros.
    """
    width, size, last = table.shape[1], len(grams) - 1, _U(indices.size - 1)
    room = _U(lines.size // width - 1)  # a tile may read past the last line
    for lane in range(indptr.size - 1):
        start, stop = cells_of(indptr, lane)
        so_far = LANES
        while True:
            end, at = min(start + room, stop), 0
            for p in range(start, end):
                j = indices[p]
                root = roots[j]
                for panel in range(0, width, LANES):
                    store(lines, at + panel, multiply(root, load(table, j * width + panel)))
                lines[_U(at + size - 1)] = root
                lines[_U(at + size)] = root * (values[p] - table[j, _U(size - 1)])
                at += width
            for panel in range(0, size + 1, LANES):
                for top in range(panel, size + 1, TILE):
                    corner, at = top * width + panel, 0
                    tile = load_tile(gram, so_far * gram.shape[1] + corner, width)
                    for p in range(start + _AHEAD, end + _AHEAD):
                        j = indices[min(_U(p), last)]  # later cells' lines arrive meanwhile
                        prefetch(table, j * width + panel)
                        prefetch(roots, j)
                        tile = add_outer(lines, at + top, load(lines, at + panel), tile)
                        at += width
                    store_tile(gram, lane * gram.shape[1] + corner, width, tile)
            start, so_far = end, lane
            if start == stop:
                break
    for i in range(size + 1):
        for j in range(0, i + 1, 4):
            transpose(gram, i * width + j, gram.shape[1], grams, (i * grams.shape[1] + j) * LANES)


@kernel
def factor_lanes(grams: Array, prior: Array, scales: Array, prior_rhs: Array, lower: Array) -> None:
    """The Cholesky factor of each lane's system, with its diagonal inverted.

    The right-hand side rides along as one more row, which solves the first triangle.
    """
    size, stride = len(prior), LANES * grams.shape[1]
    weight = load(scales, 0)
    for j in range(size):
        for i in range(j, size + 1):
            at, strength = i * stride + j * LANES, load(scales, LANES * (1 + (i == size - 1)))
            own = (
                multiply(prior[_U(j), _U(i)], strength) if i < size else load(prior_rhs, j * LANES)
            )
            store(lower, at, multiply_add(weight, load(grams, at), own))
        pivot = j * stride + j * LANES
        floor, inverse = multiply(_LOST, load(lower, pivot)), zero_lanes(lower)
        for i in range(j, size + 1, 4):
            top = i * stride
            at = top + j * LANES
            a, b = load(lower, at), load(lower, at + stride)
            c, d = load(lower, at + 2 * stride), load(lower, at + 3 * stride)
            for m in range(0, j * LANES, LANES):
                x = load(lower, j * stride + m)
                a = multiply_subtract(x, load(lower, top + m), a)
                b = multiply_subtract(x, load(lower, top + m + stride), b)
                c = multiply_subtract(x, load(lower, top + m + 2 * stride), c)
                d = multiply_subtract(x, load(lower, top + m + 3 * stride), d)
            if i == j:
                inverse = inverse_root(a, floor)
            store(lower, at, multiply(inverse, a))
            store(lower, at + stride, multiply(inverse, b))
            store(lower, at + 2 * stride, multiply(inverse, c))
            store(lower, at + 3 * stride, multiply(inverse, d))
        store(lower, pivot, inverse)


@kernel
def substitute_lanes(lower: Array, x: Array) -> None:
    """x = lower'^-1 x in each lane."""
    stride = LANES * lower.shape[1]
    for i in range(len(x) - 1, -1, -1):
        solved = multiply(load(lower, i * stride + i * LANES), load(x, i * LANES))
        store(x, i * LANES, solved)
        for m in range(0, i * LANES, LANES):
            store(x, m, multiply_subtract(solved, load(lower, i * stride + m), load(x, m)))


@kernel
def _squared_errors(grams: Array, x: Array, out: Array) -> None:
    """(x, -1)' gram (x, -1) in each lane, with no second pass over the ratings."""
    size, stride = len(x), LANES * grams.shape[1]
    total = load(grams, size * (stride + LANES))
    for i in range(size):
        half = multiply(-1, load(grams, size * stride + i * LANES))
        for m in range(0, i * LANES, LANES):
            half = multiply_add(load(x, m), load(grams, i * stride + m), half)
        own = load(x, i * LANES)
        diagonal = multiply(own, load(grams, i * (stride + LANES)))
        total = multiply_add(own, multiply_add(2, half, diagonal), total)
    store(out, 0, total)


@kernel
def solve_rows(
    cells: tuple, other: tuple, prior: Array, own: tuple, sampling: tuple, work: tuple
) -> None:
    """Write each row's solution to `means`, and the squared error of its table row to `errors`.

    The table gets mean + carry * (its old row - mean) + noise, where the noise has the row's
    posterior covariance times the variance of `deviates`. Those are looked up by a hash of
    `stream` plus the unknown's position. With no deviates the table gets the mean.
    """
    indptr, indices, values = cells
    weights, strengths, prior_rhs, table, means, errors = own
    deviates, stream, carry = sampling
    lines, gram, grams, lower, vectors, scales = work
    size, mask = len(prior), _U(deviates.size - 1)
    mean, draw = lower[size, :size], vectors
    for first in range(0, weights.size, LANES):
        count = min(LANES, weights.size - first)
        batch = indptr[first : first + count + 1]
        _sum_grams(batch, indices, values, other[0], other[1], lines, gram, grams)
        for lane in range(count):
            row = _U(first + lane)
            scales[0, lane], scales[1, lane], scales[2, lane] = weights[row], strengths[row], 1
            for i in range(size):
                vectors[i, lane] = prior_rhs[row, i]
        factor_lanes(grams, prior, scales, vectors, lower)
        substitute_lanes(lower, mean)
        if deviates.size:
            for i in range(size):
                for lane in range(LANES):
                    draw[i, lane] = deviates[scramble(stream + (first + lane) * size + i) & mask]
            substitute_lanes(lower, draw)
        for lane in range(count):
            row = _U(first + lane)
            for i in range(size):
                value = mean[i, lane] if abs(mean[i, lane]) > TINY else np.float32(0)
                means[row, i] = value
                if deviates.size:
                    value += carry * (table[row, i] - value) + draw[i, lane]
                table[row, i] = draw[i, lane] = value
        _squared_errors(grams, draw, scales)
        for lane in range(count):
            errors[first + lane] = max(scales[0, lane], 0)
