"""Columns of pandas, Polars and Arrow tables, none of which this package imports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from consistent_core.data.columns import find_roles, roles_by_name
from consistent_core.data.conversion import decoded, library_of
from consistent_core.data.ids import Ids, factorize, sort_codes
from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.arrays import Array

_DATE_TYPES = ("date", "timestamp")


def is_frame(data: Any) -> bool:
    return _is_lazy(data) or hasattr(data, "columns")


def collected(frame: Any) -> Any:
    """A Polars LazyFrame's result. It must be computed once, as its rows may come in any order."""
    return frame.collect() if _is_lazy(frame) else frame


def column_names(frame: Any) -> list[Any]:
    if not is_frame(frame):
        raise InputTypeError(
            f"expected a pandas, Polars or Arrow table, not {type(frame).__name__}"
        )
    if _is_lazy(frame):
        raise InputTypeError("a LazyFrame cannot be used here: call its collect() first")
    return list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)


def column(frame: Any, name: Any) -> Any:
    names = column_names(frame)
    if names.count(name) != 1:
        problem = "more than one column" if name in names else "no column"
        raise InputError(f"the frame has {problem} {name!r}; its columns are {names[:20]}")
    return frame[name]


def role_columns(frame: Any, roles: Sequence[str]) -> list[Any]:
    """The name of the column for each role: by its usual names, or else by position."""
    found = find_columns(frame, {}, roles)[0]
    return [found[role] for role in roles]


def find_columns(
    frame: Any, named: Mapping[str, Any], roles: Sequence[str]
) -> tuple[dict[str, Any], set[str]]:
    """The name of each role's column, and the roles that only their position speaks for."""
    names = column_names(frame)
    for name in named.values():
        column(frame, name)
    chosen = {role: names.index(name) for role, name in named.items()}
    undated = [k for k, kind in enumerate(_types(frame)) if not kind.startswith(_DATE_TYPES)]
    found, unclear = find_roles(names, chosen, roles, undated)
    if unclear:
        events = " (rating=None for events)" if "rating" in unclear else ""
        raise InputError(
            f"cannot tell which of the columns {names[:20]} hold the {', '.join(unclear)}: rename "
            f"them, name them in Ratings.from_frame{events}, or give a wide table's columns of "
            "ratings to Ratings.from_dense; an index is not a column"
        )
    guessed = {role for role, k in found.items() if role not in roles_by_name([names[k]])}
    return {role: names[k] for role, k in found.items()}, guessed - named.keys()


def factorize_column(ids: Any, axis: str) -> tuple[Ids, Array]:
    """Like `factorize`, but a table's own library numbers its text, without Python strings."""
    library, ids = library_of(ids), decoded(ids)
    if library == "pandas" and ids.dtype.kind == "O" and ids.dtype != object and not ids.hasnans:
        codes, distinct = ids.factorize()
    elif library == "pyarrow" and str(ids.type).endswith("string") and not ids.null_count:
        distinct = ids.unique()
        codes = _arrow_positions(ids, distinct)
    elif library == "polars" and str(ids.dtype) == "String" and not ids.null_count():
        import polars

        distinct = ids.unique()
        codes = ids.cast(polars.Enum(distinct)).to_physical()
    else:
        return factorize(ids, axis)
    return sort_codes(distinct, np.asarray(codes).astype(np.uint32), axis)


def _arrow_positions(ids: Any, distinct: Any) -> Any:
    import pyarrow.compute

    return pyarrow.compute.index_in(ids, value_set=distinct)


def _types(frame: Any) -> list[str]:
    kinds = frame.schema.types if library_of(frame) == "pyarrow" else frame.dtypes
    return [str(kind).lower() for kind in kinds]


def _is_lazy(data: Any) -> bool:
    return library_of(data) == "polars" and hasattr(data, "collect")
