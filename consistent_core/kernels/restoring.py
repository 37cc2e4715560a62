"""The way back from canonical values to the caller's scale."""

from typing import Any, NamedTuple

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.runtime.arrays import Array

SHIFT, UNIT, AFFINE = range(3)


class Scales(NamedTuple):
    """What restoring needs of a form, as compiled code takes it. `spread` is empty if unused."""

    kind: int
    row: Array
    col: Array
    spread: Array


def restored(kind: int, row: Any, col: Any, spread: Any, value: Any) -> Any:
    """The formula, for numbers or for arrays that broadcast."""
    if kind == UNIT:
        return row * (col * value)
    if kind == AFFINE:
        return row + spread * (col + value)
    return row + (col + value)


_restored = inlined(restored)


@kernel
def restore_pairs(scales: Scales, rows: Array, columns: Array, values: Array, out: Array) -> bool:
    """Restore each values[k] to out[k]. Stops and returns False at a position out of range."""
    kind, row, col, spread = scales
    for k in range(out.size):
        user, item = np.uint64(np.int64(rows[k])), np.uint64(np.int64(columns[k]))
        if user >= np.uint64(row.size) or item >= np.uint64(col.size):
            return False
        stretch = spread[user] if kind == AFFINE else 1.0
        out[k] = _restored(kind, row[user], col[item], stretch, values[k])
    return True
