"""One fit of mark = row[judge] + spread[judge] * (col[entry] + residual), and its errors."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consistent_core.canonical.kind import Kind, Standardising
from consistent_core.canonical.links import item_components, user_components
from consistent_core.canonical.solver import solve_offsets
from consistent_core.data.blocks import Blocks, LocalBlocks, pointers
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.judges.factored import FactoredRidge
from consistent_core.judges.reml import random_effects
from consistent_core.judges.ridge import ENTRIES, JUDGES, Design, Ridge
from consistent_core.runtime.arrays import Array

MOST_WITH_EXACT_ERRORS = 5_000  # judges or entries, whichever are fewer
TIE = 1e-9  # relative to the spread of the marks
SOLVER_TOL = 1e-12  # well below a tie
_NO_SHRINKAGE = 1e-8  # too little to keep the equations of least squares from being singular


@dataclass(frozen=True)
class Method:
    """What is fitted, and whether by random effects or by least squares."""

    kind: Kind
    shrinkage: float
    pooled: bool


class Panel:
    """The fit, in logarithms under "unit". Judges and entries without marks are left out.

    A pool is the judges and entries whose levels can be compared: under least squares a group,
    and under random effects all of them. Given `penalties`, no variance is estimated.
    """

    def __init__(self, marks: Ratings, method: Method, penalties: Array | None = None) -> None:
        if method.kind.multiplicative and marks.extremes[0] == 0:
            cell = marks.describe_cell(int(marks.by_user.values.argmin()))
            raise InputError(f"'unit' cannot read a mark of 0 ({cell}) as a low mark; use 'shift'")
        self.marks, self.method, self.penalties = _without_empty(marks), method, penalties
        self.cells = cells = self.marks.by_user
        self.groups = _largest_first(item_components(cells))
        self.judge_groups = user_components(cells, self.groups)
        self.freedom = cells.nnz - sum(cells.shape) + int(self.groups.max()) + 1
        self.has_spreads = isinstance(method.kind, Standardising)
        self.counted = np.ones(cells.shape[0], bool)  # the judges whose marks enter the fit

        solve = self._random_effects if method.pooled else self._least_squares
        parts = method.kind.decompose(self.marks, solve, None)
        self.row = method.kind.to_additive(parts.row)
        self.spread = np.ones(self.row.size) if parts.spread is None else parts.spread

        self.pools, self.judge_pools = (
            labels * (not method.pooled) for labels in (self.groups, self.judge_groups)
        )
        weights = self.counted * 1.0 if method.pooled else cells.row_counts
        self._shares = weights / np.bincount(self.judge_pools, weights)[self.judge_pools]
        self.level, self.pool_spread = (
            np.bincount(self.judge_pools, self._shares * part) for part in (self.row, self.spread)
        )

    def _least_squares(self, blocks: Blocks) -> tuple[Array, Array, Blocks]:
        row, self.col, residuals = solve_offsets(blocks, self.method.shrinkage, SOLVER_TOL)
        self.values, self.residuals = blocks.local.values, residuals.local.values
        squares = float(self.residuals @ self.residuals)
        self.noise = math.sqrt(squares / self.freedom) if self.freedom else math.nan
        return row, self.col, residuals

    def _random_effects(self, blocks: Blocks) -> tuple[Array, Array, Blocks]:
        cells = blocks.local
        self.values = cells.values
        if self.has_spreads and cells.values.any():
            # A judge without a spread has no standardised marks: zeros would pass for average ones.
            self.counted = np.add.reduceat(np.abs(cells.values), cells.indptr[:-1]) > 0
        kept = self.counted.repeat(cells.row_counts)
        if not self.counted.all():
            cells = cells.where(kept)
        design, middle = Design(cells), cells.values[0]
        fit = random_effects(
            design, cells.values - middle, self.freedom, self.method.shrinkage, self.penalties
        )
        self.ridge, self.penalties, self.noise = fit.ridge, fit.ridge.penalties, fit.noise**0.5
        row, col = (fit.coefficients[side] for side in design.sides)
        level = row[self.counted].mean()
        row, self.col = self.counted * (row - level) + middle, col + level
        self.residuals = np.zeros(kept.size)
        self.residuals[kept] = fit.residuals
        if cells.column_counts.max() == 1:  # nothing tells leniency or noise from quality
            self.noise = math.nan
            if not self.method.shrinkage:
                row[:], self.residuals[:] = middle, 0
                self.col[cells.indices] = cells.values - middle
        return row, self.col, blocks.local.with_values(self.residuals)

    @cached_property
    def ridge(self) -> Ridge | None:
        """The equations behind the fit, unless they are least squares' and too large."""
        return self.factored(self.method.shrinkage)

    def factored(self, shrinkage: float) -> FactoredRidge | None:
        """The equations of least squares, or None if they are too large to factorise."""
        if min(self.cells.shape) > MOST_WITH_EXACT_ERRORS:
            return None
        groups = np.concatenate([self.judge_groups, self.groups])
        if shrinkage < _NO_SHRINKAGE:
            return FactoredRidge(Design(self.cells), np.zeros(2), groups)
        return FactoredRidge(Design(self.cells), np.array([0, shrinkage]))

    @property
    def has_errors(self) -> bool:
        return not math.isnan(self.noise) and self.ridge is not None

    @cached_property
    def errors(self) -> tuple[Array, Array]:
        """The standard errors of each row less its pool's level, and of each col plus it."""
        judges, entries = self.cells.shape
        if not self.has_errors or self.ridge is None:
            return np.full(judges, np.nan), np.full(entries, np.nan)
        shares = np.concatenate([self._shares, np.zeros(entries)])
        variances = self.ridge.variances(shares, np.concatenate([self.judge_pools, self.pools]))
        errors = self.noise * np.sqrt(variances)
        return errors[:judges], errors[judges:]

    def error_of(self, entries: Array, factors: Array) -> float:
        """The standard error of a weighted sum of the cols of entries in one pool."""
        assert self.ridge is not None
        shares = factors.sum() * self._shares * (self.judge_pools == self.pools[entries[0]])
        contrast = np.concatenate([shares, np.bincount(entries, factors, self.col.size)])
        return self.noise * math.sqrt(max(contrast @ self.ridge.solve(contrast), 0))

    def variances(self) -> dict[str, float]:
        """Least squares has no variances of judges and entries: it gives those of its estimates."""
        noise = self.noise**2
        if self.penalties is not None:
            judge, entry = noise / self.penalties[[JUDGES, ENTRIES]]
        else:
            spread = np.where(self.spread > 0, self.spread, 1)
            judge = np.var((self.row - self.level[self.judge_pools]) / spread)
            entry = np.var(self.col)
        return {"judge": float(judge), "entry": float(entry), "noise": noise}

    def as_marks(self, additive: Array) -> Array:
        return self.method.kind.from_additive(additive)

    def from_average_judge(self, col: Array, pools: Array) -> Array:
        """The marks that the average judges of these pools would give to entries at `col`."""
        return self.as_marks(self.level[pools] + self.pool_spread[pools] * col)

    def from_judges(self, judges: Array, col: Array) -> Array:
        """The marks that these judges would give to entries at `col`."""
        return self.as_marks(self.row[judges] + self.spread[judges] * col)

    @cached_property
    def scores(self) -> Array:
        return self.from_average_judge(self.col, self.pools)

    @property
    def slopes(self) -> Array:
        """How fast each score grows with its col."""
        return self.scores if self.method.kind.multiplicative else self.pool_spread[self.pools]

    @cached_property
    def corrected(self) -> Array:
        """Each mark on the scale of col, without its judge's leniency."""
        return self.col[self.cells.indices] + self.residuals

    def entry_means(self, values: Array) -> Array:
        """Each entry's mean of a value for each mark."""
        return np.bincount(self.cells.indices, values) / self.cells.column_counts

    @cached_property
    def tie(self) -> float:
        """The largest gap between two values of `col` that may be rounding."""
        size = max(np.abs(self.col).max(), np.abs(self.residuals).max())
        varied = self.spread > 0
        level = (np.abs(self.row[varied]) / self.spread[varied]).max(initial=0.0)
        return TIE * size + 8 * np.spacing(level + self.method.kind.multiplicative)


def _without_empty(marks: Ratings) -> Ratings:
    if not (marked := marks.by_user.column_counts > 0).all():
        marks = marks.on_items(Ids(marks.item_ids[marked], marks.items.axis))
    cells = marks.by_user
    if (active := cells.row_counts > 0).all():
        return marks
    indptr = pointers(cells.row_counts[active])
    kept = LocalBlocks(indptr, cells.indices, cells.values, cells.shape[1])
    return Ratings(Ids(marks.user_ids[active], marks.users.axis), marks.items, kept)


def _largest_first(labels: Array) -> Array:
    """Number the distinct labels from 0, by falling frequency."""
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[groups]
