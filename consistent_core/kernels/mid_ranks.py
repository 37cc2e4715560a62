"""Each value's place among those of its row, which no order-keeping change can alter."""

import math

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

_FEW = 32  # so few keys are ranked by comparing all with all, which has no branches
_SLOT_BITS = 8
_RADIX_BITS = 11
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SIGN = np.uint64(1 << 63)


def mid_ranks(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    """Write (rank - 0.5) / count within each row, where tied values share their mean rank."""
    longest, slots = int(np.diff(indptr).max(initial=0)), 1 << _SLOT_BITS
    table, levels = np.zeros((2, slots), np.uint64), np.empty((2, _FEW), np.uint64)
    work = table, np.empty(slots), np.empty(_FEW, np.uint8), levels, np.empty(longest, np.uint8)
    varied = np.zeros(indptr.size - 1, bool)
    _rank_by_tally(indptr, values, work, out, varied)
    if varied.any():  # stars never get here, so they do not wait for it to compile
        keys, places = np.empty((2, longest), np.uint64), np.empty((2, longest), np.uint32)
        runs, ends = (
            np.empty((longest + 1, 3), np.int64),
            np.empty((1 << _RADIX_BITS) + 1, np.int64),
        )
        _rank_varied_rows(indptr, values, np.flatnonzero(varied), (keys, places, runs, ends), out)


@kernel
def _rank_by_tally(indptr: Array, values: Array, work: tuple, out: Array, varied: Array) -> None:
    """Rank the rows that are short or have few distinct values, and mark the others as `varied`."""
    table, shares, used, levels, slot_of = work
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        if stop - start <= _FEW // 2:
            for p in range(start, stop):
                value, balance = values[p], 0
                for q in range(start, stop):
                    balance += (values[q] < value) + (values[q] <= value)
                out[p] = 0.5 * balance / (stop - start)
            continue

        # Stars are tallied in a hash table of keys and counts.
        distinct, cell = 0, start
        while cell < stop:
            key = _key(values[cell])
            slot = np.uint8((key * _GOLDEN) >> np.uint64(64 - _SLOT_BITS))
            while table[0, slot] != key and table[1, slot]:
                slot = np.uint8(slot + 1)
            if not table[1, slot]:
                if distinct == _FEW:
                    break
                table[0, slot], used[distinct] = key, slot
                distinct += 1
            table[1, slot] += np.uint64(1)
            slot_of[cell - start] = slot
            cell += np.uint64(1)
        for k in range(distinct):
            levels[0, k], levels[1, k] = table[0, used[k]], table[1, used[k]]
            table[1, used[k]] = 0
        if cell < stop:
            varied[row] = True
            continue
        for k in range(distinct):
            below = 0
            for other in range(distinct):
                below += np.int64(levels[1, other]) * (levels[0, other] < levels[0, k])
            shares[used[k]] = (below + 0.5 * levels[1, k]) / (stop - start)
        for p in range(start, stop):
            out[p] = shares[slot_of[p - start]]


@kernel
def _rank_varied_rows(indptr: Array, values: Array, rows: Array, work: tuple, out: Array) -> None:
    for row in rows:
        start, stop = cells_of(indptr, row)
        _rank_by_radix(values[start:stop], out[start:stop], *work)


@inlined
def _key(value: float) -> np.uint64:
    """An integer that sorts as the value does. Adding 0 makes -0 and 0 one key."""
    bits = np.float64(value + 0.0).view(np.uint64)
    return ~bits if bits & _SIGN else bits | _SIGN


@kernel
def _rank_by_radix(
    values: Array, out: Array, keys: Array, places: Array, runs: Array, ends: Array
) -> None:
    """Split runs of keys by their leading bits until each is short or all tied.

    The time is linear whatever the values. `runs` is a stack of (first, last, side), where the side
    says which of the two rows of `keys` and `places` holds the run.
    """
    count = values.size
    for p in range(count):
        keys[0, p], places[0, p] = _key(values[p]), p
    runs[0, 0], runs[0, 1], runs[0, 2] = 0, count, 0
    waiting = 1
    while waiting:
        waiting -= 1
        first, last = np.uint64(runs[waiting, 0]), np.uint64(runs[waiting, 1])
        side = np.uint64(runs[waiting, 2])
        if last - first <= _FEW:
            for p in range(first, last):
                key, balance = keys[side, p], 0
                for other in range(first, last):
                    balance += (keys[side, other] < key) + (keys[side, other] <= key)
                out[places[side, p]] = (first + 0.5 * balance) / count
            continue
        low = high = keys[side, first]
        for p in range(first, last):
            low, high = min(low, keys[side, p]), max(high, keys[side, p])
        if low == high:
            for p in range(first, last):
                out[places[side, p]] = 0.5 * (first + last) / count
            continue

        bits = min(math.frexp(float(last - first))[1], _RADIX_BITS)
        shift = np.uint64(max(math.frexp(float(high - low))[1] - bits, 0))
        buckets, flipped = np.int64((high - low) >> shift) + 1, side ^ np.uint64(1)
        for bucket in range(buckets):
            ends[bucket] = 0
        for p in range(first, last):
            ends[(keys[side, p] - low) >> shift] += 1
        opened = reached = np.int64(first)
        for bucket in range(buckets):
            size = ends[bucket]
            ends[bucket] = reached
            # Small neighbours make one run.
            if reached > opened and reached + size - opened > _FEW // 2:
                runs[waiting, 0], runs[waiting, 1], runs[waiting, 2] = opened, reached, flipped
                waiting, opened = waiting + 1, reached
            reached += size
        runs[waiting, 0], runs[waiting, 1], runs[waiting, 2] = opened, reached, flipped
        waiting += 1
        for p in range(first, last):
            digit = (keys[side, p] - low) >> shift
            to = np.uint64(ends[digit])
            keys[flipped, to], places[flipped, to] = keys[side, p], places[side, p]
            ends[digit] += 1
