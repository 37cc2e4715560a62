"""Pearson correlations of one sparse row with all others, and sums over the best of them.

A weight is a correlation in whole units of 1 / WEIGHT_SCALE, so that rounding errors cannot break
a tie or give 0 a sign. Kernels share two tuples:

    queries: (indptr, indices, values, noise), the rows that ask
    index:   (indptr, indices, values, means, gains, least_shared, shrinkage), the candidate rows
             at unit length and by column, with `_shape_of` each

`own[q]` is the candidate that is query q itself, and gets no weight; or else -1.
"""

from typing import Any

import numpy as np

from consistent_core.kernels.best_weights import PADDING, WEIGHT_SCALE, kth_largest, sum_best
from consistent_core.kernels.jit import inlined, reordering_kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

POSITION_BITS = 0xFFFFFFFF
SHORTLIST = 8  # candidates looked at first, for each neighbour wanted

# Each shared cell adds this to a cosine, which lies in [-1, 1]: one sum then holds their count too.
_SHARED = 4.0
_CONSTANT = 1e-9  # a row whose variance is less than this share of its mean square has none
_TOP = (1 << 31) - 1

Arrays = tuple[Any, ...]


@inlined
def _shape_of(
    values: Array, start: np.uint64, stop: np.uint64, width: int, noise: float
) -> tuple[float, float, float]:
    """1 / length, and the mean and gain that turn cosines into correlations; 0 for a flat row."""
    total = squares = 0.0
    for p in range(start, stop):
        total += values[p]
        squares += values[p] * values[p]
    inverse = 1 / np.sqrt(squares) if squares > noise * noise * (stop - start) else 0.0
    mean = total * inverse / np.sqrt(width)
    variance = 1 - mean * mean
    return inverse, mean, 1 / np.sqrt(variance) if inverse and variance > _CONSTANT else 0.0


@reordering_kernel
def row_shapes(indptr: Array, indices: Array, values: Array, width: int, noise: float) -> Array:
    """`_shape_of` each row, as three columns."""
    shapes = np.empty((indptr.size - 1, 3))
    for row in range(len(shapes)):
        start, stop = cells_of(indptr, row)
        shapes[row, 0], shapes[row, 1], shapes[row, 2] = _shape_of(
            values, start, stop, width, noise
        )
    return shapes


@reordering_kernel
def count_steps(indptr: Array, indices: Array, rows: Array, lengths: Array, out: Array) -> None:
    """For each of `rows`, the sum of the `lengths` of its columns."""
    for q in range(rows.size):
        start, stop = cells_of(indptr, rows[q])
        steps = 0
        for p in range(start, stop):
            steps += lengths[indices[p]]
        out[q] = steps


@inlined
def _weight(packed: float, means: float, gains: float, least: float, shrinkage: float) -> np.int32:
    shared = np.floor(packed * (1 / _SHARED) + 0.5)
    correlation = (packed - _SHARED * shared - means) * gains
    kept = shared / (shared + shrinkage) if shared >= least else 0.0
    return np.int32(np.floor(correlation * kept * WEIGHT_SCALE + 0.5))


@reordering_kernel
def _correlate(
    queries: Arrays, row: int, index: Arrays, sign: float, sums: Array, weights: Array, met: Array
) -> int:
    """Write sign * the row's weights over zeros; `sums` is all zeros before and after.

    Returns how many candidates it wrote to and listed in `met`, or -1 if it wrote to them all.
    """
    indptr, indices, values, noise = queries
    starts, members, units, means, gains, least, shrinkage = index
    start, stop = cells_of(indptr, row)
    inverse, mean, gain = _shape_of(values, start, stop, starts.size - 1, noise)
    if gain == 0:
        return 0
    gain *= sign
    steps = np.uint64(0)
    one, two, three, four = np.uint64(1), np.uint64(2), np.uint64(3), np.uint64(4)
    for p in range(start, stop):
        unit = values[p] * inverse
        at, end = cells_of(starts, indices[p])
        steps += end - at
        while at + four <= end:
            a, b, c, d = members[at], members[at + one], members[at + two], members[at + three]
            sums[a] += unit * units[at] + _SHARED
            sums[b] += unit * units[at + one] + _SHARED
            sums[c] += unit * units[at + two] + _SHARED
            sums[d] += unit * units[at + three] + _SHARED
            at += four
        while at < end:
            sums[members[at]] += unit * units[at] + _SHARED
            at += one
    if np.int64(steps) > sums.size // 8:
        for v in range(sums.size):
            weights[v] = _weight(sums[v], mean * means[v], gain * gains[v], least, shrinkage)
            sums[v] = 0
        return -1
    count = 0
    for p in range(start, stop):
        at, end = cells_of(starts, indices[p])
        for cell in range(at, end):
            w = members[cell]
            if sums[w]:
                weights[w] = _weight(sums[w], mean * means[w], gain * gains[w], least, shrinkage)
                sums[w], met[count] = 0, w
                count += 1
    return count


@inlined
def _forget(weights: Array, met: Array, count: int) -> None:
    if count < 0:
        for v in range(weights.size):
            weights[v] = 0
    for at in range(count):
        weights[met[at]] = 0


@reordering_kernel
def neighbour_keys(
    queries: Arrays,
    rows: Array,
    own: Array,
    index: Arrays,
    sign: float,
    room: Arrays,
    indptr: Array,
    keys: Array,
) -> None:
    """List each row's positive weights, as keys that order as (-weight, position).

    `room` is (sums, weights, met) for `_correlate`. `keys` has one entry to spare.
    """
    sums, weights, met = room
    filled = 0
    for q in range(rows.size):
        count = _correlate(queries, rows[q], index, sign, sums, weights, met)
        if own[q] >= 0:
            weights[own[q]] = 0
        for at in range(weights.size if count < 0 else count):
            position = at if count < 0 else np.int64(met[at])
            weight = weights[np.uint64(position)]
            keys[np.uint64(filled)] = (-np.int64(weight) << 32) | position
            filled += weight > 0
        _forget(weights, met, count)
        indptr[q + 1] = filled


@reordering_kernel
def sum_first_in_columns(
    indptr: Array, keys: Array, signal: Arrays, k: int, sums: Array, totals: Array
) -> None:
    """Add weight * value, and weight, for the first k neighbours that have each column."""
    starts, columns, values = signal
    counts, wanted = np.empty(sums.shape[1], np.int32), np.empty(sums.shape[1] + 1, np.uint64)
    for q in range(indptr.size - 1):
        for column in range(counts.size):
            counts[column] = k
        first, last = cells_of(indptr, q)
        for at in range(first, last):
            weight = -(keys[at] >> 32) / WEIGHT_SCALE
            start, stop = cells_of(starts, keys[at] & POSITION_BITS)
            size = np.uint64(0)
            for p in range(start, stop):  # a branch here would often be mispredicted
                wanted[size] = p
                size += np.uint64(counts[columns[p]] > 0)
            for cell in range(size):
                j = columns[wanted[cell]]
                counts[j] -= 1
                sums[q, j] += weight * values[wanted[cell]]
                totals[q, j] += weight


@reordering_kernel
def nearest_neighbours(
    queries: Arrays,
    rows: Array,
    own: Array,
    index: Arrays,
    sign: float,
    most: int,
    room: Arrays,
    out: Arrays,
) -> None:
    """Fill the CSR arrays `out` with the `most` best positive weights of each row, unsorted."""
    (sums, weights, met), (indptr, positions, values) = room, out
    found, filled = np.empty(weights.size + PADDING, np.int32), 0
    for q in range(rows.size):
        count = _correlate(queries, rows[q], index, sign, sums, weights, met)
        if own[q] >= 0:
            weights[own[q]] = 0
        size = weights.size if count < 0 else count
        for at in range(size):
            found[at] = weights[at] if count < 0 else weights[met[at]]
        bar, reached = kth_largest(found, size, most)
        if reached > most:  # `met` is in no order, so the tied are ranked by their positions
            for at in range(size):
                tied = _TOP - 1 - (at if count < 0 else np.int64(met[at]))
                found[at] = _TOP if found[at] > bar else tied if found[at] == bar else 0
            bar = kth_largest(found, size, most)[0]
        for at in range(size):
            if found[at] >= bar:
                positions[filled] = at if count < 0 else np.int64(met[at])
                values[filled] = weights[positions[filled]] / WEIGHT_SCALE
                filled += 1
        _forget(weights, met, count)
        indptr[q + 1] = filled


@reordering_kernel
def sum_best_members(
    queries: Arrays,
    rows: Array,
    own: Array,
    index: Arrays,
    sign: float,
    wanted: Arrays,
    groups: Arrays,
    k: int,
    room: Arrays,
    out: Array,
) -> None:
    """Sum weight * value, and weight, over the k members of a group with the best positive weights.

    `wanted` is (indptr, targets, places): rows[q] asks about its run of target groups, and those
    places of out[0] and out[1] get the answers.
    """
    (runs, targets, places), (starts, members, values), (sums, weights, met) = wanted, groups, room
    found = np.empty(weights.size + PADDING, np.int32)
    for q in range(rows.size):
        count = _correlate(queries, rows[q], index, sign, sums, weights, met)
        if own[q] >= 0:
            weights[own[q]] = 0
        for at in range(runs[q], runs[q + 1]):
            start, stop = cells_of(starts, targets[at])
            for p in range(start, stop):
                found[p - start] = weights[members[p]]
            out[0, places[at]], out[1, places[at]] = sum_best(found, values, start, stop, k)
        _forget(weights, met, count)


@reordering_kernel
def sum_best_of_block(
    products: Arrays,
    shapes: Array,
    own: Array,
    index: Arrays,
    sign: float,
    wanted: Arrays,
    groups: Arrays,
    table: Array,
    k: int,
    out: Array,
) -> None:
    """`sum_best_members`, given the queries' `row_shapes` and their products with the candidates.

    `products` is (cosines, shared cells). `table` is `groups` as [candidate, group], with NaN for
    the rest. A large group's best members are nearly always among the best few of all candidates.
    """
    (cosines, shared), (runs, targets, places), (starts, members, values) = products, wanted, groups
    means, gains, least, shrinkage = index[3:]
    size = means.size
    weights, found = np.empty(size + PADDING, np.int32), np.empty(size + PADDING, np.int32)
    best, picked = np.empty(size + 1, np.uint32), np.empty(size)
    for q in range(len(shapes)):
        mean, gain = shapes[q, 1], sign * shapes[q, 2]
        for v in range(size):
            packed = cosines[q, v] + _SHARED * shared[q, v]
            weights[v] = _weight(packed, mean * means[v], gain * gains[v], least, shrinkage)
        if own[q] >= 0:
            weights[own[q]] = 0
        bar, count = kth_largest(weights, size, SHORTLIST * k)[0], np.uint64(0)
        for v in range(size):
            best[count] = v
            count += np.uint64(weights[v] >= bar)
        for at in range(runs[q], runs[q + 1]):
            group, hits = np.uint64(targets[at]), np.uint64(0)
            start, stop = cells_of(starts, targets[at])
            if stop - start > count:
                for place in range(count):
                    found[hits], picked[hits] = weights[best[place]], table[best[place], group]
                    hits += np.uint64(not np.isnan(picked[hits]))
            if np.int64(hits) >= k:
                sums = sum_best(found, picked, np.uint64(0), hits, k)
            else:
                for p in range(start, stop):
                    found[p - start] = weights[members[p]]
                sums = sum_best(found, values, start, stop, k)
            out[0, places[at]], out[1, places[at]] = sums
