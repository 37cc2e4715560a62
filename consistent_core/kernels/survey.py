"""Which columns of a delimited text hold nothing but plainly written numbers."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.runtime.arrays import Array

INTEGERS, NUMBERS, TEXT = 0, 1, 2

_ZERO, _NINE, _FEED, _RETURN = b"09\n\r"
_IN_NUMBERS = tuple(b".-+eE")


@kernel
def survey_columns(text: Array, separator: int, doubled: bool, kinds: Array, longest: Array) -> int:
    """Raise each column's entry in `kinds` and `longest` to cover its cells; count the lines.

    `text` is whole lines without quotes. INTEGERS are digits with no leading zero. Surplus
    columns count as the last.
    """
    column = start = lines = 0
    for p in range(text.size + 1):
        byte = text[np.uint64(p)] if p < text.size else np.uint8(_FEED)
        if _ZERO <= byte <= _NINE or p < start:
            continue
        at = np.uint64(column)
        parts = byte == separator and (not doubled or (p + 1 < text.size and text[p + 1] == byte))
        if parts or byte in (_FEED, _RETURN):
            longest[at] = max(longest[at], p - start)
            if p - start > 1 and text[np.uint64(start)] == _ZERO:
                kinds[at] = max(kinds[at], NUMBERS)
            column = min(column + 1, kinds.size - 1) if parts else 0
            start = p + 1 + (parts and doubled)
            lines += byte == _FEED
        elif kinds[at] != TEXT:
            kinds[at] = NUMBERS if byte in _IN_NUMBERS else TEXT
    return lines


@kernel
def count_lone_line_ends(text: Array) -> int:
    """How many returns and line feeds are not part of a CRLF, in a text that is not empty."""
    lone = int(text[0] == _FEED) + int(text[-1] == _RETURN)
    for p in range(text.size - 1):
        lone += (text[np.uint64(p)] == _RETURN) != (text[np.uint64(p + 1)] == _FEED)
    return lone
