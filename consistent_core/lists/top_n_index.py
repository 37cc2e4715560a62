"""Exact top-N by dot product: items packed for the selection kernel, most promising first."""

import numpy as np

from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.selection import EMPTY, POSITION_BITS, TILE, select_from_factors
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.threads import run_tasks

_WORK_PER_TASK = 1 << 26  # multiplications: about a millisecond
_SLACK = 1e-4  # covers the rounding of a float32 score, so that no bound cuts off a winner


class TopNIndex:
    """Ranks the `allowed` items by offsets[i] + user . vectors[i], in float32.

    `sample` holds some typical user vectors. It affects the speed and never the result.
    """

    def __init__(self, vectors: Array, offsets: Array, allowed: Array, sample: Array) -> None:
        positions = np.flatnonzero(allowed)
        vectors, offsets = vectors[positions].astype(np.float32), offsets[positions]
        # Factors of one size on both sides give the tightest bound. Powers of two round nothing.
        user_sizes, item_sizes = _column_sizes(sample), _column_sizes(vectors)
        self._balance = np.exp2(np.round(np.log2(item_sizes / user_sizes) / 2)).astype(np.float32)
        vectors /= self._balance
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        order = np.argsort(-(offsets + np.linalg.norm(user_sizes * self._balance) / 2 * norms))
        count, rank = vectors.shape
        panel_count = -(-count // LANES)

        def by_panel(values: Array, padding: float) -> Array:
            padded = np.full((panel_count * LANES, *values.shape[1:]), padding, values.dtype)
            padded[:count] = values[order]
            return padded.reshape(panel_count, LANES, *values.shape[1:])

        panels = aligned_zeros((panel_count, rank, LANES), np.float32)
        panels[:] = by_panel(vectors, 0).transpose(0, 2, 1)
        slots = np.full(allowed.size, panel_count * LANES, np.uint32)
        slots[positions[order]] = np.arange(count)
        reach = offsets + _SLACK * np.abs(offsets), norms * (1 + _SLACK)
        bounds = np.stack([by_panel(part, -np.inf).max(axis=1) for part in reach], axis=1)
        bounds = np.maximum.accumulate(bounds[::-1])[::-1].copy()
        offsets_by_slot = by_panel(offsets.astype(np.float32), np.nan).ravel()
        self._arrays = panels, offsets_by_slot, positions[order], slots, bounds

    def select(self, users: Array, indptr: Array, barred: Array, n: int) -> Array:
        """Each user's best n positions but for their `barred` ones, in order; -1 pads."""
        padded = np.zeros((-(-len(users) // TILE) * TILE, users.shape[1]), np.float32)
        np.multiply(users, self._balance, out=padded[: len(users)], casting="same_kind")
        heaps = empty_heaps(len(users), n)
        step = TILE * (1 + _WORK_PER_TASK // (TILE * (self._arrays[0].size + 20_000 * n)))

        def select(first: int) -> None:
            part = heaps[first : first + step]
            select_from_factors(indptr[first:], barred, padded[first:], self._arrays, part)
            unpack_heaps(part)

        run_tasks(select, range(0, len(users), step))
        return heaps


def empty_heaps(users: int, n: int) -> Array:
    return np.full((users, n), EMPTY, np.int64)


def unpack_heaps(heaps: Array) -> None:
    """Turn each row of keys, in place, into positions from best to worst, and then -1."""
    np.invert(heaps, out=heaps)
    heaps.sort(axis=1)
    heaps &= POSITION_BITS
    heaps[heaps == POSITION_BITS] = -1


def _column_sizes(vectors: Array) -> Array:
    squares = np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64) / max(len(vectors), 1)
    return np.where(squares > 1e-20, np.sqrt(squares), 1e-10)
