"""Integers from the text of Arrow's string arrays."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.runtime.arrays import Array

_ZERO = ord("0")
_MOST_DIGITS = 18


@kernel
def plain_integers(offsets: Array, text: Array, out: Array) -> int:
    """Fill `out` from cells that are digits with no leading zero; return the largest, or else -1.

    Arrow's own cast would read 007 and 0x7 as 7, and so merge different ids.
    """
    largest = np.int64(0)
    for row in range(out.size):
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        if not 0 < stop - start <= _MOST_DIGITS or (text[start] == _ZERO and stop - start > 1):
            return -1
        number = np.int64(0)
        for p in range(start, stop):
            digit = np.int64(text[p]) - _ZERO
            if not 0 <= digit <= 9:
                return -1
            number = 10 * number + digit
        out[row], largest = number, max(largest, number)
    return int(largest)
