"""Between NumPy and Arrow, by their buffers: Arrow's own conversions would import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from consistent_core.runtime.arrays import Array


def from_numbers(numbers: Array, valid: Array | None = None) -> Any:
    """An Arrow array of numbers or booleans, with nulls where they are not `valid`."""
    data = np.packbits(numbers, bitorder="little") if numbers.dtype == bool else numbers
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [bits, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), numbers.size, buffers)


def from_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, (offsets, b"".join(encoded))))


def to_numbers(array: Any) -> Array:
    """A view of an array of numbers. A null's place holds anything."""
    dtype = np.dtype(str(array.type).replace("float", "float32").replace("double", "float64"))
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset :][: len(array)]


def text_buffers(array: Any) -> tuple[Array, Array]:
    """The offsets and the bytes of an array of text."""
    _, offsets, data = array.buffers()
    offsets = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
    return offsets, np.frombuffer(data or b"", np.uint8)
