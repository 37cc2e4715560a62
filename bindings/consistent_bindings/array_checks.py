"""The door of the array interface: each check returns the caller's memory if its dtype fits."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from consistent_core.data.checks import checked_pattern
from consistent_core.data.conversion import as_array
from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.arrays import Array


def integers(name: str, given: Any) -> Array:
    """A flat, contiguous array of 32-bit or 64-bit integers."""
    array = as_array(given, name)
    if array.size and array.dtype.kind not in "iu":
        raise InputTypeError(f"{name} must hold integers, not {array.dtype}")
    if array.ndim != 1:
        raise InputError(f"{name} must be flat, not of shape {array.shape}")
    fits = array.dtype in (np.int32, np.uint32, np.int64, np.uint64)
    return np.ascontiguousarray(array, None if fits else np.int64)


def floats(name: str, given: Any, shape: tuple[int | None, ...], dtype: Any = None) -> Array:
    """A contiguous array of `dtype`, or else of either float type. None is any length."""
    array = as_array(given, name)
    if array.dtype.kind not in "fiub":
        raise InputTypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim != len(shape) or any(
        needed not in (None, length) for needed, length in zip(shape, array.shape, strict=True)
    ):
        wanted = " x ".join("any" if length is None else str(length) for length in shape)
        raise InputError(f"{name} has shape {array.shape}, where {wanted} is needed")
    narrow = array.dtype == np.float32
    return np.ascontiguousarray(array, dtype or (np.float32 if narrow else np.float64))


def pattern(indptr: Any, indices: Any, shape: tuple[int, int]) -> tuple[Array, Array]:
    """A CSR pattern as int64 and uint32."""
    indptr, indices = integers("indptr", indptr), integers("indices", indices)
    if indptr.size != shape[0] + 1:
        raise InputError(f"indptr has {indptr.size} entries, where {shape[0] + 1} are needed")
    matrix = SimpleNamespace(indptr=indptr, indices=indices, data=indices, shape=shape)
    return checked_pattern(matrix)


def pairs(users: Any, items: Any) -> tuple[Array, Array]:
    users, items = integers("users", users), integers("items", items)
    if users.size != items.size:
        raise InputError(
            f"users and items must be of the same length, not {users.size} and {items.size}"
        )
    return users, items


def require_below(axis: str, positions: Array, size: int) -> None:
    unsigned = positions.view(f"u{positions.itemsize}")
    if unsigned.size and unsigned.max() >= size:
        raise InputError(f"{axis} {positions[unsigned.argmax()]} is outside 0 to {size - 1}")


def require_size(name: str, array: Array, limit: float = np.finfo(np.float64).max) -> None:
    """Refuse NaN, infinity and anything further from 0 than `limit`."""
    if array.size and not (float(array.max()) <= limit and float(array.min()) >= -limit):
        first = np.argmin(np.abs(array, dtype=np.float64) <= limit)
        where = ", ".join(map(str, np.unravel_index(first, array.shape)))
        raise InputError(
            f"{name}[{where}] is {array.flat[first]}, not a finite number of size at most {limit:g}"
        )
