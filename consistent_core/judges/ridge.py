"""The equations of mark = row[judge] + col[entry], with a ridge penalty on each side.

A vector of coefficients holds the judges and then the entries. Their covariance C, for noise of
variance 1, is the inverse of the equations' matrix. The longer side is eliminated. When the judges
are penalised, the shorter side also carries the mean, so only its deviations are penalised.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import scipy.sparse

from consistent_core.data.assembly import transpose
from consistent_core.data.blocks import LocalBlocks
from consistent_core.runtime.arrays import Array

JUDGES, ENTRIES = 0, 1


class Design:
    """Who marked what. `rows` and `pattern` have a row for each member of the longer side."""

    def __init__(self, cells: LocalBlocks) -> None:
        height, width = cells.shape
        self.cells, self.judge_of = cells, cells.row_positions()
        self.sides = slice(0, height), slice(height, height + width)
        self.counts = np.concatenate([cells.row_counts, cells.column_counts])
        self.short_side = ENTRIES if width <= height else JUDGES
        self.short, self.long = self.sides[self.short_side], self.sides[1 - self.short_side]
        self.rows = cells if self.short_side == ENTRIES else transpose(cells)

    @cached_property
    def pattern(self) -> scipy.sparse.csr_array:
        rows = self.rows
        ones = np.ones(rows.nnz, np.float32)  # a product takes the precision of the other factor
        return scipy.sparse.csr_array((ones, rows.indices, rows.indptr), shape=rows.shape)

    def sums(self, values: Array) -> Array:
        """Each judge's and each entry's sum of a value for each mark."""
        codes = zip((self.judge_of, self.cells.indices), self.cells.shape, strict=True)
        return np.concatenate([np.bincount(code, values, size) for code, size in codes])

    def fitted(self, coefficients: Array) -> Array:
        row, col = (coefficients[side] for side in self.sides)
        return row[self.judge_of] + col[self.cells.indices]


class Ridge(ABC):
    """The equations at given `penalties`: the noise's variance over the judges' and entries'."""

    def __init__(self, design: Design, penalties: Array) -> None:
        self.design, self.penalties = design, penalties
        self.diagonal = design.counts + np.repeat(penalties, design.cells.shape)
        self.weights = 1 / self.diagonal[design.long]
        # The shorter side's mean is free: this multiple of 1 1' comes off its penalty.
        freed = penalties[design.short_side] / design.rows.shape[1]
        self.freed = float(freed) if penalties[JUDGES] else 0.0

    def solve(self, rhs: Array, tol: float = 1e-11) -> Array:
        """C rhs, for a vector."""
        design, out = self.design, np.empty(rhs.size)
        alone = self.weights * rhs[design.long]
        out[design.short] = self.solve_short(rhs[design.short] - design.pattern.T @ alone, tol)
        out[design.long] = alone - self.weights * (design.pattern @ out[design.short])
        return out

    @abstractmethod
    def solve_short(self, rhs: Array, tol: float) -> Array:
        """Solve the equations that remain for the shorter side."""

    @abstractmethod
    def effective_sizes(self) -> Array:
        """The degrees of freedom that the penalised judges and entries use up."""

    @abstractmethod
    def variances(self, shares: Array, pools: Array) -> Array:
        """Those of each row less its pool's level, and of each col plus that level.

        `pools` labels the coefficients, and a level is the sum of `shares` times coefficients.
        """

    @abstractmethod
    def entry_draws(self, count: int, rng: np.random.Generator) -> Array:
        """`count` columns of errors in col, with covariance C."""

    def draw_long(self, short: Array, rng: np.random.Generator) -> Array:
        """Errors on the longer side that go with these on the shorter."""
        weights = self.weights.astype(np.float32)[:, None]
        draws = rng.standard_normal((weights.size, short.shape[1]), np.float32)
        draws *= np.sqrt(weights)
        draws -= weights * (self.design.pattern @ short)
        return draws
