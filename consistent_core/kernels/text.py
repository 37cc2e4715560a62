"""Checks and conversions of text, eight bytes at a time and without branches on its content."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from consistent_core.kernels.jit import inlined, intrinsic, kernel
from consistent_core.runtime.arrays import Array

_ZERO, _QUOTE, _SPACE, _NEWLINE, _RETURN = map(np.uint8, b'0" \n\r')
_MOST_DIGITS = 18
_ONES = np.uint64(0x0101010101010101)


@intrinsic
def _word(typing: Any, text: Any, at: Any) -> Any:
    """text[at : at + 8] as one number, whose lowest byte is the first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(text)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(text, types.uint64), emit


@inlined
def _short_integer(word: np.uint64, length: np.uint64) -> np.int64:
    """The number in the first one to eight bytes of `word`, or -1 unless they are digits."""
    digits = (word ^ _ONES * np.uint64(_ZERO)) << (np.uint64(64) - np.uint64(8) * length)
    above_nine = ((digits + _ONES * np.uint64(0x76)) | digits) & _ONES * np.uint64(0x80)
    # Each product joins neighbours: digits into pairs, pairs into fours, and fours into one.
    pairs = (digits * np.uint64(1 + (10 << 8)) >> np.uint64(8)) & np.uint64(0x00FF00FF00FF00FF)
    fours = (pairs * np.uint64(1 + (100 << 16)) >> np.uint64(16)) & np.uint64(0x0000FFFF0000FFFF)
    number = np.int64(fours * np.uint64(1 + (10_000 << 32)) >> np.uint64(32))
    return np.int64(-1) if above_nine else number


@kernel
def plain_integers(offsets: Array, text: Array, out: Array) -> int:
    """Fill `out` from cells that are digits with no leading zero; return the largest, or else -1.

    Arrow's own cast would read 007 and 0x7 as 7, and so merge different ids.
    """
    largest, padded = np.int64(0), np.uint64(0)
    for row in range(out.size):
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        if not 0 < stop - start <= _MOST_DIGITS:
            return -1
        padded |= np.uint64(text[start] == _ZERO) * (stop - start - np.uint64(1))
        if stop - start <= 8 and start + np.uint64(8) <= text.size:
            number = _short_integer(_word(text, start), stop - start)
        else:
            number = np.int64(0)
            for p in range(start, stop):
                digit = np.int64(text[p]) - _ZERO
                if not 0 <= digit <= 9:
                    return -1
                number = 10 * number + digit
        if number < 0:
            return -1
        out[row], largest = number, max(largest, number)
    return -1 if padded else int(largest)


@inlined
def _may_enclose(outside: np.uint8, inside: np.uint8, delimiter: np.uint8) -> bool:
    at_edge = (outside == delimiter) | (outside == _NEWLINE) | (outside == _RETURN)
    return (outside == _QUOTE) | (at_edge & (inside > _SPACE))


@kernel
def quotes_are_plain(text: Array, delimiter: np.uint8) -> bool:
    """Whether quotes enclose whole cells, as in RFC 4180, with no spaces just inside them.

    `text` has a line end added before it and after it.
    """
    words = np.zeros(text.size // 8 + 1, np.uint64)
    marks = words.view(np.uint8)  # bit 0: a quote; bit 1: it could open a cell; bit 2: close one
    for p in range(text.size - 2):
        opens = _may_enclose(text[p], text[p + 2], delimiter)
        closes = _may_enclose(text[p + 2], text[p], delimiter)
        marks[p] = (text[p + 1] == _QUOTE) + 2 * opens + 4 * closes
    is_open = misplaced = np.uint64(0)
    for word in words:
        quotes = word & _ONES
        odd = ((quotes + is_open) * _ONES) & _ONES  # the product counts the quotes up to each byte
        misplaced |= quotes & ~((odd & word >> np.uint64(1)) | (~odd & word >> np.uint64(2)))
        is_open = odd >> np.uint64(56)
    return not (misplaced or is_open)
