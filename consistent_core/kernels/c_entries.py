"""Restore, score and select as C functions, compiled on import. consistent_core.h describes them.

An exception would leave such a function as a silent 0, so each one checks and returns a status.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numba import carray, float32, float64, int32, int64, types

from consistent_core.kernels.jit import c_function, intrinsic, kernel
from consistent_core.kernels.products import pair_products
from consistent_core.kernels.restoring import AFFINE, SHIFT, Scales, restore_pairs
from consistent_core.kernels.selection import select_best
from consistent_core.runtime.arrays import Array


class Status(IntEnum):
    OK = 0
    NULL_POINTER = 1
    BAD_SIZE = 2
    BAD_INDEX = 3
    NOT_FINITE = 4
    BAD_ARGUMENT = 5
    NO_MEMORY = 6
    NOT_CONVERGED = 7
    INTERRUPTED = 8
    FAILED = 9


LONGEST = 2**31 - 1
ORDER = 3  # the header's CC_ORDER, which is restored as CC_AFFINE is
_DOUBLES, _FLOATS, _INTS, _LONGS = map(types.CPointer, (float64, float32, int32, int64))


@intrinsic
def _absent(typing: Any, pointer: Any, length: Any) -> Any:
    """Whether `pointer` is null although it should lead to `length` entries."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        null = builder.icmp_unsigned("==", args[0], args[0].type(None))
        return builder.and_(null, builder.icmp_signed(">", args[1], args[1].type(0)))

    return types.boolean(pointer, int64), emit


@kernel
def all_below(positions: Array, size: int) -> bool:
    inside = True
    for k in range(positions.size):
        inside &= (positions[k] >= 0) & (positions[k] < size)
    return inside


@kernel
def all_finite(values: Array) -> bool:
    finite = True
    for k in range(values.size):
        finite &= abs(values[k]) < np.inf
    return finite


@c_function(
    int32(int32, int64, int64, *[_DOUBLES] * 3, int64, _INTS, _INTS, _DOUBLES, _DOUBLES),
)
def restore(
    kind: int,
    n_users: int,
    n_items: int,
    row: Any,
    col: Any,
    spread: Any,
    count: int,
    users: Any,
    items: Any,
    values: Any,
    out: Any,
) -> Status:
    if not SHIFT <= kind <= ORDER:
        return Status.BAD_ARGUMENT
    formula = AFFINE if kind == ORDER else kind
    if (n_users | n_items | count) < 0 or (n_users | n_items) > LONGEST:
        return Status.BAD_SIZE
    spreads = n_users if formula == AFFINE else 0
    if (
        (_absent(row, n_users) | _absent(col, n_items) | _absent(spread, spreads))
        | (_absent(users, count) | _absent(items, count))
        | (_absent(values, count) | _absent(out, count))
    ):
        return Status.NULL_POINTER
    scales = Scales(formula, carray(row, n_users), carray(col, n_items), carray(spread, spreads))
    rows, columns, restored = carray(users, count), carray(items, count), carray(out, count)
    if not restore_pairs(scales, rows, columns, carray(values, count), restored):
        return Status.BAD_INDEX
    return Status.OK if all_finite(restored) else Status.NOT_FINITE


@c_function(int32(int64, int64, int64, _FLOATS, _FLOATS, int64, _INTS, _INTS, _DOUBLES))
def score(
    n_users: int,
    n_items: int,
    rank: int,
    user_factors: Any,
    item_factors: Any,
    count: int,
    users: Any,
    items: Any,
    out: Any,
) -> Status:
    if (n_users | n_items | rank | count) < 0 or (n_users | n_items | rank) > LONGEST:
        return Status.BAD_SIZE
    if (_absent(user_factors, n_users * rank) | _absent(item_factors, n_items * rank)) | (
        _absent(users, count) | _absent(items, count) | _absent(out, count)
    ):
        return Status.NULL_POINTER
    rows, columns, scores = carray(users, count), carray(items, count), carray(out, count)
    if not (all_below(rows, n_users) and all_below(columns, n_items)):
        return Status.BAD_INDEX
    left, right = carray(user_factors, (n_users, rank)), carray(item_factors, (n_items, rank))
    pair_products(left, right, rows, columns, scores)
    return Status.OK if all_finite(scores) else Status.NOT_FINITE


@c_function(int32(int64, _DOUBLES, int64, _INTS, int64, _INTS, _LONGS))
def select(
    n_items: int, scores: Any, n_barred: int, barred: Any, n: int, best: Any, count: Any
) -> Status:
    if (n_items | n_barred | n) < 0 or n_items > LONGEST:
        return Status.BAD_SIZE
    room = min(n, n_items)
    if (
        _absent(scores, n_items)
        | _absent(barred, n_barred)
        | _absent(best, room)
        | _absent(count, 1)
    ):
        return Status.NULL_POINTER
    given, left_out = carray(scores, n_items), carray(barred, n_barred)
    if not all_below(left_out, n_items):
        return Status.BAD_INDEX
    if not all_finite(given):
        return Status.NOT_FINITE
    try:
        count[0] = select_best(given, left_out, carray(best, room))
    except Exception:
        return Status.NO_MEMORY
    return Status.OK
