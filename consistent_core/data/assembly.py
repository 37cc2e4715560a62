"""Building sorted rows from checked triples."""

import numpy as np

from consistent_core.data.blocks import LocalBlocks, balanced_slices, pointers, take_runs
from consistent_core.kernels.assembly import count_codes, place_in_rows, sort_rows
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import even_slices, run_tasks, threads_for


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


def sort_and_merge(
    rows: LocalBlocks, average: bool = False
) -> tuple[LocalBlocks, tuple[int, int] | None]:
    """Sort each row in place, keeping the last (or the `average`) of repeated cells.

    Also returns the first repeated (row, column), if there is one.
    """
    indptr, width = rows.indptr, rows.shape[1]
    lengths = np.empty(rows.shape[0], np.int64)

    def sort(part: slice) -> tuple[int, int] | None:
        row, column = sort_rows(
            indptr[part.start :], rows.indices, rows.values, width, average, lengths[part]
        )
        return (part.start + row, column) if row >= 0 else None

    repeats = run_tasks(sort, balanced_slices(indptr, threads_for(rows.nnz)))
    if not any(repeats):
        return rows, None
    merged = pointers(lengths)
    indices, values = (
        take_runs(cells, indptr[:-1], merged) for cells in (rows.indices, rows.values)
    )
    return LocalBlocks(merged, indices, values, width), next(filter(None, repeats))


def transpose(rows: LocalBlocks) -> LocalBlocks:
    """The same cells by column, each column's rows in order."""
    return group_by_row(rows.indices, rows.row_positions(), rows.values, rows.shape[::-1])
