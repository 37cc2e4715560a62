"""Ratings: ids, the pattern of who rated what, and values, checked once."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from consistent_core.data import frames
from consistent_core.data.assembly import group_by_row, sort_and_merge, transpose
from consistent_core.data.blocks import Blocks, LocalBlocks, pointers
from consistent_core.data.checks import (
    LONGEST_AXIS,
    RepeatedPairError,
    check_values,
    checked_pattern,
    checked_positions,
    duplicate_rule,
    position_ids,
    require_same_length,
    require_some,
)
from consistent_core.data.conversion import as_numbers, as_table
from consistent_core.data.ids import Ids
from consistent_core.data.layouts import checked_table, rating_columns, refuse_padding
from consistent_core.data.times import as_times
from consistent_core.errors import InputError, InputTypeError
from consistent_core.kernels.offsets import row_moments
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks, threads_for


class Canonical(NamedTuple):
    """What a model may know of ratings that are the canonical form of others."""

    kind: str  # the kind that makes a subset of them canonical again
    neutral: float  # what a missing cell stands for


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """A sparse matrix with a row for each user and a column for each item. Zero is a rating.

    Build one with `from_triples`, `from_sparse`, `from_dense`, `from_frame` or `read_ratings`.
    It never changes, and shares no memory with the caller's arrays.

    `times` is None, or a number for each rating, in the order of `to_triples`; only their order
    matters. `are_events` says that the values count events, such as clicks.
    """

    users: Ids
    items: Ids
    blocks: Blocks
    canonical: Canonical | None = None
    times: Array | None = None
    are_events: bool = False

    @classmethod
    def from_triples(
        cls,
        users: Any,
        items: Any,
        values: Any = None,
        duplicates: str | None = None,
        times: Any = None,
    ) -> "Ratings":
        """Ratings, or events, from sequences of equal length.

        Parameters
        ----------
        users, items : sequences of integers or strings
        values : sequence of numbers, default=None
            Without values each pair is an event, whose value is 1.
        duplicates : {"raise", "last", "mean", "sum", "count"}, default=None
            What to do with a repeated pair: by default "count" for events, and "raise" otherwise.
            With times, "last" is the latest, or the highest of those tied for it. "count" ignores
            the values. A merged pair keeps its latest time.
        times : sequence of numbers, datetimes or ISO 8601 text, default=None
            When each rating was given. Times turn a list into "what next".
        """
        numbers = None if values is None else as_numbers(values)
        axes = [(users, "user"), (items, "item")]
        if threads_for(length_hint(users)) > 1:
            coded = run_tasks(lambda axis: frames.factorize_column(*axis), axes)
        else:
            coded = [frames.factorize_column(*axis) for axis in axes]
        return cls.from_codes(*coded[0], *coded[1], numbers, duplicates, times)

    @classmethod
    def from_codes(
        cls,
        users: Ids,
        rows: Array,
        items: Ids,
        columns: Array,
        values: Array | None,
        duplicates: str | None,
        times: Any = None,
    ) -> "Ratings":
        """For readers and adapters: `rows` and `columns` are uint32 positions, taken on trust."""
        rule = duplicate_rule(duplicates, has_values=values is not None)
        times = None if times is None else as_times(times)
        require_same_length(users=rows, items=columns, ratings=values, times=times)
        require_some(rows.size)
        shape = len(users), len(items)
        grouped = group_by_row(
            rows, columns, np.ones(rows.size) if values is None else values, shape
        )
        if times is not None:
            times = group_by_row(rows, columns, times, shape).values
        return cls._checked(users, items, grouped, rule, times, are_events=values is None)

    @classmethod
    def from_sparse(cls, matrix: Any, duplicates: str | None = None) -> "Ratings":
        """Ratings from any SciPy sparse format. Every stored cell counts; ids are positions."""
        if not scipy.sparse.issparse(matrix):
            raise InputTypeError(f"expected a SciPy sparse matrix, not {type(matrix).__name__}")
        users, items = position_ids(matrix.shape)
        if matrix.format == "csr":
            indptr, indices = checked_pattern(matrix)
            values = as_numbers(matrix.data[: indices.size]).copy()
            rows = LocalBlocks(indptr, indices.copy(), values, len(items))
            return cls._checked(users, items, rows, duplicate_rule(duplicates))
        refuse_padding(matrix)
        cells = matrix.tocoo()
        row, column = (
            checked_positions(cells.row, len(users)),
            checked_positions(cells.col, len(items)),
        )
        return cls.from_codes(users, row, items, column, as_numbers(cells.data), duplicates)

    @classmethod
    def from_dense(cls, table: Any) -> "Ratings":
        """Ratings from a 2-D array in which NaN (or a mask) means missing. Ids are positions."""
        numbers = as_table(frames.collected(table))
        users, items = position_ids(numbers.shape)
        observed = ~np.isnan(numbers)
        indices = np.broadcast_to(np.arange(len(items), dtype=np.uint32), numbers.shape)[observed]
        rows = LocalBlocks(pointers(observed.sum(axis=1)), indices, numbers[observed], len(items))
        return cls._checked(users, items, rows, "raise")

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        user: Any = None,
        item: Any = None,
        rating: Any = ...,
        duplicates: str | None = None,
        time: Any = None,
    ) -> "Ratings":
        """Ratings, or events, from a pandas, Polars or Arrow table with one on each row.

        Parameters
        ----------
        frame : DataFrame, LazyFrame or Table
        user, item : column name, default=None
            By default the column with a usual name, such as `userId`, or else by position.
        rating : column name or None, default=...
            Found likewise by default. With None, or if no column could hold one, rows are events.
        duplicates : str, default=None
            As in `from_triples`.
        time : column name, default=None
            Times are used only when named.
        """
        frame = frames.collected(frame)
        names = rating_columns(frame, user, item, rating, time)
        users, items, values, times = (
            frames.column(frame, names[role]) if role in names else None
            for role in ("user", "item", "rating", "time")
        )
        return cls.from_triples(users, items, values, duplicates, times)

    @classmethod
    def _checked(
        cls,
        users: Ids,
        items: Ids,
        rows: LocalBlocks,
        rule: str,
        times: Array | None = None,
        are_events: bool = False,
    ) -> "Ratings":
        require_some(rows.nnz)
        if rule == "count":
            rows.values[:] = 1
        check_values(rows.values, cls(users, items, rows).describe_cell)
        by_time = rule == "last" and times is not None
        rows, repeated, times = sort_and_merge(rows, "latest" if by_time else rule, times)
        if repeated and rule == "raise":
            raise RepeatedPairError(f"{users.name(repeated[0])} rated {items.name(repeated[1])}")
        ratings = cls(users, items, rows, None, times, are_events or rule == "count")
        if repeated and rule == "sum":
            check_values(rows.values, ratings.describe_cell)
        return ratings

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
    def time_range(self) -> Array | None:
        """The earliest and the latest time, if there are any."""
        times = self.times
        return None if times is None or not times.size else np.array([times.min(), times.max()])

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
        return replace(self, blocks=self.by_user.with_values(values), canonical=None)

    def subset(self, keep: Array) -> "Ratings":
        """The ratings where `keep`, in the order of `to_triples`, is true. All ids stay."""
        kept = self.by_user.where(keep)
        return replace(self, blocks=kept, times=None if self.times is None else self.times[keep])

    def without(self, users: Any = None, items: Any = None) -> "Ratings":
        """These ratings with no trace of some users and items, so that a refit forgets them.

        Their ids go too, and so does any other id that only they had ratings with.

        Parameters
        ----------
        users, items : an id or a sequence of ids, default=None
            Ids that are not here are ignored.
        """
        rows = self.by_user
        gone_users, gone_items = _among(self.users, users), _among(self.items, items)
        kept = self.subset(~(gone_users.repeat(rows.row_counts) | gone_items[rows.indices]))
        left = kept.by_user
        if not left.nnz:
            raise InputError("there are no ratings left without these users and items")
        gone_users |= (left.row_counts == 0) & (rows.row_counts > 0)
        gone_items |= (left.column_counts == 0) & (rows.column_counts > 0)
        users = Ids(self.user_ids[~gone_users], "user")
        items = Ids(self.item_ids[~gone_items], "item")
        columns = (np.cumsum(~gone_items) - 1).astype(np.uint32)[left.indices]
        left = LocalBlocks(pointers(left.row_counts[~gone_users]), columns, left.values, len(items))
        return replace(kept, users=users, items=items, blocks=left, canonical=None)

    def on_items(self, items: Ids) -> "Ratings":
        """These ratings with `items` for columns; ratings of any other item are left out."""
        columns = items.positions(self.item_ids)
        kept = self.subset((columns >= 0)[self.by_user.indices])
        rows = kept.by_user
        indices = columns[rows.indices].astype(np.uint32)
        return replace(
            kept, items=items, blocks=LocalBlocks(rows.indptr, indices, rows.values, len(items))
        )

    def with_position_ids(self) -> "Ratings":
        """The same matrix with ids 0, 1, ... on both axes."""
        users, items = position_ids(self.shape)
        return replace(self, users=users, items=items)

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
        return Ratings, tuple(getattr(self, field.name) for field in fields(self))


def as_ratings(data: Any) -> Ratings:
    """Ratings from whatever the public functions accept in their place."""
    if isinstance(data, Ratings):
        return data
    if scipy.sparse.issparse(data):
        return Ratings.from_sparse(data)
    if frames.is_frame(data):
        return Ratings.from_frame(data)
    if isinstance(data, list) or hasattr(data, "__array__"):
        return Ratings.from_dense(checked_table(data))
    raise InputTypeError(
        "expected Ratings, a SciPy sparse matrix, an array with NaN or a frame, not "
        f"{type(data).__name__}; see read_ratings for files and Ratings.from_triples for sequences"
    )


def _extremes(indptr: Array, indices: Array, values: Array) -> tuple[float, float]:
    return values.min(initial=np.inf), values.max(initial=-np.inf)


def _among(known: Ids, ids: Any) -> Array:
    """For each known id, whether it is one of `ids`."""
    chosen = np.zeros(len(known), bool)
    if ids is not None:
        positions = known.positions(ids)
        chosen[positions[positions >= 0]] = True
    return chosen
