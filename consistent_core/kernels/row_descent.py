"""Each row's ridge regression, improved by a few steps of conjugate gradients.

Tables are as in `row_solve`. A step reads the other side's line for each of the row's ratings,
and forms no Gram matrix, so it costs ratings * rank.
"""

import numpy as np

from consistent_core.kernels.jit import inlined, reordering_kernel
from consistent_core.kernels.lanes import (
    LANES,
    TINY,
    lanes_sum,
    load,
    multiply_add,
    prefetch,
    store,
    zero_lanes,
)
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

_U, _F = np.uint64, np.float32
_SOLVED = 2.0**-40  # of the first squared residual: what is left is rounding
_AHEAD = _U(8)


@inlined
def _four_lines(indices: Array, p: np.uint64, last: np.uint64, width: int) -> tuple:
    """Where the lines of four cells start. The cell `last` stands in for any later ones."""
    return (
        indices[min(p, last)] * width,
        indices[min(p + _U(1), last)] * width,
        indices[min(p + _U(2), last)] * width,
        indices[min(p + _U(3), last)] * width,
    )


@inlined
def _add_errors(
    indices: Array, values: Array, cells: tuple, table: Array, x: Array, terms: tuple, out: Array
) -> np.float32:
    """Add error * line to `out` for each cell, and return the sum of the errors.

    An error is share * value - level - line . x, where `terms` is (share, level).
    """
    width, last = table.shape[1], cells[1] - _U(1)
    (share, level), errors = terms, _F(0)
    for p in range(cells[0], cells[1], _U(4)):
        i, j, k, m = _four_lines(indices, p, last, width)
        a = b = c = d = zero_lanes(x)
        at = 0
        while at < width:
            part = load(x, at)
            a = multiply_add(part, load(table, i + at), a)
            b = multiply_add(part, load(table, j + at), b)
            c = multiply_add(part, load(table, k + at), c)
            d = multiply_add(part, load(table, m + at), d)
            at += LANES
        e = share * values[p] - level - lanes_sum(a)
        f = share * values[p + _U(1)] - level - lanes_sum(b) if p + _U(1) <= last else _F(0)
        g = share * values[p + _U(2)] - level - lanes_sum(c) if p + _U(2) <= last else _F(0)
        h = share * values[p + _U(3)] - level - lanes_sum(d) if p + _U(3) <= last else _F(0)
        errors += e + f + g + h
        coming = _four_lines(indices, p + _AHEAD, _U(indices.size - 1), width)
        at = 0
        while at < width:
            prefetch(table, coming[0] + at)
            prefetch(table, coming[1] + at)
            prefetch(table, coming[2] + at)
            prefetch(table, coming[3] + at)
            total = multiply_add(e, load(table, i + at), load(out, at))
            total = multiply_add(f, load(table, j + at), total)
            total = multiply_add(g, load(table, k + at), total)
            store(out, at, multiply_add(h, load(table, m + at), total))
            at += LANES
    return errors


@reordering_kernel
def descend_rows(
    cells: tuple,
    other: Array,
    squares: Array,
    penalties: tuple,
    steps: int,
    table: Array,
    work: Array,
) -> None:
    """Take `steps` steps from each row of `table`, in place. `work` has five rows of zeros.

    `squares` has the mean square of each unknown's regressor, for the preconditioner.
    `penalties` is each row's for its factors, and the one for all offsets.
    """
    indptr, indices, values = cells
    rank, width = squares.size - 1, other.shape[1]
    direction, change, residual, penalty, inverse = work[0], work[1], work[2], work[3], work[4]
    for row in range(len(table)):
        own = cells_of(indptr, row)
        count = _F(own[1] - own[0])
        if count == 0:
            for i in range(width):
                table[row, i] = 0
            continue
        for i in range(rank + 1):
            penalty[i] = penalties[0][row] if i < rank else penalties[1]
            inverse[i] = _F(1) / (count * squares[i] + penalty[i] + _F(TINY))
            direction[i] = table[row, i]
        length = floor = _F(0)
        for step in range(steps + 1):  # the first pass finds the residual
            for i in range(width):
                change[i] = -penalty[i] * direction[i]
            # Where a line has its offset, which counts only beside the rating, the regressor is 1.
            share, level = _F(step == 0), direction[rank]
            direction[rank] = share
            errors = _add_errors(indices, values, own, other, direction, (share, level), change)
            direction[rank], change[rank] = level, errors - penalty[rank] * level
            if step == 0:
                for i in range(width):
                    residual[i] = change[i]
            else:
                curvature = _F(0)
                for i in range(width):
                    curvature -= direction[i] * change[i]
                if not curvature > 0:
                    break
                stride = length / curvature
                for i in range(width):
                    moved = table[row, i] + stride * direction[i]
                    table[row, i] = moved if abs(moved) > _F(TINY) else _F(0)
                    residual[i] += stride * change[i]
            before, length = length, _F(0)
            for i in range(width):
                length += inverse[i] * residual[i] * residual[i]
            if length <= floor:
                break
            floor = max(floor, _F(_SOLVED) * length)
            kept = length / before if step else _F(0)
            for i in range(width):
                direction[i] = inverse[i] * residual[i] + kept * direction[i]
