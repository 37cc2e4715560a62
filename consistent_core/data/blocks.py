"""A sparse matrix as blocks of rows, and the ways to run a kernel over them.

A kernel is called as kernel(indptr, indices, values, *shared) on each block: CSR arrays of
int64 (starting at 0), uint32 and floats. It is a module-level function and `shared` can be
pickled, so code written against `Blocks` runs wherever the blocks live.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from consistent_core.errors import InputError
from consistent_core.kernels.assembly import copy_runs, count_codes
from consistent_core.kernels.jit import Kernel
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks, threads_for

Block = tuple[Array, Array, Array]


@dataclass(frozen=True)
class ByRow:
    """An argument with one entry for each row; a block gets only its own rows' entries."""

    array: Array


def arguments_for(rows: slice, shared: Sequence[Any]) -> list[Any]:
    """`shared` as the block that holds `rows` receives it."""
    return [value.array[rows] if isinstance(value, ByRow) else value for value in shared]


class Blocks(ABC):
    """What every backend offers. It implements `collect`, `transform` and `restructure`."""

    def __init__(self, row_counts: Array, width: int) -> None:
        self.row_counts = row_counts
        self.shape = (row_counts.size, width)
        self.nnz = int(row_counts.sum())
        self.pattern_facts: dict[Callable[..., Any], Any] = {}

    @abstractmethod
    def collect(self, kernel: Kernel, *shared: Any) -> list[Any]:
        """Each block's result, in block order."""

    @abstractmethod
    def transform(
        self, kernel: Kernel, *shared: Any, dtype: DTypeLike = np.float64
    ) -> tuple["Blocks", list[Any]]:
        """Like `map`, and also bring back what the kernel returned for each block."""

    @abstractmethod
    def restructure(self, kernel: Kernel, *shared: Any) -> "Blocks":
        """Blocks of the same shape, made of the (indptr, indices, values) the kernel returns."""

    def map(self, kernel: Kernel, *shared: Any, dtype: DTypeLike = np.float64) -> "Blocks":
        """The same pattern with new values, which the kernel writes to one more argument."""
        return self.transform(kernel, *shared, dtype=dtype)[0]

    def reduce(self, kernel: Kernel, *shared: Any, combine: Kernel = operator.iadd) -> Any:
        """The blocks' results, combined in block order."""
        return functools.reduce(combine, self.collect(kernel, *shared))

    def gather(self, kernel: Kernel, *shared: Any) -> Array:
        """The blocks' per-row results, as one array."""
        parts = self.collect(kernel, *shared)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def pattern_fact(self, compute: Callable[["Blocks"], Any]) -> Any:
        """compute(self), worked out once for all the blocks that share this pattern."""
        if compute not in self.pattern_facts:
            self.pattern_facts[compute] = compute(self)
        return self.pattern_facts[compute]

    @property
    def column_counts(self) -> Array:
        return self.pattern_fact(_column_counts)

    @property
    def local(self) -> "LocalBlocks":
        """These blocks as arrays in this process, for work that cannot be done block by block."""
        raise InputError(
            "this needs the ratings in one process, and they are on a cluster, where only "
            "canonicalize, Fill and SVD of a given rank work, without complete or save"
        )

    def take(self, rows: Array) -> "LocalBlocks":
        """A local copy of the given rows, in the given order."""
        wanted = np.zeros(self.shape[0], bool)
        wanted[rows] = True
        parts = self.collect(_rows_where, ByRow(wanted))
        return LocalBlocks.stack(parts, self.shape[1]).take(np.cumsum(wanted)[rows] - 1)


class LocalBlocks(Blocks):
    """One CSR matrix in memory: a block is a slice of it, and a thread runs each block."""

    def __init__(self, indptr: Array, indices: Array, values: Array, width: int) -> None:
        super().__init__(indptr[1:] - indptr[:-1], width)
        self.indptr, self.indices, self.values = indptr, indices, values
        self._cuts: dict[int, list[tuple[slice, slice, Array]]] = {}

    @classmethod
    def stack(cls, parts: Sequence[Block], width: int) -> "LocalBlocks":
        """The blocks one below the other."""
        indptrs, indices, values = zip(*parts, strict=True)
        indptr = pointers(np.concatenate([np.diff(part) for part in indptrs]))
        return cls(indptr, np.concatenate(indices), np.concatenate(values), width)

    @property
    def local(self) -> "LocalBlocks":
        return self

    @property
    def arrays(self) -> Block:
        return self.indptr, self.indices, self.values

    def where(self, keep: Array) -> "LocalBlocks":
        """A copy with only the cells where `keep` is true."""
        return LocalBlocks(*keep_cells(*self.arrays, keep), self.shape[1])

    def row_positions(self) -> Array:
        """The row of each stored cell."""
        return np.repeat(np.arange(self.shape[0], dtype=np.uint32), self.row_counts)

    def pairs_at(self, cells: Array) -> tuple[Array, Array]:
        """The rows and the columns, as int64, of the stored cells at these places."""
        return self.indptr.searchsorted(cells, "right") - 1, self.indices[cells].astype(np.int64)

    def find(self, rows: Array, columns: Array) -> Array:
        """The place of each (row, column) among the stored cells, which are sorted, or -1."""
        stored = self.row_positions().astype(np.int64) << 32 | self.indices
        wanted = (rows.astype(np.int64) << 32) + columns
        places = stored.searchsorted(wanted)
        return np.where(np.append(stored, -1)[places] == wanted, places, -1)

    def with_values(self, values: Array) -> "LocalBlocks":
        """The same pattern, and all that is known about it, with other values."""
        twin = object.__new__(LocalBlocks)
        vars(twin).update(vars(self), values=values)
        return twin

    def collect(self, kernel: Kernel, *shared: Any) -> list[Any]:
        return self._run(kernel, shared)

    def transform(
        self, kernel: Kernel, *shared: Any, dtype: DTypeLike = np.float64
    ) -> tuple["LocalBlocks", list[Any]]:
        out = np.empty(self.nnz, dtype)
        return self.with_values(out), self._run(kernel, shared, out)

    def restructure(self, kernel: Kernel, *shared: Any) -> "LocalBlocks":
        return self.stack(self._run(kernel, shared), self.shape[1])

    def take(self, rows: Array) -> "LocalBlocks":
        return LocalBlocks(*take_rows(*self.arrays, rows), self.shape[1])

    def _run(self, kernel: Kernel, shared: Sequence[Any], *outputs: Array) -> list[Any]:
        def run(cut: tuple[slice, slice, Array]) -> Any:
            rows, cells, indptr = cut
            arguments = arguments_for(rows, shared) + [out[cells] for out in outputs]
            return kernel(indptr, self.indices[cells], self.values[cells], *arguments)

        parts = threads_for(self.nnz)
        if parts not in self._cuts:
            self._cuts[parts] = [
                (rows, slice(*self.indptr[[rows.start, rows.stop]]), rebased(self.indptr, rows))
                for rows in balanced_slices(self.indptr, parts)
            ]
        return run_tasks(run, self._cuts[parts])


def pointers(lengths: Array) -> Array:
    """The CSR indptr of rows with these lengths."""
    indptr = np.zeros(lengths.size + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def rebased(indptr: Array, rows: slice) -> Array:
    """The indptr of a range of rows by themselves."""
    return indptr[rows.start : rows.stop + 1] - indptr[rows.start]


def balanced_slices(indptr: Array, parts: int) -> list[slice]:
    """Cut the rows into `parts` ranges with about the same number of cells."""
    inner = np.searchsorted(indptr, indptr[-1] * np.arange(1, parts) // parts)
    return [slice(*ends) for ends in pairwise([0, *inner.tolist(), indptr.size - 1])]


def take_runs(source: Array, starts: Array, indptr: Array) -> Array:
    """Runs of `source` from each of `starts`, with the lengths in `indptr`, end to end."""
    out = np.empty(indptr[-1], source.dtype)
    copy_runs(source, starts, indptr, out)
    return out


def take_rows(indptr: Array, indices: Array, values: Array, rows: Array) -> Block:
    """A copy of the given rows, in the given order."""
    starts = indptr[rows]
    taken = pointers(indptr[rows + 1] - starts)
    return taken, take_runs(indices, starts, taken), take_runs(values, starts, taken)


def keep_cells(indptr: Array, indices: Array, values: Array, keep: Array) -> Block:
    """A copy with only the cells where `keep` is true."""
    return pointers(keep)[indptr], indices[keep], values[keep]


def rows_ascend(indptr: Array, indices: Array) -> bool:
    """Whether the columns of every row are sorted and distinct."""
    ascends = np.ones(indices.size + 1, bool)
    np.less(indices[:-1], indices[1:], out=ascends[1:-1])
    ascends[indptr] = True
    return bool(ascends.all())


def _rows_where(indptr: Array, indices: Array, values: Array, wanted: Array) -> Block:
    return take_rows(indptr, indices, values, np.flatnonzero(wanted))


def _count_columns(indptr: Array, indices: Array, values: Array, width: int) -> Array:
    counts = np.zeros(width, np.int64)
    count_codes(indices, counts)
    return counts


def _column_counts(blocks: Blocks) -> Array:
    return blocks.reduce(_count_columns, blocks.shape[1])
