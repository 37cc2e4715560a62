"""Whether a frame or an array has a rating on each row, or is a table of users by items.

Where both readings are possible, the caller is asked to name the constructor.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from consistent_core.data import frames
from consistent_core.data.columns import ROLES
from consistent_core.data.conversion import as_array, as_numbers, as_table, library_of
from consistent_core.data.times import is_stamp
from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.arrays import Array

_STARS = 11  # distinct values on a scale from 0 to 10
_MARKS = 101  # and on one from 0 to 100
_MOST_FIELDS = 8  # of a row with ids, a rating, a time and the like


def named_roles(
    user: Any, item: Any, rating: Any, time: Any
) -> tuple[dict[str, Any], Sequence[str]]:
    """The columns that the arguments of `from_frame` name, and the roles to look for."""
    given = {"user": user, "item": item, "rating": rating, "time": time}
    named = {role: name for role, name in given.items() if name is not None and name is not ...}
    return named, ROLES[:2] if rating is None else ROLES


def rating_columns(frame: Any, user: Any, item: Any, rating: Any, time: Any) -> dict[str, Any]:
    """The column for each role, from the arguments of `from_frame`. Events have no "rating"."""
    found, guessed = frames.find_columns(frame, *named_roles(user, item, rating, time))
    if guessed & {"user", "item"} and _may_be_wide(frame, found, guessed):
        raise InputError(
            f"the frame with the columns {frames.column_names(frame)[:20]} may be a table with a "
            "column for each item: if so, give the columns of ratings to Ratings.from_dense; if it "
            "has a rating on each row, name its columns in Ratings.from_frame"
        )
    if "rating" in guessed:
        values = _as_floats(frames.column(frame, found["rating"]))
        if values is None or _are_stamps(values):
            raise InputError(
                f"the column {found['rating']!r} holds {'text' if values is None else 'times'}, it "
                "seems: name the ratings with rating= in Ratings.from_frame, or give rating=None "
                "for events"
            )
        if (values == 1).all():  # it only says that the event took place
            del found["rating"]
    return found


def checked_table(data: Any) -> Array:
    """A list or an array as a table. Refuses what may be triples, and not three items."""
    try:
        table = as_table(data)
    except InputTypeError as error:
        raise InputTypeError(f"{error}; for rows of ids, use Ratings.from_triples") from None
    if may_be_triples(table, isinstance(data, list) and bool(data) and type(data[0]) is tuple):
        raise InputError(
            f"these {len(table):,} x {table.shape[1]:,} numbers may be user and item ids with "
            "ratings, or a table of users by items: use Ratings.from_triples(users, items, values) "
            "or Ratings.from_dense(table)"
        )
    return table


def may_be_triples(table: Array, listed: bool = False) -> bool:
    """Whether these numbers may be ids with their ratings. `listed` rows came as tuples."""
    if table.ndim != 2 or not table.size:
        return False
    if any(map(_are_stamps, table.T[2:_MOST_FIELDS])) and _are_whole(table[:, :2]):
        return True
    if 2 <= table.shape[1] <= 4 and _are_whole(ids := table[:, :2]) and not _are_marks(table):
        # A table of stars repeats its few values; triples have many ids, or no repeated pair.
        few = max(np.unique(column).size for column in ids.T) <= _STARS
        is_full = (listed or table.shape[1] == 3) and not np.isnan(table).any()
        if not few or (is_full and (listed or len(np.unique(ids, axis=0)) == len(ids))):
            return True
    if 2 <= len(table) <= 3 and _are_whole(ids := table[:2]):  # perhaps [users, items, values]
        scale = _MARKS if len(table) == 2 else 2 * np.unique(table[2]).size
        return max(np.unique(row).size for row in ids) > min(max(scale, _STARS), _MARKS)
    return False


def refuse_padding(matrix: Any) -> None:
    """DIA and BSR fill their diagonals and blocks with zeros, which would count as ratings."""
    is_padded = matrix.format == "dia" or getattr(matrix, "blocksize", (1, 1)) != (1, 1)
    if is_padded and matrix.count_nonzero() < matrix.nnz:
        raise InputError(
            f"the zeros of a {matrix.format.upper()} matrix may be ratings or padding: if none "
            "is a rating, convert it with tocsr() and call eliminate_zeros(); otherwise build "
            "it as COO or CSR from the start"
        )


def _may_be_wide(frame: Any, found: Mapping[str, Any], guessed: set[str]) -> bool:
    """Whether the columns that were taken for ids by position may hold ratings instead."""
    index = frame.index if library_of(frame) == "pandas" else None
    if [str(name).lower() for name in found.values()] == list("uir"[: len(found)]):
        return False
    if index is not None and (index.name is not None or index.dtype.kind not in "iu"):
        return True  # its labels are probably the users
    taken = {role: _numbers_in(frame, found[role]) for role in guessed}
    ids = [values for role, values in taken.items() if role != "rating" and values is not None]
    if not all(map(_are_whole, ids)):
        return True
    if "item" not in guessed or taken["item"] is None or ("rating" in found) != ("rating" in taken):
        return False
    users = as_array(frames.column(frame, found["user"]), "user ids")
    if users.size > 2 and len(set(users.tolist())) == users.size:
        return True  # a row for each user
    if taken.get("user") is None or not users.size:
        return False
    ratings = taken.get("rating")  # ids that would fit on the ratings' scale may be ratings
    top = _STARS if ratings is None else max(_STARS, 2 * np.abs(ratings).max())
    return all(np.abs(values).max() < top and np.unique(values).size <= _MARKS for values in ids)


def _numbers_in(frame: Any, name: Any) -> Array | None:
    """A column as floats, or None if it holds text, even text that looks like numbers."""
    column = frames.column(frame, name)
    if any(isinstance(value, str) for value in as_array(column[:100], "values").tolist()):
        return None
    return _as_floats(column)


def _as_floats(column: Any) -> Array | None:
    try:
        return as_numbers(column)
    except InputTypeError:
        return None


def _are_stamps(values: Array) -> bool:
    if not values.size or not values.min() > 1e7:
        return False
    return all(is_stamp(f"{value:.0f}") for value in (values.min(), values.max()))


def _are_marks(table: Array) -> bool:
    """Whether four columns reach about equally high on a scale up to 100, as no ids would."""
    tops = table.max(axis=0)
    return tops.size == 4 and _STARS < 0.75 * tops.max() <= tops.min() and tops.max() < _MARKS


def _are_whole(values: Array) -> bool:
    return bool((values == np.floor(values)).all())
