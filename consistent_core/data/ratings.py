"""Ratings: ids, the pattern of who rated what, and values, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from consistent_core.data import frames
from consistent_core.data.assembly import group_by_row, sort_and_merge, transpose
from consistent_core.data.blocks import Blocks, LocalBlocks, keep_cells, pointers
from consistent_core.data.ids import Ids
from consistent_core.errors import InputError, InputTypeError, check_choice
from consistent_core.kernels.offsets import row_moments
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import run_tasks, threads_for

DUPLICATE_RULES = ("raise", "last", "mean")
LARGEST_RATING = 1e100  # squares and their sums must stay within float64
LONGEST_AXIS = 2**31 - 1
_BYTES_PER_ID = 64  # an id, its counts and the offsets of the simplest model


class Canonical(NamedTuple):
    """What a model may know of ratings that are the canonical form of others."""

    kind: str  # the kind that makes a subset of them canonical again
    neutral: float  # what a missing cell stands for


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """A sparse matrix with a row for each user and a column for each item. Zero is a rating.

    Build one with `from_triples`, `from_sparse`, `from_dense`, `from_frame` or `read_ratings`.
    It never changes, and shares no memory with the caller's arrays.
    """

    users: Ids
    items: Ids
    blocks: Blocks
    canonical: Canonical | None = None

    @classmethod
    def from_triples(
        cls, users: Any, items: Any, values: Any, duplicates: str = "raise"
    ) -> "Ratings":
        """Ratings from three sequences of equal length. Ids are integers or strings.

        A repeated (user, item) pair is an error, unless `duplicates` is "last" or "mean".
        """
        numbers = as_numbers(values)
        axes = [(users, "user"), (items, "item")]
        if threads_for(numbers.size) > 1:
            coded = run_tasks(lambda axis: frames.factorize_column(*axis), axes)
        else:
            coded = [frames.factorize_column(*axis) for axis in axes]
        return cls.from_codes(*coded[0], *coded[1], numbers, duplicates)

    @classmethod
    def from_codes(
        cls, users: Ids, rows: Array, items: Ids, columns: Array, values: Array, duplicates: str
    ) -> "Ratings":
        """For readers and adapters: `rows` and `columns` are uint32 positions, taken on trust."""
        if not rows.shape == columns.shape == values.shape:
            raise InputError(
                "users, items and ratings must be flat and of the same length, not "
                f"{rows.size}, {columns.size} and {' x '.join(map(str, values.shape))}"
            )
        _require_some(values.size)
        grouped = group_by_row(rows, columns, values, (len(users), len(items)))
        return cls._checked(users, items, grouped, duplicates)

    @classmethod
    def from_sparse(cls, matrix: Any, duplicates: str = "raise") -> "Ratings":
        """Ratings from any SciPy sparse format. Every stored cell counts; ids are positions."""
        if not scipy.sparse.issparse(matrix):
            raise InputTypeError(f"expected a SciPy sparse matrix, not {type(matrix).__name__}")
        users, items = position_ids(matrix.shape)
        if matrix.format == "csr":
            indptr, indices = checked_pattern(matrix)
            values = as_numbers(matrix.data[: indices.size]).copy()
            rows = LocalBlocks(indptr, indices.copy(), values, len(items))
            return cls._checked(users, items, rows, duplicates)
        cells = _stored_cells(matrix)
        row, column = (
            checked_positions(cells.row, len(users)),
            checked_positions(cells.col, len(items)),
        )
        return cls.from_codes(users, row, items, column, as_numbers(cells.data), duplicates)

    @classmethod
    def from_dense(cls, table: Any) -> "Ratings":
        """Ratings from a 2-D array in which NaN (or a mask) means missing. Ids are positions."""
        if np.ma.isMaskedArray(table):
            table = np.ma.filled(table.astype(np.float64), np.nan)
        numbers = as_numbers(table)
        users, items = position_ids(numbers.shape)
        observed = ~np.isnan(numbers)
        indices = np.broadcast_to(np.arange(len(items), dtype=np.uint32), numbers.shape)[observed]
        rows = LocalBlocks(pointers(observed.sum(axis=1)), indices, numbers[observed], len(items))
        return cls._checked(users, items, rows, "raise")

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        user: Any = "user",
        item: Any = "item",
        rating: Any = "rating",
        duplicates: str = "raise",
    ) -> "Ratings":
        """Ratings from three named columns of a pandas, Polars or Arrow table."""
        users, items, values = (frames.column(frame, name) for name in (user, item, rating))
        return cls.from_triples(users, items, values, duplicates)

    @classmethod
    def _checked(cls, users: Ids, items: Ids, rows: LocalBlocks, duplicates: str) -> "Ratings":
        check_choice("duplicates", duplicates, DUPLICATE_RULES)
        _require_some(rows.nnz)
        check_values(rows.values, cls(users, items, rows).describe_cell)
        rows, repeated = sort_and_merge(rows, average=duplicates == "mean")
        if repeated and duplicates == "raise":
            raise RepeatedPairError(f"{users.name(repeated[0])} rated {items.name(repeated[1])}")
        return cls(users, items, rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.shape

    @property
    def nnz(self) -> int:
        return self.blocks.nnz

    @property
    def user_ids(self) -> Array:
        return self.users.values

    @property
    def item_ids(self) -> Array:
        return self.items.values

    @property
    def by_user(self) -> LocalBlocks:
        """The CSR arrays themselves. They must not be changed."""
        return self.blocks.local

    @cached_property
    def by_item(self) -> LocalBlocks:
        """A transposed copy, made on first use."""
        return transpose(self.by_user)

    @cached_property
    def user_moments(self) -> Array:
        """Each user's mean and standard deviation, as two columns; 0 without ratings."""
        return self.blocks.gather(row_moments)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        lows, highs = zip(*self.blocks.collect(_extremes), strict=True)
        return float(min(lows)), float(max(highs))

    def to_sparse(self) -> scipy.sparse.csr_array:
        """A copy as CSR, in the order of `user_ids` and `item_ids`, with zeros stored."""
        rows = self.by_user
        index = np.int32 if self.nnz <= LONGEST_AXIS else np.int64
        arrays = rows.values.copy(), rows.indices.astype(index), rows.indptr.astype(index)
        return scipy.sparse.csr_array(arrays, shape=self.shape)

    def to_triples(self) -> tuple[Array, Array, Array]:
        """(users, items, values) with the caller's ids, sorted by user and then by item."""
        rows = self.by_user
        return (
            self.user_ids.repeat(rows.row_counts),
            self.item_ids[rows.indices],
            rows.values.copy(),
        )

    def with_values(self, values: Array) -> "Ratings":
        """The same ids and pattern with other float64 values, in the order of `to_triples`."""
        return Ratings(self.users, self.items, self.by_user.with_values(values))

    def subset(self, keep: Array) -> "Ratings":
        """The ratings where `keep`, in the order of `to_triples`, is true. All ids stay."""
        rows = self.by_user
        kept = LocalBlocks(*keep_cells(rows.indptr, rows.indices, rows.values, keep), self.shape[1])
        return Ratings(self.users, self.items, kept, self.canonical)

    def on_items(self, items: Ids) -> "Ratings":
        """These ratings with `items` for columns; ratings of any other item are left out."""
        rows = self.by_user
        columns = items.positions(self.item_ids)[rows.indices]
        indptr, indices, values = keep_cells(rows.indptr, columns, rows.values, columns >= 0)
        moved = LocalBlocks(indptr, indices.astype(np.uint32), values, len(items))
        return Ratings(self.users, items, moved, self.canonical)

    def with_position_ids(self) -> "Ratings":
        """The same matrix with ids 0, 1, ... on both axes."""
        return Ratings(*position_ids(self.shape), self.blocks, self.canonical)

    def pair_positions(self, users: Any, items: Any) -> tuple[Array, Array]:
        """Positions of pairs of ids, -1 if absent. A single id, not in a list, goes with all."""
        rows, columns = self.users.positions(users), self.items.positions(items)
        if rows.size == columns.size:
            return rows, columns
        if np.isscalar(users):
            return rows.repeat(columns.size), columns
        if np.isscalar(items):
            return rows, columns.repeat(rows.size)
        raise InputError(
            f"users and items must be of the same length, not {rows.size} and {columns.size}"
        )

    def describe_cell(self, cell: int) -> str:
        """Whose rating of what is stored at `cell`, for messages."""
        rows, columns = self.by_user.pairs_at(np.array([cell]))
        return f"{self.users.name(rows.item())}, {self.items.name(columns.item())}"

    def __repr__(self) -> str:
        return f"<Ratings: {self.nnz:,} by {self.shape[0]:,} users of {self.shape[1]:,} items>"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Ratings":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Ratings, (self.users, self.items, self.blocks, self.canonical)


class RepeatedPairError(InputError):
    """A user rated an item more than once. The argument names one such pair."""

    def __str__(self) -> str:
        return (
            f"repeated pair: {self.args[0]} more than once; choose duplicates='last' or 'mean' "
            "(--duplicates on the command line)"
        )


def as_ratings(data: Any) -> Ratings:
    """Ratings from whatever the public functions accept in their place."""
    if isinstance(data, Ratings):
        return data
    if scipy.sparse.issparse(data):
        return Ratings.from_sparse(data)
    if frames.is_frame(data):
        return Ratings.from_frame(data, *frames.role_columns(data))
    if isinstance(data, list) or hasattr(data, "__array__"):
        return Ratings.from_dense(data)
    raise InputTypeError(
        "expected Ratings, a SciPy sparse matrix, an array with NaN or a three-column frame, not "
        f"{type(data).__name__}; see read_ratings for files and Ratings.from_triples for sequences"
    )


def as_numbers(values: Any) -> Array:
    """`values` as a contiguous float64 array, which may be the caller's own."""
    if np.ma.is_masked(values):
        raise InputError("some ratings are masked: leave those triples out")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"they are {array.dtype}")
        return np.ascontiguousarray(array, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputTypeError(f"ratings must be real numbers: {error}") from None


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


def _stored_cells(matrix: Any) -> Any:
    """The matrix as COO, with its stored zeros, which SciPy drops from the DIA format."""
    if matrix.format != "dia":
        return matrix.tocoo()
    numbers = np.arange(1, matrix.data.size + 1).reshape(matrix.data.shape)
    cells = scipy.sparse.dia_array((numbers, matrix.offsets), shape=matrix.shape).tocoo()
    cells.data = matrix.data.ravel()[cells.data - 1]
    return cells


def _extremes(indptr: Array, indices: Array, values: Array) -> tuple[float, float]:
    return values.min(initial=np.inf), values.max(initial=-np.inf)


def _require_some(count: int) -> None:
    if count == 0:
        raise InputError("there are no ratings: the data are empty")
