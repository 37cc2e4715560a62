"""M = row[u] * col[i] * C: the shift form of the logarithms, with zeros set aside and put back."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from consistent_core.canonical.kind import Kind, Parts, Solve
from consistent_core.data.blocks import Block, Blocks, ByRow, keep_cells
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.kernels.restoring import UNIT
from consistent_core.runtime.arrays import Array

_MANY_ZEROS = 0.01


class Unit(Kind):
    formula = UNIT
    user_claims = frozenset({"user_scale"})
    item_claims = frozenset({"item_scale"})
    neutral = 1.0
    floor = 0.0
    kind_of_subsets = "unit"
    multiplicative = True
    suits_tensors = True

    def decompose(self, ratings: Ratings, solve: Solve, fixed_col: Array | None) -> Parts:
        blocks = ratings.blocks
        if ratings.extremes[0] < 0:
            raise _negative_error(_first_negative(ratings))
        if fixed_col is not None and not fixed_col.all():
            # An item with col 0 says nothing of a user's scale.
            blocks = blocks.map(_times_columns, (fixed_col > 0).astype(np.float64))
        zeros = blocks.reduce(_count_zeros)
        if fixed_col is None and zeros:
            _warn_of_zeros(zeros / blocks.nnz)
        positive = self.links(blocks) if zeros else blocks
        log_row, log_col, log_canonical = solve(positive.map(_logarithms))
        if max(np.abs(log_row).max(), np.abs(log_col).max()) > 340:
            raise InputError(
                "under 'unit' the scales of these ratings span more than float64 can hold"
            )
        row, col = np.exp(log_row), np.exp(log_col) if fixed_col is None else fixed_col
        if not zeros:
            return Parts(log_canonical.map(_exponentials), row, col)
        if log_canonical.reduce(_count_zeros) == positive.nnz:  # exact, which dividing would spoil
            canonical = blocks.map(_signs)
        else:
            canonical = blocks.map(_divide_by_scales, ByRow(row), np.where(col > 0, col, 1))
        row[(positive.row_counts == 0) & (blocks.row_counts > 0)] = 0
        if fixed_col is None:
            col[(positive.column_counts == 0) & (blocks.column_counts > 0)] = 0
        return Parts(canonical, row, col)

    def links(self, blocks: Blocks) -> Blocks:
        return blocks.restructure(_without_zeros)

    def counted(self, values: Array, describe: Callable[[int], str]) -> Any:
        lowest = int(values.argmin())
        if values[lowest] > 0:
            return slice(None)
        if values[lowest] < 0:
            raise _negative_error(f"{describe(lowest)} has {values[lowest]:g}")
        _warn_of_zeros(float(np.mean(values == 0)))
        return values > 0

    def to_additive(self, values: Array) -> Array:
        """A scale of 0, which only zeros have, counts as neutral."""
        return np.log(values, out=np.zeros(values.shape), where=values > 0)

    def from_additive(self, offsets: Array) -> Array:
        return np.exp(offsets)

    def item_part(self, col: Array) -> tuple[Array | None, Array | float]:
        return col, -1.0


KIND = Unit()


def _negative_error(where: str) -> InputError:
    return InputError(f"'unit' cannot take negative ratings, and {where}; use 'shift'")


def _warn_of_zeros(share: float) -> None:
    if share > _MANY_ZEROS:
        warnings.warn(
            f"{share:.0%} of the ratings are 0, which 'unit' leaves out instead of reading as low "
            "ratings; use 'shift' to count them",
            stacklevel=5,
        )


def _first_negative(ratings: Ratings) -> str:
    row = int(ratings.blocks.gather(_has_negative).argmax())
    cells = ratings.blocks.take(np.array([row]))
    at = cells.values.argmin()
    item = ratings.items.name(int(cells.indices[at]))
    return f"{ratings.users.name(row)} gave {item} {cells.values[at]:g}"


def _has_negative(indptr: Array, indices: Array, values: Array) -> Array:
    return np.diff(keep_cells(indptr, indices, values, values < 0)[0]) > 0


def _count_zeros(indptr: Array, indices: Array, values: Array) -> int:
    return int(np.count_nonzero(values == 0))


def _without_zeros(indptr: Array, indices: Array, values: Array) -> Block:
    return keep_cells(indptr, indices, values, values != 0)


# NumPy vectorises log and exp, and Numba does not.
def _logarithms(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    np.log(values, out=out)


def _exponentials(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    np.exp(values, out=out)


def _signs(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    np.sign(values, out=out)


def _times_columns(indptr: Array, indices: Array, values: Array, col: Array, out: Array) -> None:
    np.multiply(values, col[indices], out=out)


def _divide_by_scales(
    indptr: Array, indices: Array, values: Array, row: Array, col: Array, out: Array
) -> None:
    np.divide(values, row.repeat(np.diff(indptr)) * col[indices], out=out)
