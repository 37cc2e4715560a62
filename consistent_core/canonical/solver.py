"""Least squares for values[u, i] ~ row[u] + col[i], the one solver behind every form."""

import math
from typing import NamedTuple

import numpy as np

from consistent_core.canonical.conjugate_gradients import (
    ROUNDING,
    NormalEquations,
    conjugate_gradients,
    rounding_of,
)
from consistent_core.canonical.laplacian import Laplacian, renumbered
from consistent_core.canonical.links import item_components
from consistent_core.canonical.preconditioner import preconditioners
from consistent_core.data.assembly import transpose
from consistent_core.data.blocks import Blocks, LocalBlocks
from consistent_core.kernels import leaves, offsets
from consistent_core.runtime.arrays import Array

_SHORT = 12  # below this mean length, a pass is mostly mispredicted loop exits
_FEW_LEAVES = 0.005  # a share of the ratings that does not repay a copy of the pattern
_LOPSIDED = 2  # from this ratio of items to users, shorter vectors may repay a transposed copy
_WEAK_SHRINKAGE = 0.1  # too weak for the iteration to feel where it centres each component


class _Solution(NamedTuple):
    col: Array
    size: float  # the root mean square of what the fit leaves
    scale: float  # the same before the fit, with each row centred


def solve_offsets(blocks: Blocks, shrinkage: float, tol: float) -> tuple[Array, Array, Blocks]:
    """Minimise |values - row - col|^2 + shrinkage * |col|^2; return row, col and the residuals.

    Without shrinkage, the rating-weighted mean of col is 0 in each component.
    """
    height, counts = blocks.shape[0], blocks.column_counts
    singles, shared = np.count_nonzero(counts == 1), np.count_nonzero(counts > 1)
    lopsided = shared > _LOPSIDED * height and blocks.nnz < _SHORT * shared
    plain = blocks.nnz >= _SHORT * height and singles <= _FEW_LEAVES * blocks.nnz and not lopsided
    if plain:
        col, size, scale = _solve_plain(blocks, shrinkage, tol)
    elif lopsided and isinstance(blocks, LocalBlocks):
        col, size, scale = _solve_transposed(blocks, shrinkage, tol)
    else:
        col, size, scale = _solve_peeled(blocks, shrinkage, 0.0, tol)
    # With the counts as its weights, the iteration itself keeps their weighted mean at 0.
    if shrinkage < _WEAK_SHRINKAGE and (shrinkage or not plain):
        _centre(col, item_components(blocks), np.minimum(counts, 1) if shrinkage else counts)
    row, residuals = remove_offsets(blocks, col)
    if size <= 1e-6 * scale:  # so small that `size` itself may be rounding
        noise = 100 * ROUNDING * scale + rounding_of(col) + 4 * np.spacing(np.abs(row).max())
        if residuals.reduce(_largest, combine=max) <= noise:
            residuals = residuals.map(_zeros)
    return row, col, residuals


def remove_offsets(blocks: Blocks, col: Array) -> tuple[Array, Blocks]:
    """The best `row` for a given `col`, and the residuals."""
    residuals, rows = blocks.transform(offsets.remove_offsets, col)
    return np.concatenate(rows), residuals


def _solve_plain(blocks: Blocks, shrinkage: float, tol: float) -> _Solution:
    width = blocks.shape[1]
    sums = blocks.reduce(offsets.centred_column_sums, width)
    matrix = Laplacian(blocks, np.full(width, float(shrinkage)) if shrinkage else None)
    return _solve(matrix, sums, sums[-1], blocks.nnz, tol)


def _solve_peeled(blocks: Blocks, shrinkage: float, row_shrinkage: float, tol: float) -> _Solution:
    """Solve without the columns and rows that have one cell, and then put those columns back.

    A user with many items of their own is tied to the rest by a small share of their ratings,
    which would slow the iteration down.
    """
    counts = blocks.column_counts
    # Popular columns go together, to share cache lines.
    order = np.argsort(~np.minimum(counts, 255).astype(np.uint8), kind="stable")
    core = order[: np.count_nonzero(counts > 1)]
    places = np.full(counts.size, core.size, np.uint32)
    places[core] = np.arange(core.size)
    are_leaves = counts == 1
    weights = shrinkage / (1 + shrinkage) if are_leaves.any() else 0.0, float(row_shrinkage)
    sums, grounds = blocks.reduce(leaves.core_sums, places, *weights, core.size)
    pattern = renumbered(blocks, core.size, leaves.core_rows, places, *weights, core.size)
    grounded = shrinkage or row_shrinkage
    matrix = Laplacian(pattern, grounds[:-1] + shrinkage if grounded else None, any(weights))
    solution = _solve(matrix, sums, grounds[-1], blocks.nnz, tol)
    col = np.zeros(counts.size)
    col[core] = solution.col
    if are_leaves.any():
        col += blocks.reduce(leaves.leaf_residuals, are_leaves, *weights, col) / (1 + shrinkage)
    return solution._replace(col=col)


def _solve_transposed(blocks: LocalBlocks, shrinkage: float, tol: float) -> _Solution:
    """Solve for `row`, whose vectors are the shorter ones, and find `col` from it."""
    # Centred first, since a large shift of one user would cost all their items accuracy.
    by_item = transpose(remove_offsets(blocks, np.zeros(blocks.shape[1]))[1].local)
    row, size, _ = _solve_peeled(by_item, 0.0, shrinkage, tol)
    counts, values = by_item.row_counts, by_item.values
    col = remove_offsets(by_item, row)[0] * counts / np.maximum(counts + shrinkage, 1)
    return _Solution(col, size, math.sqrt(np.einsum("i,i", values, values) / values.size))


def _solve(matrix: Laplacian, sums: Array, squares: float, count: int, tol: float) -> _Solution:
    """`sums` is the right-hand side and then the objective at 0; `squares` is of `count` values."""
    count = max(count, 1)
    scale = math.sqrt(squares / count)
    system = NormalEquations(matrix.times, sums[:-1], matrix.weights, sums[-1], count, scale)
    return _Solution(*conjugate_gradients(system, tol, preconditioners(matrix)), scale)


def _centre(col: Array, components: Array, weights: Array) -> None:
    totals = np.bincount(components, weights)
    col -= (np.bincount(components, weights * col) / np.maximum(totals, 1))[components]


def _largest(indptr: Array, indices: Array, values: Array) -> float:
    return max(values.max(initial=0.0), -values.min(initial=0.0))


def _zeros(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    out[:] = 0
