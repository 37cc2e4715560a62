"""Ratings cut into a grid of shuffled tiles, so that threads can take gradient steps at once.

Tiles on one diagonal of the grid share no user and no item (Gemulla, Nijkamp, Haas and Sismanis,
2011). The grid depends on the pattern alone, so the thread count changes nothing.
"""

import math
from collections.abc import Callable

import numpy as np

from consistent_core.data.blocks import LocalBlocks, balanced_slices, pointers
from consistent_core.kernels.gradient import shuffle_into_tiles
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks

_CELLS_PER_TILE = 30_000  # at least: enough to be worth a thread
_MOST_BANDS = 32


class Tiles:
    """The cells of `rows`, whose values are float32, in 12 bytes each."""

    def __init__(self, rows: LocalBlocks, rng: np.random.Generator) -> None:
        # A power of two, so that the usual thread counts share a diagonal evenly.
        bands = min(1 << int(math.log(max(1, rows.nnz / _CELLS_PER_TILE), 4)), _MOST_BANDS)
        band_of_column = np.empty(rows.shape[1], np.uint8)
        for band, columns in enumerate(balanced_slices(pointers(rows.column_counts), bands)):
            band_of_column[columns] = band
        pairs, targets = np.empty((rows.nnz, 2), np.uint32), np.empty(rows.nnz, np.float32)
        key = int(rng.integers(1 << 62))

        def deal(part: slice) -> list[tuple[Array, Array]]:
            indptr, starts = rows.indptr[part.start : part.stop + 1], np.zeros(bands + 1, np.int64)
            cells = rows.indices, rows.values, band_of_column
            shuffle_into_tiles(indptr, part.start, *cells, key, starts, pairs, targets)
            return [(pairs[tile], targets[tile]) for tile in map(slice, starts, starts[1:])]

        grid = run_tasks(deal, balanced_slices(rows.indptr, bands))
        self._diagonals = [
            [grid[band][(band + turn) % bands] for band in range(bands)] for turn in range(bands)
        ]

    def sweep(self, descend: Callable[..., float], *shared: object) -> float:
        """Call descend(pairs, targets, *shared) on every tile, and sum what it returns."""
        return sum(
            sum(run_tasks(lambda tile: descend(*tile, *shared), diagonal))
            for diagonal in self._diagonals
        )
