"""Columns of pandas, Polars and Arrow tables, none of which this package imports."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from consistent_core.data.columns import ROLES, roles_by_name
from consistent_core.data.ids import Ids, factorize, sort_codes
from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.arrays import Array


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns")


def column_names(frame: Any) -> list[Any]:
    if not is_frame(frame):
        raise InputTypeError(
            f"expected a pandas, Polars or Arrow table, not {type(frame).__name__}"
        )
    return list(frame.column_names if library_of(frame) == "pyarrow" else frame.columns)


def column(frame: Any, name: Any) -> Any:
    names = column_names(frame)
    if names.count(name) != 1:
        problem = "more than one column" if name in names else "no column"
        raise InputError(f"the frame has {problem} {name!r}; its columns are {names[:20]}")
    return frame[name]


def role_columns(frame: Any, roles: Sequence[str] = ROLES) -> list[Any]:
    """The name of the column for each role: by its usual names, or else by position."""
    names = column_names(frame)
    found = {role: k for role, k in roles_by_name(names).items() if role in roles}
    if len(found) < len(roles) != len(names):
        raise InputError(
            f"cannot tell which of the columns {names[:20]} hold the {', '.join(roles)}: rename "
            "them, name them in Ratings.from_frame, or use Ratings.from_dense for a wide table"
        )
    others = iter(k for k in range(len(names)) if k not in found.values())
    return [names[found[role] if role in found else next(others)] for role in roles]


def factorize_column(ids: Any, axis: str) -> tuple[Ids, Array]:
    """Like `factorize`, but a table's own library numbers its text, without Python strings."""
    library = library_of(ids)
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


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]
