"""Least squares for values[u, i] ~ row[u] + col[i], the one solver behind every form."""

import math

import numpy as np

from consistent_core.canonical.conjugate_gradients import (
    ROUNDING,
    NormalEquations,
    conjugate_gradients,
    rounding_of,
)
from consistent_core.canonical.links import item_components
from consistent_core.canonical.preconditioner import approximate_inverse
from consistent_core.data.blocks import Blocks
from consistent_core.kernels import offsets
from consistent_core.runtime.arrays import Array

_SHORT_ROWS = 12  # below this mean length, a pass is mostly mispredicted loop exits
_WEAK_SHRINKAGE = 0.1  # too weak for the iteration to feel where it centres each component


def solve_offsets(blocks: Blocks, shrinkage: float, tol: float) -> tuple[Array, Array, Blocks]:
    """Minimise |values - row - col|^2 + shrinkage * |col|^2; return row, col and the residuals.

    With `row` eliminated, col solves S col = b, where S = diag(item counts + shrinkage) -
    P' diag(1 / user counts) P for the pattern P. A step is one pass over the pattern. Without
    shrinkage, the rating-weighted mean of col is 0 in each component.
    """
    height, width = blocks.shape
    sums = blocks.reduce(offsets.centred_column_sums, width)
    has_short_rows = blocks.nnz < _SHORT_ROWS * height
    pattern = blocks.restructure(offsets.group_rows_by_length) if has_short_rows else blocks
    diagonal = pattern.column_counts + shrinkage

    def times(col: Array) -> Array:
        spread = pattern.reduce(offsets.spread_row_means, col)
        return np.subtract(diagonal * col, spread, out=spread)

    weights = np.maximum(diagonal, 1.0)
    system = NormalEquations(times, sums[:-1], weights, sums[-1], max(blocks.nnz, 1))
    col, size = conjugate_gradients(system, tol, lambda: approximate_inverse(pattern, shrinkage))
    if shrinkage < _WEAK_SHRINKAGE:
        counts = blocks.column_counts
        _centre(col, item_components(blocks), np.minimum(counts, 1) if shrinkage else counts)
    row, residuals = remove_offsets(blocks, col)
    centred_size = math.sqrt(system.squares / system.observations)
    if size <= 1e-6 * centred_size:  # so small that `size` itself may be rounding
        noise = 100 * ROUNDING * centred_size + rounding_of(col) + 4 * np.spacing(np.abs(row).max())
        if residuals.reduce(_largest, combine=max) <= noise:
            residuals = residuals.map(_zeros)
    return row, col, residuals


def remove_offsets(blocks: Blocks, col: Array) -> tuple[Array, Blocks]:
    """The best `row` for a given `col`, and the residuals."""
    residuals, rows = blocks.transform(offsets.remove_offsets, col)
    return np.concatenate(rows), residuals


def _centre(col: Array, components: Array, weights: Array) -> None:
    totals = np.bincount(components, weights)
    col -= (np.bincount(components, weights * col) / np.maximum(totals, 1))[components]


def _largest(indptr: Array, indices: Array, values: Array) -> float:
    return max(values.max(initial=0.0), -values.min(initial=0.0))


def _zeros(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    out[:] = 0
