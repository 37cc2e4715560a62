"""Exact top-N. Scores are compared as float32, and ties go to the lower position.

A candidate is one int64 key that orders as (score, -position) does. Each user's best keys are
kept in a min-heap that starts full of EMPTY.
"""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel, small
from consistent_core.kernels.lanes import (
    LANES,
    at_least,
    load,
    lowest_bit,
    multiply_add,
    store,
)
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array

EMPTY = -0x7F800001 << 32  # minus infinity, at a position past every item
POSITION_BITS = 0xFFFFFFFF
_UNBEATABLE = 2**63 - 1
TILE = 6  # users scored together: their sums fill the registers of AVX2


@small
def score_key(score: np.float32, position: int) -> np.int64:
    bits = np.int64(np.float32(score + np.float32(0)).view(np.int32))  # adding 0 turns -0 into 0
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (POSITION_BITS - np.int64(position))


@inlined
def key_score(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)


@inlined
def _offer(heaps: Array, row: int, key: int) -> np.float32:
    """Keep `key` if it beats the row's worst; return the score that a newcomer must reach."""
    if key > heaps[row, 0]:
        size, one, at, child = np.uint64(heaps.shape[1]), np.uint64(1), np.uint64(0), np.uint64(1)
        while child < size:
            right = min(child + one, size - one)
            child = right if heaps[row, right] < heaps[row, child] else child
            if heaps[row, child] >= key:
                break
            heaps[row, at] = heaps[row, child]
            at, child = child, child + child + one
        heaps[row, at] = key
    return key_score(heaps[row, 0])


@kernel
def select_from_scores(
    indptr: Array, barred: Array, scores: Array, allowed: Array, heaps: Array
) -> None:
    """Fill each heap from a row of float32 `scores`, which is changed, less the `barred` items."""
    for row in range(len(heaps)):
        start, stop = cells_of(indptr, row)
        for p in range(start, stop):
            scores[row, barred[p]] = np.nan
        bar = np.float32(-np.inf)
        for item in range(allowed.size):
            if scores[row, item] >= bar and allowed[item]:
                bar = _offer(heaps, row, score_key(scores[row, item], item))


@kernel
def select_best(scores: Array, barred: Array, out: Array) -> int:
    """Write one user's best positions to `out`, best first, and return how many there are.

    `barred` positions and NaN scores are passed over. Only `out` changes; -1 pads it.
    """
    if out.size == 0:
        return 0
    rounded, allowed = np.empty((1, scores.size), np.float32), np.full(scores.size, True)
    for item in range(scores.size):
        rounded[0, item] = scores[item]
    indptr, heaps = np.full(2, 0), np.full((1, out.size), EMPTY)
    indptr[1] = barred.size
    select_from_scores(indptr, barred, rounded, allowed, heaps)
    count = 0
    for place in range(out.size - 1, -1, -1):
        worst = heaps[0, 0]
        _offer(heaps, 0, _UNBEATABLE)  # takes the worst out
        out[place] = -1 if worst == EMPTY else POSITION_BITS - (worst & POSITION_BITS)
        count += worst != EMPTY
    return count


@kernel
def select_from_factors(
    indptr: Array,
    barred: Array,
    users: Array,
    index: tuple[Array, Array, Array, Array, Array],
    heaps: Array,
) -> None:
    """Fill each heap with the best of offset[i] + users[u] . item[i], less the `barred` items.

    `users` has a multiple of TILE rows. `index` is (panels, offsets, positions, slots, bounds):
    the items' vectors as [panel, factor, lane]; their offsets (NaN in padding) and positions, by
    slot; each item's slot; and the largest offset and norm from each panel on, which end the
    scan once nothing can reach any heap.
    """
    panels, offsets, positions, slots, bounds = index
    rank = users.shape[1]
    marks = np.zeros((len(panels) + 1) * TILE, np.uint16)  # a bit for each barred item and user
    scores = np.empty(TILE * LANES, np.float32)
    bars, norms = np.empty(TILE, np.float32), np.empty(TILE, np.float32)
    for first in range(0, len(heaps), TILE):
        count = min(TILE, len(heaps) - first)
        for t in range(TILE):
            bars[t], squares = -np.inf if t < count else np.inf, 0.0
            for k in range(rank):
                squares += np.float64(users[first + t, k]) ** 2
            norms[t] = np.sqrt(squares)
        for t in range(count):
            start, stop = cells_of(indptr, first + t)
            for p in range(start, stop):
                slot = np.int64(slots[barred[p]])
                marks[np.uint64((slot >> 4) * TILE + t)] |= 1 << (slot & 15)
        row = np.uint64(first)
        u0, u1, u2 = row, row + np.uint64(1), row + np.uint64(2)
        u3, u4, u5 = row + np.uint64(3), row + np.uint64(4), row + np.uint64(5)
        for panel in range(len(panels)):
            if panel % 8 == 0:
                hopeless = True
                for t in range(TILE):
                    hopeless &= bounds[panel, 0] + norms[t] * bounds[panel, 1] < bars[t]
                if hopeless:
                    break
            s0 = s1 = s2 = s3 = s4 = s5 = load(offsets, LANES * panel)
            for k in range(rank):
                items = load(panels, LANES * (rank * panel + k))
                s0 = multiply_add(users[u0, k], items, s0)
                s1 = multiply_add(users[u1, k], items, s1)
                s2 = multiply_add(users[u2, k], items, s2)
                s3 = multiply_add(users[u3, k], items, s3)
                s4 = multiply_add(users[u4, k], items, s4)
                s5 = multiply_add(users[u5, k], items, s5)
            if not (
                (at_least(s0, bars[0]) | at_least(s1, bars[1]) | at_least(s2, bars[2]))
                | (at_least(s3, bars[3]) | at_least(s4, bars[4]) | at_least(s5, bars[5]))
            ):
                continue
            store(scores, 0, s0)
            store(scores, LANES, s1)
            store(scores, 2 * LANES, s2)
            store(scores, 3 * LANES, s3)
            store(scores, 4 * LANES, s4)
            store(scores, 5 * LANES, s5)
            for t in range(count):
                hits = at_least(load(scores, LANES * t), bars[t])
                hits &= ~np.int64(marks[panel * TILE + t])
                while hits:
                    lane = lowest_bit(hits)
                    hits &= hits - 1
                    key = score_key(scores[LANES * t + lane], positions[LANES * panel + lane])
                    bars[t] = _offer(heaps, first + t, key)
        for at in range(marks.size):
            marks[at] = 0
