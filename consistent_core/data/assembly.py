"""Building sorted rows from checked triples."""

from typing import NamedTuple

import numpy as np

from consistent_core.data.blocks import LocalBlocks, balanced_slices, pointers, take_runs
from consistent_core.kernels.assembly import (
    LAST,
    LATEST,
    MEAN,
    SUM,
    count_codes,
    place_in_rows,
    sort_rows,
)
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import even_slices, run_tasks, threads_for

_MERGES = {"raise": LAST, "last": LAST, "latest": LATEST, "mean": MEAN, "sum": SUM, "count": SUM}


class Merged(NamedTuple):
    rows: LocalBlocks
    repeated: tuple[int, int] | None  # the first (row, column) that occurred twice
    times: Array | None


def group_by_row(rows: Array, columns: Array, given: Array, shape: tuple[int, int]) -> LocalBlocks:
    """Copy triples (uint32, uint32, float) into rows, keeping their order within each row."""
    # Each thread keeps a count for every row, so many short rows get few threads.
    parts = even_slices(rows.size, min(threads_for(rows.size), 1 + rows.size // (2 * shape[0])))
    cursors = np.zeros((len(parts) + 1, shape[0]), np.int64)
    run_tasks(lambda k: count_codes(rows[parts[k]], cursors[k + 1]), range(len(parts)))
    indptr = pointers(cursors.sum(axis=0))
    cursors[0] = indptr[:-1]
    for k in range(1, len(parts)):
        cursors[k] += cursors[k - 1]
    indices, values = np.empty(rows.size, np.uint32), np.empty(rows.size, given.dtype)

    def place(k: int) -> None:
        part = parts[k]
        place_in_rows(rows[part], columns[part], given[part], cursors[k], indices, values)

    run_tasks(place, range(len(parts)))
    return LocalBlocks(indptr, indices, values, shape[1])


def sort_and_merge(rows: LocalBlocks, rule: str = "last", times: Array | None = None) -> Merged:
    """Sort each row in place, with its `times`, and merge repeated cells.

    They keep the "last" value given, the "latest" by time, or their "mean" or "sum".
    """
    indptr, width = rows.indptr, rows.shape[1]
    lengths = np.empty(rows.shape[0], np.int64)

    def sort(part: slice) -> tuple[int, int] | None:
        latest = np.empty(0) if times is None else np.empty(width, times.dtype)
        cells = indptr[part.start :], rows.indices, rows.values
        row, column = sort_rows(*cells, width, _MERGES[rule], times, latest, lengths[part])
        return (part.start + row, column) if row >= 0 else None

    repeats = run_tasks(sort, balanced_slices(indptr, threads_for(rows.nnz)))
    if not any(repeats):
        return Merged(rows, None, times)
    merged = pointers(lengths)
    indices, values = (
        take_runs(cells, indptr[:-1], merged) for cells in (rows.indices, rows.values)
    )
    times = None if times is None else take_runs(times, indptr[:-1], merged)
    return Merged(LocalBlocks(merged, indices, values, width), next(filter(None, repeats)), times)


def transpose(rows: LocalBlocks) -> LocalBlocks:
    """The same cells by column, each column's rows in order."""
    return group_by_row(rows.indices, rows.row_positions(), rows.values, rows.shape[::-1])
