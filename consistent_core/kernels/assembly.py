"""From triples in any order to rows with sorted, distinct columns."""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.kernels.lanes import lowest_bit
from consistent_core.runtime.arrays import Array

_SHORT_ROW = 20
LAST, LATEST, MEAN, SUM = range(4)  # what becomes of the values of a repeated cell


@kernel
def count_codes(codes: Array, counts: Array) -> None:
    """Add one to counts[code] for each code."""
    for code in codes:
        counts[code] += 1


@kernel
def place_in_rows(
    rows: Array, columns: Array, given: Array, cursors: Array, indices: Array, values: Array
) -> None:
    """Append each triple to its row, whose next free place is cursors[row]."""
    for p in range(rows.size):
        at = np.uint64(cursors[rows[p]])
        cursors[rows[p]] += 1
        indices[at], values[at] = columns[p], given[p]


@inlined
def _insertion_sort(keys: Array, start: int, stop: int) -> None:
    for p in range(start + 1, stop):
        key, at = keys[p], p
        while at > start and keys[at - 1] > key:
            keys[at] = keys[at - 1]
            at -= 1
        keys[at] = key


@inlined
def _bitmap_sort(keys: Array, start: int, stop: int, words: Array, groups: Array) -> None:
    """Sort distinct keys: a bit for each in `words`, a bit for each used word in `groups`."""
    for p in range(start, stop):
        key = np.int64(keys[p])
        words[key >> 6] |= 1 << (key & 63)
        groups[key >> 12] |= 1 << ((key >> 6) & 63)
    at = start
    for group in range(groups.size):
        used, groups[group] = groups[group], 0
        while used:
            word = 64 * group + lowest_bit(used)
            used &= used - 1
            bits, words[word] = words[word], 0
            while bits:
                keys[at] = 64 * word + lowest_bit(bits)
                bits &= bits - 1
                at += 1


@kernel
def sort_rows(
    indptr: Array,
    indices: Array,
    values: Array,
    width: int,
    rule: int,
    times: Array | None,
    latest: Array,
    lengths: Array,
) -> tuple[int, int]:
    """Sort each row in place, with its `times`, and merge repeated columns by `rule`.

    A merged cell keeps its latest time; `latest` is room for one time in each column.
    `lengths` gets the distinct columns of each row. Returns the first repeated (row, column),
    or (-1, -1).
    """
    totals, seen = np.empty(width), np.zeros(width, np.int32)
    words, groups = np.zeros(width // 64 + 1, np.int64), np.zeros(width // 4096 + 1, np.int64)
    repeated_row = repeated_column = -1
    for row in range(lengths.size):
        start, stop = indptr[row], indptr[row + 1]
        end = start + 1
        while end < stop and indices[end - 1] < indices[end]:
            end += 1
        if end >= stop:
            lengths[row] = stop - start
            continue
        end = start
        for p in range(start, stop):
            column = indices[p]
            if seen[column] == 0:
                totals[column], seen[column], indices[end] = values[p], 1, column
                end += 1
                if times is not None:
                    latest[column] = times[p]
                continue
            if repeated_row < 0:
                repeated_row, repeated_column = row, int(np.int64(column))
            if rule in (MEAN, SUM):
                totals[column] += values[p]
                seen[column] += rule == MEAN
            elif rule == LAST:
                totals[column] = values[p]
            if times is not None:
                if rule == LATEST and times[p] >= latest[column]:
                    # Tied times are unordered, so the order of the input must not decide.
                    tied = times[p] == latest[column]
                    totals[column] = max(totals[column], values[p]) if tied else values[p]
                latest[column] = max(latest[column], times[p])
        if end - start <= _SHORT_ROW:
            _insertion_sort(indices, start, end)
        else:
            _bitmap_sort(indices, start, end, words, groups)
        for p in range(start, end):
            values[p] = totals[indices[p]] / seen[indices[p]]
            seen[indices[p]] = 0
            if times is not None:
                times[p] = latest[indices[p]]
        lengths[row] = end - start
    return repeated_row, repeated_column


@kernel
def copy_runs(source: Array, starts: Array, indptr: Array, out: Array) -> None:
    """Fill row k of `out`, which `indptr` delimits, from source[starts[k]] onwards."""
    for row in range(starts.size):
        offset = starts[row] - indptr[row]
        for p in range(indptr[row], indptr[row + 1]):
            out[np.uint64(p)] = source[np.uint64(p + offset)]
