"""Declaring the arrays of fitted state, so that a loaded model can be checked before use.

Fitted state is a frozen dataclass whose fields are arrays, numbers, strings, None, Ratings,
scorers or more such dataclasses. Each array is declared as Annotated[Array, Axes(...)]. What can
be derived cheaply belongs in a cached_property, which is not saved.
"""

from dataclasses import MISSING, dataclass, fields, is_dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from consistent_core.data.ratings import Ratings


class Axes:
    """The lengths of an array's axes.

    "users" and "items" are the model's; "other.users" and "other.ratings" are the users and the
    rating count of the Ratings in an earlier field called `other`. Any other name stands for
    one length throughout its dataclass. An array holds floats, unless it holds int64 positions
    that stay `below` a length, or `dtype` says otherwise.
    """

    def __init__(self, *lengths: str | int, below: str | None = None, dtype: Any = None) -> None:
        self.lengths, self.below = lengths, below
        self.dtypes = [dtype] if dtype else [np.int64] if below else [np.float32, np.float64]


@dataclass(frozen=True)
class Record:
    """The fields of a dataclass as they were loaded, not yet checked."""

    fields: dict[str, Any]


def rebuild(value: Any, declared: Any, shape: tuple[int, int]) -> Any:
    """`value` as the `declared` state of a model of this shape; ValueError if it is not that."""
    return _rebuild(value, declared, "state", {"users": shape[0], "items": shape[1]})


def _rebuild(value: Any, declared: Any, name: str, lengths: dict[str | int, int]) -> Any:
    origin, parts = get_origin(declared) or declared, get_args(declared)
    if origin in (Union, UnionType):
        fitting = [part for part in parts if _is_a(value, part)]
        return _rebuild(value, (fitting or parts)[0], name, lengths)
    if origin is Annotated:
        if isinstance(value, np.ndarray):
            return _checked_array(value, parts[1], name, lengths)
        return _rebuild(value, parts[0], name, lengths)
    if not _is_a(value, declared) or isinstance(value, np.ndarray):
        raise ValueError(f"{name} is not of the declared type")
    if isinstance(value, Record):
        return _rebuild_record(value, origin, lengths)
    if isinstance(value, tuple):
        kinds = parts[:1] * len(value) if parts[-1] is ... else parts
        return tuple(_rebuild(*pair, name, lengths) for pair in zip(value, kinds, strict=True))
    if isinstance(value, Ratings):
        lengths.update({f"{name}.users": value.shape[0], f"{name}.ratings": value.nnz})
        _match(value.shape[1:], ("items",), name, lengths)
    elif hasattr(value, "ratings"):  # the fit of a wrapped model
        _match(value.ratings.shape, ("users", "items"), name, lengths)
    return value


def _is_a(value: Any, declared: Any) -> bool:
    origin, parts = get_origin(declared) or declared, get_args(declared)
    if origin is Annotated:
        return isinstance(value, np.ndarray) or _is_a(value, parts[0])
    if origin in (Union, UnionType):
        return any(_is_a(value, part) for part in parts)
    if isinstance(value, Record):
        return is_dataclass(origin) and _has_fields_of(value, origin)
    return isinstance(origin, type) and isinstance(
        value, int | float if origin is float else origin
    )


def _rebuild_record(record: Record, kind: Any, outer: dict[str | int, int]) -> Any:
    declared, lengths = get_type_hints(kind, include_extras=True), dict(outer)
    names = [field.name for field in fields(kind) if field.name in record.fields]
    return kind(
        **{name: _rebuild(record.fields[name], declared[name], name, lengths) for name in names}
    )


def _has_fields_of(record: Record, kind: Any) -> bool:
    """A field with a default may be absent: the file may be older than the field."""
    required = {f.name for f in fields(kind) if f.default is f.default_factory is MISSING}
    return required <= set(record.fields) <= {field.name for field in fields(kind)}


def _checked_array(array: Any, axes: Axes, name: str, lengths: dict[str | int, int]) -> Any:
    _match(array.shape, axes.lengths, name, lengths)
    if array.dtype not in axes.dtypes:
        raise ValueError(f"{name} holds {array.dtype}")
    if axes.below and array.size and not 0 <= array.min() <= array.max() < lengths[axes.below]:
        raise ValueError(f"{name} holds a position out of range")
    return array


def _match(
    shape: tuple[int, ...], axes: tuple[str | int, ...], name: str, lengths: dict[str | int, int]
) -> None:
    expected = tuple(
        axis if isinstance(axis, int) else lengths.setdefault(axis, length)
        for axis, length in zip(axes, shape, strict=False)
    )
    if shape != expected or len(shape) != len(axes):
        raise ValueError(f"{name} has shape {shape}, which does not fit the rest")
