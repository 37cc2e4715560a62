"""The table of C functions that consistent_core.h declares, in the capsule `API`."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_double, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from consistent_bindings import array_checks, arrays
from consistent_core.canonical.forms import KINDS
from consistent_core.errors import ConvergenceError, InputError
from consistent_core.kernels import c_entries
from consistent_core.kernels.c_entries import LONGEST, Status
from consistent_core.kernels.restoring import AFFINE
from consistent_core.runtime.arrays import Array

__all__ = ["API", "VERSION", "Status", "get_include"]

VERSION = 1

_CAPSULE_NAME = b"consistent_bindings.c.API"
_KINDS = ("shift", "unit", "affine", "order")  # as the header numbers them
_STATUS_OF_ERROR = {
    MemoryError: Status.NO_MEMORY,
    InputError: Status.BAD_ARGUMENT,
    ConvergenceError: Status.NOT_CONVERGED,
    KeyboardInterrupt: Status.INTERRUPTED,
}


def get_include() -> str:
    """The folder that holds consistent_core.h, for the compiler's -I."""
    package = Path(__file__).resolve().parent
    installed = package / "include"
    return str(installed if installed.is_dir() else package.parent / "c")


class _Refusal(Exception):
    """A bad argument that has a status of its own: _Refusal(status, reason)."""

    def __str__(self) -> str:
        return self.args[1]


def _callback(*argument_types: Any) -> Callable[[Callable[..., None]], Any]:
    """A C function, with a message buffer as two more arguments, that lets no exception out."""

    def convert(function: Callable[..., None]) -> Any:
        def guarded(*arguments: Any) -> int:
            *own, message, message_size = arguments
            status, reason = Status.OK, ""
            try:
                function(*own)
            except BaseException as error:
                status, reason = _status_of(error), str(error) or type(error).__name__
            if message and message_size > 0:
                text = reason.encode("ascii", "replace")[: message_size - 1] + b"\0"
                ctypes.memmove(message, text, len(text))
            return status

        return ctypes.CFUNCTYPE(c_int32, *argument_types, c_void_p, c_int64)(guarded)

    return convert


def _status_of(error: BaseException) -> Status:
    if isinstance(error, _Refusal):
        return error.args[0]
    known = (status for kind, status in _STATUS_OF_ERROR.items() if isinstance(error, kind))
    return next(known, Status.FAILED)


@_callback(c_int32, c_int64, c_int64, *[c_void_p] * 3, c_double, c_double, *[c_void_p] * 4)
def _canonicalize(
    kind: int,
    n_users: int,
    n_items: int,
    indptr: int,
    indices: int,
    values: int,
    item_shrinkage: float,
    tol: float,
    canonical: int,
    row: int,
    col: int,
    spread: int,
) -> None:
    if kind not in range(len(_KINDS)):
        raise InputError(f"kind must be CC_SHIFT, CC_UNIT, CC_AFFINE or CC_ORDER, not {kind}")
    _require_sizes(n_users=n_users, n_items=n_items)
    spreads = n_users if KINDS[_KINDS[kind]].formula == AFFINE else 0
    starts, columns = _pattern(indptr, indices, n_users, n_items)
    given = _finite("values", values, np.float64, columns.size)
    outputs = (
        _view("canonical", canonical, np.float64, columns.size),
        _view("row", row, np.float64, n_users),
        _view("col", col, np.float64, n_items),
        _view("spread", spread, np.float64, spreads),
    )
    cells, scales = arrays.canonicalize(
        starts, columns, given, n_items, _KINDS[kind], item_shrinkage, tol
    )
    for out, result in zip(outputs, (cells, scales.row, scales.col, scales.spread), strict=True):
        out[:] = result


@_callback(*[c_int64] * 3, *[c_void_p] * 5, c_int64, *[c_void_p] * 3)
def _top_n(
    n_users: int,
    n_items: int,
    rank: int,
    user_factors: int,
    item_factors: int,
    item_offsets: int | None,
    indptr: int | None,
    indices: int,
    n: int,
    list_indptr: int,
    list_items: int,
    list_scores: int,
) -> None:
    _require_sizes(n_users=n_users, n_items=n_items, rank=rank, n=min(n, LONGEST))
    left = _finite("user_factors", user_factors, np.float32, n_users, rank)
    right = _finite("item_factors", item_factors, np.float32, n_items, rank)
    offsets = _finite("item_offsets", item_offsets, np.float64, n_items) if item_offsets else None
    starts, barred = _pattern(indptr, indices, n_users, n_items) if indptr else (None, None)
    outputs = (
        _view("list_indptr", list_indptr, np.int64, n_users + 1),
        _view("list_items", list_items, np.int32, n_users * min(n, n_items)),
        _view("list_scores", list_scores, np.float64, n_users * min(n, n_items)),
    )
    lists = arrays.top_n(left, right, n, starts, barred, offsets)
    for out, result in zip(outputs, lists, strict=True):
        out[: result.size] = result


def _require_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not 0 <= size <= LONGEST:
            raise _Refusal(Status.BAD_SIZE, f"{name} must be from 0 to {LONGEST}, not {size}")


def _view(name: str, address: int | None, dtype: Any, *shape: int) -> Array:
    """The caller's memory as an array."""
    if 0 in shape:
        return np.empty(shape, dtype)
    if not address:
        raise _Refusal(Status.NULL_POINTER, f"{name} is NULL")
    pointer = ctypes.cast(address, ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype)))
    return np.ctypeslib.as_array(pointer, shape)


def _finite(name: str, address: int, dtype: Any, *shape: int) -> Array:
    array = _view(name, address, dtype, *shape)
    if not c_entries.all_finite(array.ravel()):
        raise _Refusal(Status.NOT_FINITE, f"there is NaN or infinity in {name}")
    return array


def _pattern(indptr: int, indices: int, n_users: int, n_items: int) -> tuple[Array, Array]:
    starts = _view("indptr", indptr, np.int64, n_users + 1)
    columns = _view("indices", indices, np.int32, max(int(starts[-1]), 0))
    try:
        return array_checks.pattern(starts, columns, (n_users, n_items))
    except InputError as error:
        raise _Refusal(Status.BAD_INDEX, str(error)) from None


_FUNCTIONS = {
    "canonicalize": _canonicalize,
    "restore": c_entries.restore.ctypes,
    "score": c_entries.score.ctypes,
    "select": c_entries.select.ctypes,
    "top_n": _top_n,
}


class _Table(ctypes.Structure):
    _fields_ = (("version", c_int64), *((name, type(entry)) for name, entry in _FUNCTIONS.items()))


_TABLE = _Table(VERSION, *_FUNCTIONS.values())
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
API = _new_capsule(ctypes.addressof(_TABLE), _CAPSULE_NAME, None)
