"""Passes of the fit values[u, i] ~ row[u] + col[i] in which the leaves are eliminated.

A leaf is a column with one cell. With its best offset, that cell acts as one whose `col` is 0 and
whose weight is `leaf_weight` = shrinkage / (1 + shrinkage). The other columns are the core.
`places` has their positions in it, and its `size` for a leaf. Rows are shrunk by `row_shrinkage`.
"""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.kernels.lanes import prefetch
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

LONGEST_GROUPED = 32
_AHEAD = np.uint64(32)


@inlined
def _ground(length: int, core: int, leaf_weight: float, row_shrinkage: float) -> float:
    """The weight that ties a row with `core` of its `length` cells in the core to fixed values."""
    return row_shrinkage + leaf_weight * (length - core)


@kernel
def core_sums(
    indptr: Array,
    indices: Array,
    values: Array,
    places: Array,
    leaf_weight: float,
    row_shrinkage: float,
    size: int,
) -> Array:
    """Two rows, for a core of `size` columns, each with one more entry.

    The first has the column sums of the values less their row's best offset, and the objective.
    The second has each column's edge to the ground through the rows that `core_rows` empties,
    and the sum of squares without weights.
    """
    out, core_squares, leaf_squares, penalty = np.zeros((2, size + 1)), 0.0, 0.0, 0.0
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        if start == stop:
            continue
        first = values[start] if row_shrinkage == 0 else 0.0
        total, core = 0.0, 0
        for p in range(start, stop):
            prefetch(places, indices[min(p + _AHEAD, np.uint64(indices.size - 1))])
            inside = np.float64(places[indices[p]] < size)
            total += (inside + (1 - inside) * leaf_weight) * (values[p] - first)
            core += int(inside)
        ground = _ground(np.int64(stop - start), core, leaf_weight, row_shrinkage)
        mean = total / (core + ground) if core + ground > 0 else 0.0
        penalty += row_shrinkage * mean * mean
        for p in range(start, stop):
            place, centred = places[indices[p]], (values[p] - first) - mean
            inside = np.float64(place < size)
            out[0, place] += centred
            core_squares += inside * centred * centred
            leaf_squares += (1 - inside) * centred * centred
        if ground > 0 and core == 1:
            for p in range(start, stop):
                out[1, places[indices[p]]] += ground / (1 + ground)
    out[0, size] = core_squares + leaf_weight * leaf_squares + penalty
    out[1, size] = core_squares + leaf_squares
    return out


@kernel
def leaf_residuals(
    indptr: Array,
    indices: Array,
    values: Array,
    are_leaves: Array,
    leaf_weight: float,
    row_shrinkage: float,
    col: Array,
) -> Array:
    """Each leaf's value less its row's best offset, for a `col` that is 0 at the leaves."""
    out, row, done = np.zeros(col.size), 0, np.uint64(0)
    for cell in range(np.uint64(indices.size)):
        if cell < done or not are_leaves[indices[cell]]:
            continue
        while indptr[row + 1] <= np.int64(cell):
            row += 1
        start, done = cells_of(indptr, row)
        first = values[start] if row_shrinkage == 0 else 0.0
        total, weights = 0.0, row_shrinkage
        for p in range(start, done):
            weight = leaf_weight if are_leaves[indices[p]] else 1.0
            total += weight * ((values[p] - first) - col[indices[p]])
            weights += weight
        mean = total / weights if weights > 0 else 0.0
        for p in range(cell, done):
            out[indices[p]] += are_leaves[indices[p]] * ((values[p] - first) - mean)
    return out


@kernel
def core_rows(
    indptr: Array,
    indices: Array,
    values: Array,
    places: Array,
    leaf_weight: float,
    row_shrinkage: float,
    size: int,
) -> tuple[Array, Array, Array]:
    """The core's pattern. Under shrinkage, a row's first value is its edge to the ground.

    Rows left with one cell are emptied. Short rows of one length go together, so that a pass has
    loop exits that can be predicted.
    """
    height = indptr.size - 1
    placed, lengths = np.empty(indices.size, np.uint32), np.empty(height, np.int64)
    rows, cells = np.zeros(LONGEST_GROUPED + 2, np.int64), np.zeros(LONGEST_GROUPED + 2, np.int64)
    for row in range(height):
        start, stop = cells_of(indptr, row)
        end = start
        for p in range(start, stop):
            placed[end] = places[indices[p]]
            end += np.uint64(placed[end] < size)
        lengths[row] = end - start
        length = lengths[row]
        rows[min(length, LONGEST_GROUPED) + 1] += 1
        cells[min(length, LONGEST_GROUPED) + 1] += length if length > 1 else 0
    for group in range(1, rows.size):
        rows[group] += rows[group - 1]
        cells[group] += cells[group - 1]
    new_indptr, new_indices = np.zeros(height + 1, np.int64), np.empty(cells[-1], np.uint32)
    grounds = np.zeros(cells[-1] if leaf_weight + row_shrinkage > 0 else 0)
    for row in range(height):
        length = lengths[row]
        if length > 1:
            group = min(length, LONGEST_GROUPED)
            for k in range(length):
                new_indices[np.uint64(cells[group] + k)] = placed[np.uint64(indptr[row] + k)]
            if grounds.size:
                whole = indptr[row + 1] - indptr[row]
                grounds[cells[group]] = _ground(whole, length, leaf_weight, row_shrinkage)
            cells[group] += length
            rows[group] += 1
            new_indptr[rows[group]] = cells[group]
    return new_indptr, new_indices, grounds
