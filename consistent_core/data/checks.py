"""The limits of a matrix of ratings, and the checks that let kernels trust one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from consistent_core.data.ids import Ids
from consistent_core.errors import InputError, check_choice
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory

DUPLICATE_RULES = ("raise", "last", "mean", "sum", "count")
LARGEST_RATING = 1e100  # squares and their sums must stay within float64
LONGEST_AXIS = 2**31 - 1
_BYTES_PER_ID = 64  # an id, its counts and the offsets of the simplest model


class RepeatedPairError(InputError):
    """A user rated an item more than once. The argument names one such pair."""

    def __str__(self) -> str:
        return (
            f"repeated pair: {self.args[0]} more than once; choose duplicates='last', 'mean', "
            "'sum' or 'count' (--duplicates on the command line)"
        )


def duplicate_rule(duplicates: str | None, has_values: bool = True) -> str:
    """The checked rule for repeated pairs. By default events are counted and ratings refused."""
    if duplicates is None:
        return "raise" if has_values else "count"
    return check_choice("duplicates", duplicates, DUPLICATE_RULES)


def check_values(values: Array, describe: Callable[[int], str]) -> None:
    """Refuse NaN, infinity and extreme sizes; describe(position) says where a value is."""
    largest = np.maximum(values.max(), -values.min())
    if not largest <= LARGEST_RATING:
        cell = int(np.argmin(np.abs(values) <= LARGEST_RATING))
        raise InputError(
            f"rating {values[cell]} ({describe(cell)}) is not a finite number of size at most "
            f"{LARGEST_RATING:g}; leave missing ratings out"
        )
    if 0 < largest < 1 / LARGEST_RATING:
        raise InputError(f"the largest rating has size {largest:g}: scale them to 1e-100 or more")


def position_ids(shape: tuple[int, ...]) -> tuple[Ids, Ids]:
    """Ids 0, 1, ... for both axes of a matrix."""
    check_shape(shape)
    return Ids(np.arange(shape[0]), "user"), Ids(np.arange(shape[1]), "item")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"expected a matrix with two axes, not shape {shape}")
    size = f"a {shape[0]:,} x {shape[1]:,} matrix"
    require_memory(_BYTES_PER_ID * sum(shape), f"the rows and columns of {size}, even if empty,")
    if max(shape) > LONGEST_AXIS:
        raise InputError(f"{size} is too large: the limit is {LONGEST_AXIS:,} rows or columns")


def checked_pattern(matrix: Any) -> tuple[Array, Array]:
    """A CSR matrix's indptr and indices as kernels take them. SciPy does not check their range."""
    indptr = matrix.indptr.astype(np.int64)
    stored = min(matrix.indices.size, matrix.data.size)
    if (
        indptr.size != matrix.shape[0] + 1
        or indptr[0] != 0
        or indptr[-1] > stored
        or (np.diff(indptr) < 0).any()
    ):
        raise InputError("the sparse matrix is damaged: its indptr does not delimit its rows")
    return indptr, checked_positions(matrix.indices[: indptr[-1]], matrix.shape[1])


def checked_positions(positions: Array, size: int) -> Array:
    """`positions` as uint32, without a copy if possible, provided that all are below `size`."""
    unsigned = np.ascontiguousarray(positions).view(f"u{positions.itemsize}")
    if unsigned.size and unsigned.max() >= size:
        raise InputError(
            f"the sparse matrix is damaged: index {positions[unsigned.argmax()]} is outside "
            f"0 to {size - 1}"
        )
    return unsigned.astype(np.uint32, copy=False)


def require_same_length(**columns: Array | None) -> None:
    shapes = {name: column.shape for name, column in columns.items() if column is not None}
    if len(set(shapes.values())) > 1:
        sizes = (f"{' x '.join(map(str, shape))} {name}" for name, shape in shapes.items())
        raise InputError(f"the columns must be flat and of the same length, not {', '.join(sizes)}")


def require_some(count: int) -> None:
    if count == 0:
        raise InputError("there are no ratings: the data are empty")
