"""One side of a factor model, refitted row by row while the other side is held fixed."""

import math
import threading
from dataclasses import dataclass, field

import numpy as np

from consistent_core.data.blocks import ByRow, LocalBlocks, balanced_slices
from consistent_core.kernels.lanes import LANES, TILE
from consistent_core.kernels.row_descent import descend_rows
from consistent_core.kernels.row_solve import snap_to_grid, solve_rows
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import run_tasks, thread_count

MOST_EXACT = 30  # the rank at which `ridge` takes about as long as `descend`

_GATHERED_FLOATS = 4096  # half of a first-level cache
_SMALLEST_PART = 3 << 22  # multiplications: a few times the cost of waking a thread
_MOST_PARTS = 256
_LARGEST_KEPT = 200  # unknowns; a larger work space is made anew, at little cost beside its use
_kept = threading.local()


@dataclass(frozen=True)
class SamplingNoise:
    """What turns a solve into a draw; see `solve_rows`. The default adds no noise."""

    deviates: Array = field(default_factory=lambda: np.empty(0, np.float32))
    stream: int = 0
    carry: float = 0.0


class Side:
    """The users or the items: their float32 ratings, and a row (factors, offset) for each.

    `parts` depend on the data alone, so sums over them do not depend on the thread count.
    """

    def __init__(self, cells: LocalBlocks, rank: int) -> None:
        count = cells.shape[0]
        self.cells, self.rank = cells, rank
        self.table = blank_table(count, rank)
        self.means = np.zeros((count, rank + 1), np.float32)
        self.weights, self.strengths, self.errors = np.ones((3, count), np.float32)
        self.parts = _parts(cells.indptr, rank)

    def solve(
        self,
        rows: slice,
        other: tuple[Array, Array],
        prior: Array,
        prior_rhs: Array | None = None,
        sampling: SamplingNoise | None = None,
    ) -> None:
        """Refit `rows` against the other side's table and the square roots of its weights."""
        sampling = sampling or SamplingNoise()
        if prior_rhs is None:
            prior_rhs = np.zeros_like(self.means[rows])
        results = self.table[rows], self.means[rows], self.errors[rows]
        solve_rows(
            self._cells_of(rows),
            other,
            prior,
            (self.weights[rows], self.strengths[rows], prior_rhs, *results),
            (
                sampling.deviates,
                sampling.stream + rows.start * len(prior),
                np.float32(sampling.carry),
            ),
            _work_space(self.rank + 1, self.table.shape[1]),
        )

    def ridge(self, table: Array, penalties: Array | float, offset_penalty: float) -> None:
        """Refit every row by least squares against the other side's `table`.

        The squares of a row's factors cost its entry of `penalties`.
        """
        self.strengths[:] = penalties
        prior = np.eye(self.rank + 1, dtype=np.float32)
        prior[-1, -1] = offset_penalty
        other = table, np.ones(len(table), np.float32)
        run_tasks(lambda rows: self.solve(rows, other, prior), self.parts)

    def descend(self, table: Array, penalties: Array, offset_penalty: float, steps: int) -> None:
        """Move every row toward the result of `ridge`, by `steps` of conjugate gradients."""
        self.strengths[:] = penalties
        rank, cells = self.rank, self.cells
        shares = (cells.column_counts / cells.nnz).astype(np.float32)
        squares = np.einsum("i,ij,ij->j", shares, table, table)[: rank + 1]
        squares[rank] = 1

        def improve(rows: slice) -> None:
            own = self.strengths[rows], np.float32(offset_penalty)
            work = aligned_zeros((5, table.shape[1]), np.float32)
            descend_rows(self._cells_of(rows), table, squares, own, steps, self.table[rows], work)
            self.means[rows] = self.table[rows, : rank + 1]

        run_tasks(improve, _parts(cells.indptr, MOST_EXACT))

    def solution(self) -> tuple[Array, Array]:
        """Copies of the latest factors, and of the offsets in float64."""
        return self.means[:, :-1].copy(), self.means[:, -1].astype(np.float64)

    def _cells_of(self, rows: slice) -> tuple[Array, Array, Array]:
        return self.cells.indptr[rows.start : rows.stop + 1], self.cells.indices, self.cells.values


def standardised(cells: LocalBlocks, centres: Array, unit: float) -> LocalBlocks:
    """(values - their row's centre) / unit as a `Side` takes them; all 0 if the unit is."""
    scale = 1 / unit if unit else 0.0
    centres = np.ascontiguousarray(centres)
    return cells.map(snap_to_grid, ByRow(centres), scale, dtype=np.float32).local


def blank_table(count: int, rank: int) -> Array:
    """Zeros, with room in each row for the factors, the offset and a rating."""
    return aligned_zeros((count, LANES * math.ceil((rank + 2) / LANES)), np.float32)


def packed_table(factors: Array, offsets: Array) -> Array:
    """The table of a fitted side."""
    count, rank = factors.shape
    table = blank_table(count, rank)
    table[:, :rank], table[:, rank] = factors, offsets
    return table


def require_room(shape: tuple[int, int], rank: int, copies: int) -> None:
    """Refuse a rank for which the work space and `copies` of both tables would not fit."""
    size = int(rank) + LANES
    work = 150 * (thread_count() + copies) * size**2
    require_memory(4 * copies * sum(shape) * size + work, f"factors of rank {rank:,}")


def _parts(indptr: Array, rank: int) -> list[slice]:
    """Ranges of rows that take about as long as each other; a power of two of them."""
    row_cost = LANES + rank // 2  # in ratings
    load = indptr + row_cost * np.arange(indptr.size)
    most = int(load[-1]) * (rank + LANES) ** 2 // (2 * _SMALLEST_PART)
    # Larger jobs get both more parts and longer ones.
    parts = balanced_slices(load, min(1 << (2 * most.bit_length() // 3), _MOST_PARTS))
    return [rows for rows in parts if rows.stop > rows.start]


def _work_space(size: int, width: int) -> tuple[Array, ...]:
    """This thread's scratch arrays for `solve_rows`."""
    if getattr(_kept, "size", None) == size:
        return _kept.work
    stride = (size + 4) | 1  # odd strides spread a column over the cache's sets
    shapes = [
        (max(_GATHERED_FLOATS, 64 * width) + width,),
        (LANES + 1, (size + TILE) * width | LANES),
        (size + 1, stride, LANES),
        (size + 4, stride, LANES),
        (size, LANES),
        (3, LANES),
    ]
    work = tuple(aligned_zeros(shape, np.float32) for shape in shapes)
    if size <= _LARGEST_KEPT:
        _kept.size, _kept.work = size, work
    return work
