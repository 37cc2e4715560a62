"""Ratings in canonical form, whatever the kind, and the way back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from consistent_core.canonical.kind import Kind, Solve, kind_named
from consistent_core.canonical.solver import remove_offsets, solve_offsets
from consistent_core.data.blocks import Blocks
from consistent_core.data.conversion import as_numbers
from consistent_core.data.ratings import Canonical, Ratings, as_ratings
from consistent_core.errors import InputError, check_number
from consistent_core.kernels.restoring import AFFINE, Scales, restore_pairs, restored
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_slices, threads_for
from consistent_core.storage.state import Axes


@dataclass(frozen=True, eq=False)
class Form:
    """Ratings split into canonical `ratings` and what a choice of scale can alter.

    The `kind` says how `row`, `col` and `spread` bring canonical values back; under "order" that
    only comes near the observed ratings.
    A user without ratings has the median `row` and `spread`, and such an item the neutral `col`.
    """

    kind: str
    ratings: Ratings
    row: Annotated[Array, Axes("users")]
    col: Annotated[Array, Axes("items")]
    spread: Annotated[Array | None, Axes("users")]

    def __post_init__(self) -> None:
        if (self.spread is None) == (self.rules.formula == AFFINE):
            raise ValueError(f"spread does not go with the kind {self.kind!r}")

    @cached_property
    def rules(self) -> Kind:
        """The class behind `kind`."""
        return kind_named(self.kind)

    @property
    def neutral(self) -> float:
        """What a missing cell of C stands for."""
        return self.rules.neutral

    def restore(self, users: Any, items: Any, values: Any) -> Array:
        """Canonical `values` for these pairs of ids, back on the caller's scale.

        Parameters
        ----------
        users, items : ids
            Sequences of one length, or one id that goes with all.
        values : array or float
        """
        rows, columns = self.ratings.pair_positions(users, items)
        canonical = as_numbers(values)
        if canonical.shape not in ((1,), rows.shape):
            raise InputError(f"there are {rows.size} pairs but {canonical.size} values")
        return self.restore_positions(rows, columns, canonical)

    def restore_positions(self, rows: Array, columns: Array, values: Array | float) -> Array:
        """Like `restore`, for positions that broadcast; -1 is an unknown user or item."""
        scales, values = self.scales, np.asarray(values, np.float64)
        if rows.ndim == 1 and rows.shape == columns.shape == values.shape:
            out = np.empty(rows.size)
            if restore_into(scales, rows, columns, values, out):
                return out
        parts = self.parts(rows, columns)
        return restored(scales.kind, parts["row"], parts["col"], parts.get("spread"), values)

    def restoring_line(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The base and gain by which each pair's canonical value c becomes base + gain * c.

        A pair with an unknown id is restored at the neutral value, so its gain is 0.
        """
        known = (rows | columns) >= 0
        bases = self.restore_positions(rows, columns, np.where(known, 0.0, self.neutral))
        return bases, known * (self.restore_positions(rows, columns, np.ones(rows.size)) - bases)

    @cached_property
    def scales(self) -> Scales:
        """The formula, `row`, `col` and `spread` for compiled code."""
        spread = np.empty(0) if self.spread is None else self.spread
        return Scales(self.rules.formula, self.row, self.col, spread)

    def parts(self, rows: Array, columns: Array) -> dict[str, Array]:
        """`row`, `col` and, if there is one, `spread` at these positions; -1 is unknown."""
        parts = {"row": self.row[rows], "col": self.col[columns]}
        if self.spread is not None:
            parts["spread"] = self.spread[rows]
        parts["col"][columns < 0] = self.neutral
        if (unknown := rows < 0).any():
            for name, median in self._median_user.items():
                parts[name][unknown] = median
        return parts

    def fold_in(self, ratings: Ratings) -> "Form":
        """The form of other users' ratings of the same items, with `col` held fixed."""

        def solve(blocks: Blocks) -> tuple[Array, Array, Blocks]:
            col = self.rules.to_additive(self.col)
            row, residuals = remove_offsets(blocks, col)
            return row, col, residuals

        return _decompose(ratings, self.kind, solve, self)

    @cached_property
    def _median_user(self) -> dict[str, float]:
        rated = self.ratings.blocks.row_counts > 0
        named = {"row": self.row, "spread": self.spread}
        chosen = rated if rated.any() else ~rated  # users without ratings hold the medians
        return {name: float(np.median(a[chosen])) for name, a in named.items() if a is not None}


def canonicalize(
    ratings: Any, kind: str = "shift", item_shrinkage: float = 0.0, tol: float = 1e-10
) -> Form:
    """Bring ratings to the form that a change of scale cannot alter.

    Parameters
    ----------
    ratings : Ratings, or anything that `fit` takes
    kind : {"shift", "unit", "affine", "order"}, default="shift"
        The change: adding a constant, multiplying by one, both, or any that keeps a user's order.
    item_shrinkage : float, default=0.0
        Adds that multiple of `|col|^2` to the least squares. It keeps consistency for users only.
    tol : float, default=1e-10
        Every row and column mean of C (of log C under "unit") is within `tol` times the root mean
        square of C from its exact value.
    """
    kind_named(kind)
    shrinkage = check_number("item_shrinkage", item_shrinkage)
    tol = check_number("tol", tol, positive=True)
    return _decompose(as_ratings(ratings), kind, lambda b: solve_offsets(b, shrinkage, tol), None)


def restore_into(scales: Scales, rows: Array, columns: Array, values: Array, out: Array) -> bool:
    """`restore_pairs` on as many threads as the job deserves."""
    if threads_for(out.size) == 1:
        return restore_pairs(scales, rows, columns, values, out)

    def restore(part: slice) -> bool:
        return restore_pairs(scales, rows[part], columns[part], values[part], out[part])

    return all(run_slices(restore, out.size))


def _decompose(ratings: Ratings, name: str, solve: Solve, fitted: Form | None) -> Form:
    kind = kind_named(name)
    parts = kind.decompose(ratings, solve, None if fitted is None else fitted.col)
    mark = Canonical(kind.kind_of_subsets, kind.neutral)
    form = Form(name, replace(ratings, blocks=parts.canonical, canonical=mark), *parts[1:])
    if (empty := ratings.blocks.row_counts == 0).any():
        for part, median in (fitted or form)._median_user.items():
            getattr(form, part)[empty] = median
    return form
