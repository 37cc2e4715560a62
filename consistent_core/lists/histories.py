"""Users' ratings as lists see them: which items, in what order of liking, and of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consistent_core.data.blocks import LocalBlocks, pointers, take_runs
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.mid_ranks import mid_ranks
from consistent_core.runtime.arrays import Array

_CANONICAL_STEP = 2.0**-20  # canonical values that differ by less are tied


@dataclass(frozen=True, eq=False)
class Histories:
    """A row of cells for each user. Nothing here depends on more than the order of their values."""

    cells: LocalBlocks
    times: Array | None = None

    @classmethod
    def of(cls, ratings: Ratings, rows: Array) -> "Histories":
        """The histories of these users, in this order; -1 is an empty one."""
        cells, times = ratings.blocks.take(rows[rows >= 0]), ratings.times
        if times is not None:
            times = take_runs(times, ratings.by_user.indptr[rows[rows >= 0]], cells.indptr)
        if ratings.canonical:
            size = max(map(abs, ratings.extremes)) or 1.0
            cells = cells.with_values(np.rint(cells.values / (_CANONICAL_STEP * size)))
        if cells.shape[0] < rows.size:
            lengths = np.where(rows >= 0, ratings.blocks.row_counts[rows], 0)
            cells = LocalBlocks(pointers(lengths), cells.indices, cells.values, cells.shape[1])
        return cls(cells, times)

    @property
    def lengths(self) -> Array:
        return self.cells.row_counts

    def take(self, rows: Array) -> "Histories":
        cells, starts = self.cells.take(rows), self.cells.indptr[rows]
        times = None if self.times is None else take_runs(self.times, starts, cells.indptr)
        return Histories(cells, times)

    def prepare(self) -> None:
        """Work out what all the slices share, before threads ask for it at once."""
        _ = self.liking, self.steps_back

    def sliced(self, rows: slice) -> "Histories":
        """A range of the users, without a copy, and with what is already known of them."""
        cells = self.cells
        indptr = cells.indptr[rows.start : rows.stop + 1]
        if indptr.size == cells.indptr.size:
            return self
        own = slice(indptr[0], indptr[-1])
        kept = LocalBlocks(
            indptr - own.start, cells.indices[own], cells.values[own], cells.shape[1]
        )
        part = Histories(kept, None if self.times is None else self.times[own])
        vars(part).update(liking=self.liking[own], steps_back=self.steps_back[own])
        return part

    def where(self, keep: Array) -> "Histories":
        """Only the cells where `keep` is true."""
        return Histories(self.cells.where(keep), None if self.times is None else self.times[keep])

    @cached_property
    def liking(self) -> Array:
        """Each cell's mid-rank among its user's values, from -1 to 1, in float32."""
        return (2 * self._mid_ranks(self.cells.values) - 1).astype(np.float32)

    @cached_property
    def steps_back(self) -> Array:
        """How many places each cell is before its user's latest. Ties share a place."""
        if self.times is None:
            return np.zeros(self.cells.nnz, np.float32)
        ranks = np.unique(self.times, return_inverse=True)[1].astype(np.float64)
        places = self._mid_ranks(ranks) * self.by_cell(self.lengths)
        return (self.by_cell(self.reduce(np.maximum, places)) - places).astype(np.float32)

    def in_time_order(self, rng: np.random.Generator) -> Array:
        """The cells, user by user from the earliest to the latest, with ties shuffled."""
        places = np.rint(-2 * self.steps_back).astype(np.int64)
        places += 2 * self.by_cell(self.cells.indptr[1:])
        return np.argsort(places << 24 | rng.integers(1 << 24, size=places.size), kind="stable")

    def by_cell(self, by_user: Array) -> Array:
        return by_user.repeat(self.lengths, axis=0)

    def reduce(self, operation: np.ufunc, by_cell: Array) -> Array:
        """`operation` over each user's cells; 0 for a user without any."""
        out, rated = (
            np.zeros((self.lengths.size, *by_cell.shape[1:]), by_cell.dtype),
            self.lengths > 0,
        )
        out[rated] = operation.reduceat(by_cell, self.cells.indptr[:-1][rated])
        return out

    def _mid_ranks(self, values: Array) -> Array:
        return self.cells.with_values(values).map(mid_ranks).local.values
