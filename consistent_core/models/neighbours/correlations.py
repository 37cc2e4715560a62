"""Correlations between the rows of a sparse matrix, worked out as needed and never all held."""

import copy
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from consistent_core.data.assembly import sort_and_merge, transpose
from consistent_core.data.blocks import Block, LocalBlocks, balanced_slices, pointers
from consistent_core.kernels import correlations as kernels
from consistent_core.kernels.best_weights import WEIGHT_SCALE
from consistent_core.kernels.correlations import POSITION_BITS
from consistent_core.models.neighbours.dense import DenseTables, dense_steps, looked_at
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.effort import require_time
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import run_tasks, serial_blas, threads_for

Result = TypeVar("Result")

_STEPS_PER_TASK = 1 << 25
_STEPS_PER_KEY = 32  # sorting and unpacking; it also bounds the keys that a task holds
_STEPS_PER_GROUP = 100
_FASTER = "ask for fewer at a time, or use ItemKNN, ClusteredKNN or a factor model"
_BYTES_PER_LINK = 40  # a position and a weight, copied when stacked and when transposed


class Correlations:
    """Pearson correlations over whole rows of float64 values, with 0 in the missing cells.

    For rows that share n cells, the weight is correlation * n / (n + shrinkage), rounded to a
    multiple of 2^-24. It is 0 if n < least_shared, between a row and itself, and for a row that is
    constant or whose root mean square is within `noise`. Ties go to the lower position.

    A row costs one step for each cell in each of its columns, or less if the matrix is mostly
    full. `sign=-1` negates the weights, so that the furthest rows are the best. `columns` is the
    transpose, if the caller has it; a cell left out of it still counts in its row's length, but is
    shared with no other row.
    """

    def __init__(
        self,
        rows: LocalBlocks,
        least_shared: int = 1,
        shrinkage: float = 0.0,
        noise: float = 0.0,
        columns: LocalBlocks | None = None,
    ) -> None:
        self.candidates = self.queries = rows
        self.least_shared, self.shrinkage, self.noise = least_shared, shrinkage, noise
        self._pool: Array | None = None
        if columns is not None:
            self.columns = columns

    @cached_property
    def columns(self) -> LocalBlocks:
        """The candidates by column."""
        return transpose(self.candidates)

    def among(self, pool: Array) -> "Correlations":
        """The same rows against those in the sorted `pool` only, numbered by their place in it."""
        part = Correlations(
            self.candidates.take(pool), self.least_shared, self.shrinkage, self.noise
        )
        part.queries, part._pool = self.queries, pool
        # Set at once: in Python 3.11 all threads share the lock of a cached_property.
        part.columns = transpose(part.candidates)
        part._index = part._make_index()
        return part

    def masked(self, pool: Array) -> "Correlations":
        """Weights of 0 outside `pool`. Unlike `among`, it copies no rows and saves no steps."""
        *columns, means, gains, least_shared, shrinkage = self._index
        kept, part = np.zeros(gains.size), copy.copy(self)
        kept[pool] = gains[pool]
        part._index = *columns, means, kept, least_shared, shrinkage
        return part

    def for_new_rows(self, rows: LocalBlocks) -> "Correlations":
        """Other rows of the same width against the same candidates."""
        index, other = self._index, copy.copy(self)
        other.queries, other._pool, other._index = rows, np.empty(0, np.int64), index
        return other

    def ranked(
        self, rows: Array, use: Callable[[slice, LocalBlocks], Result], sign: int = 1
    ) -> list[Result]:
        """Call use(part, neighbours) on our threads, for slices that cover `rows` in order.

        Row q of `neighbours` has the positive weights of rows[part][q], from the largest down.
        """

        def unpack(part: slice, indptr: Array, keys: Array) -> Result:
            positions, weights = (
                (keys & POSITION_BITS).astype(np.uint32),
                (keys >> 32) / -WEIGHT_SCALE,
            )
            return use(part, LocalBlocks(indptr, positions, weights, self.candidates.shape[0]))

        return self._with_keys(rows, sign, unpack)

    def nearest(self, most: int) -> LocalBlocks:
        """Each row's `most` largest positive weights, sorted by position."""
        rows, size = np.arange(self.queries.shape[0]), self.candidates.shape[0]
        steps, asking, most = self._steps(rows), self._asking(rows, 1), min(int(most), size)
        lengths = np.minimum(steps, most)
        require_memory(_BYTES_PER_LINK * int(lengths.sum()), f"{most:,} neighbours for each row")

        def run(part: slice) -> Block:
            indptr, room = np.zeros(part.stop - part.start + 1, np.int64), lengths[part].sum()
            out = indptr, np.empty(room, np.uint32), np.empty(room)
            kernels.nearest_neighbours(*asking(part), most, self._room(), out)
            return indptr, out[1][: indptr[-1]], out[2][: indptr[-1]]

        return sort_and_merge(LocalBlocks.stack(run_parts(run, steps), size))[0]

    def pair_sums(
        self, rows: Array, targets: Array, groups: LocalBlocks, k: int, sign: int = 1
    ) -> Array:
        """Two rows, the sums of weight * value and of weight, for each (row, target).

        Row `target` of `groups` has candidates in order, each with a value. The sums run over the
        k of them with the largest positive weights.
        """
        order, distinct, runs = equal_runs(rows)
        targets = targets[order].astype(np.int64, copy=False)
        sums, k = np.empty((2, rows.size)), min(int(k), self.candidates.shape[0])
        steps, is_dense = self._pair_steps(distinct, groups.row_counts[targets], runs, groups, k)
        self._require_time(steps)
        if is_dense:
            tables, own = DenseTables(self._index, groups), self._own(distinct)

            def run_block(first: int) -> None:
                report("neighbours", first, distinct.size)
                part, wanted = slice(first, first + step), (runs[first:], targets, order)
                queries = self.queries.take(distinct[part])
                tables.sum_best(queries, self.noise, own[part], sign, wanted, k, sums)

            step = min(tables.queries_at_once, -(-distinct.size // threads_for(int(steps.sum()))))
            with serial_blas():
                run_tasks(run_block, range(0, distinct.size, step))
            return sums
        asking, members = self._asking(distinct, sign), groups.arrays

        def run(part: slice) -> None:
            wanted = runs[part.start :], targets, order
            kernels.sum_best_members(*asking(part), wanted, members, k, self._room(), sums)

        run_parts(run, steps)
        return sums

    def steps_for_members(self, groups: LocalBlocks, k: int) -> int:
        """The steps of `pair_sums` for every member of every group."""
        rows, by_row = np.arange(groups.shape[1]), transpose(groups)
        sizes = groups.row_counts[by_row.indices]
        return int(self._pair_steps(rows, sizes, by_row.indptr, groups, k)[0].sum())

    def _pair_steps(
        self, rows: Array, sizes: Array, runs: Array, groups: LocalBlocks, k: int
    ) -> tuple[Array, bool]:
        """Each row's steps for its run of groups of these sizes, and whether by dense tables."""

        def choosing(members: Array) -> Array:
            return np.diff(pointers(2 * members + _STEPS_PER_GROUP)[runs])

        sparse = self._steps(rows) + choosing(sizes)
        building, each = dense_steps(self.columns, groups.shape[0])
        if building + each * rows.size < sparse.sum():
            dense = int(each) + choosing(looked_at(groups, sizes, k))
            if building + dense.sum() < sparse.sum():
                return dense, True
        return sparse, False

    def _require_time(self, steps: Array) -> None:
        job = f"comparing {steps.size:,} users or items with {self.candidates.shape[0]:,} others"
        require_time(steps.sum(), job, _FASTER)

    def column_sums(self, rows: Array, signal: LocalBlocks, k: int, sign: int = 1) -> Array:
        """`pair_sums` with every column of `signal` for a group, as [2, row, column].

        It walks the neighbours' rows of `signal` only, so that sparse data cost little.
        """
        width, k = signal.shape[1], min(int(k), self.candidates.shape[0])
        building, each = dense_steps(self.columns, width)
        if building + each * rows.size < self._steps(rows).sum():
            pairs = rows.repeat(width), np.tile(np.arange(width), rows.size)
            return self.pair_sums(*pairs, transpose(signal), k, sign).reshape(2, rows.size, width)
        sums = np.zeros((2, rows.size, width))

        def walk(part: slice, indptr: Array, keys: Array) -> None:
            kernels.sum_first_in_columns(
                indptr, keys, signal.arrays, k, sums[0, part], sums[1, part]
            )

        self._with_keys(rows, sign, walk)
        return sums

    def _steps(self, rows: Array) -> Array:
        steps, rows = np.empty(rows.size, np.int64), np.ascontiguousarray(rows, np.int64)
        kernels.count_steps(*self.queries.arrays[:2], rows, self.columns.row_counts, steps)
        return steps

    def _with_keys(
        self, rows: Array, sign: int, use: Callable[[slice, Array, Array], Result]
    ) -> list[Result]:
        steps, asking = self._steps(rows), self._asking(rows, sign)
        most = np.minimum(steps, self.candidates.shape[0])

        def run(part: slice) -> Result:
            indptr = np.zeros(part.stop - part.start + 1, np.int64)
            keys = np.empty(most[part].sum() + 1, np.int64)
            kernels.neighbour_keys(*asking(part), self._room(), indptr, keys)
            for start, stop in pairwise(indptr.tolist()):
                keys[start:stop].sort()  # NumPy's sort is vectorised, and Numba's is not
            return use(part, indptr, keys[: indptr[-1]])

        steps += _STEPS_PER_KEY * most
        self._require_time(steps)
        return run_parts(run, steps)

    def _asking(self, rows: Array, sign: int) -> Callable[[slice], tuple[Any, ...]]:
        """The arguments that the kernels start with, for a part of `rows`."""
        rows = np.ascontiguousarray(rows, np.int64)
        own = self._own(rows)
        queries, index = (*self.queries.arrays, self.noise), self._index
        return lambda part: (queries, rows[part], own[part], index, float(sign))

    def _own(self, rows: Array) -> Array:
        """The candidate that each row is, or -1."""
        if self._pool is None:
            return np.ascontiguousarray(rows, np.int64)
        places = self._pool.searchsorted(rows)
        return np.where(np.append(self._pool, -1)[places] == rows, places, -1)

    def _room(self) -> Block:
        size = self.candidates.shape[0]
        return np.zeros(size), np.zeros(size, np.int32), np.empty(size, np.uint32)

    @cached_property
    def _index(self) -> tuple[Any, ...]:
        return self._make_index()

    def _make_index(self) -> tuple[Any, ...]:
        shapes = self.candidates.gather(kernels.row_shapes, self.candidates.shape[1], self.noise)
        inverses, means, gains = np.ascontiguousarray(shapes.T)
        units = self.columns.map(_times_rows, inverses).local
        return *units.arrays, means, gains, float(self.least_shared), float(self.shrinkage)


def equal_runs(keys: Array) -> tuple[Array, Array, Array]:
    """The order that sorts `keys`, the distinct keys, and the indptr of their runs."""
    order = keys.argsort()
    ordered, is_first = keys[order], np.ones(keys.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:-1])
    runs = is_first.nonzero()[0]
    return order, ordered[runs[:-1]], runs


def run_parts(function: Callable[[slice], Result], steps: Array) -> list[Result]:
    """Run `function` over slices of about equal steps, short enough for Ctrl-C and progress."""
    ends = pointers(steps)
    threads = threads_for(int(ends[-1]))
    count = max(1 if threads == 1 else 4 * threads, int(ends[-1]) // _STEPS_PER_TASK)

    def run(part: slice) -> Result:
        report("neighbours", part.start, steps.size)
        return function(part)

    return run_tasks(run, [s for s in balanced_slices(ends, count) if s.stop > s.start])


def _times_rows(indptr: Array, indices: Array, values: Array, factors: Array, out: Array) -> None:
    np.multiply(values, factors.take(indices), out=out)
