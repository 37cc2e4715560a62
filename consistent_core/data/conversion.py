"""Other libraries' columns as NumPy arrays, without importing those libraries."""

import sys
from typing import Any

import numpy as np

from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.arrays import Array


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def decoded(values: Any) -> Any:
    """An Arrow dictionary column as a plain one: NumPy would turn its nulls into a category."""
    if library_of(values) == "pyarrow" and str(getattr(values, "type", "")).startswith("dict"):
        return values.cast(values.type.value_type)
    return values


def as_array(values: Any, name: str) -> Array:
    """Like `np.asarray`, which would drop a mask in silence."""
    if np.ma.is_masked(values):
        raise InputError(f"some {name} are masked: leave those entries out")
    if library_of(values) == "pyarrow" and hasattr(values, "columns"):
        return np.column_stack([as_array(column, name) for column in values.columns])
    return np.asarray(decoded(values))


def as_numbers(values: Any) -> Array:
    """`values` as a contiguous float64 array, which may be the caller's own. Missing is NaN."""
    try:
        array = as_array(values, "ratings")
        if array.dtype.kind in "cmM":
            raise TypeError(f"they are {array.dtype}")
        if array.dtype == object and "pandas" in sys.modules:  # float() refuses pandas.NA
            array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
        return np.ascontiguousarray(array, np.float64)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputTypeError(f"ratings must be real numbers: {error}") from None


def as_table(table: Any) -> Array:
    """Like `as_numbers`, but a masked cell is missing too."""
    if isinstance(table, list) and any(map(np.ma.isMaskedArray, table)):
        table = np.ma.array(table)
    if np.ma.isMaskedArray(table):
        return np.where(np.ma.getmaskarray(table), np.nan, as_numbers(table.filled(0)))
    return as_numbers(table)
