"""Matrix Market files and NumPy archives."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from consistent_core.data.checks import check_shape
from consistent_core.errors import InputError
from consistent_core.files.options import Reading
from consistent_core.files.rows import shortened
from consistent_core.files.sources import Source
from consistent_core.runtime.memory import require_memory

_BYTES_PER_ENTRY = 48
_REAL = rb"[-+]?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+|(?i:nan)"
_VALUES = {"pattern": rb"", "integer": rb"[-+]?\d++", "unsigned-integer": rb"\d++"}


class Matrix(NamedTuple):
    name: str
    cells: Any  # sparse, or an array with NaN
    reading: Reading


def read_matrix_market(source: Source) -> Any:
    """A sparse matrix, or an array for the dense form."""
    from scipy.io import mminfo, mmread

    content = b"".join(source.pieces(1 << 20))
    with reading_as(source.name, "Matrix Market"):
        height, width, entries, form, field, _ = mminfo(io.BytesIO(content))
        check_shape((height, width))
        count = entries if form == "coordinate" else height * width
        require_memory(_BYTES_PER_ENTRY * count, f"the {count:,} entries of {source.name}")
        _check_entries(content, form, field)
        return mmread(io.BytesIO(content))


def read_npz(source: Source) -> Any:
    """A sparse matrix from `scipy.sparse.save_npz`, a lone array, or else a dict of the arrays."""
    with source.open() as stream, reading_as(source.name, "a NumPy archive"):
        with np.load(stream, allow_pickle=False) as saved:
            if "format" not in saved or "shape" not in saved:
                arrays = {name: saved[name].view() for name in saved}  # a non-array has no view
                return arrays.popitem()[1] if len(arrays) == 1 else arrays
            check_shape(tuple(saved["shape"].tolist()))
        stream.seek(0)
        matrix = scipy.sparse.load_npz(stream)
        if hasattr(matrix, "check_format"):  # SciPy's conversions trust the indices
            matrix.check_format(full_check=True)
        return matrix


def _check_entries(content: bytes, form: str, field: str) -> None:
    """SciPy stops at the first character that it does not expect, and would read 4,5 as 4."""
    indices = rb"\d++[ \t]++\d++\b[ \t]*+" if form == "coordinate" else rb""
    entry = indices + b"(?:" + _VALUES.get(field, _REAL) + b")"
    lines = (
        rb"(?:[ \t]*+(?:%.*+)?+\r?\n)*+.*+\n?(?:[ \t]*+(?:" + entry + rb")?+[ \t\r]*+(?:\n|\Z))*+"
    )
    good = re.match(lines, content)
    if good and good.end() < len(content):
        line = content[good.end() : good.end() + 200].splitlines()[0].decode(errors="replace")
        number = 1 + content.count(b"\n", 0, good.end())
        raise ValueError(
            f"line {number} ({shortened(line)}) is no entry of a matrix of type {field}"
        )


@contextmanager
def reading_as(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # damage surfaces as a dozen types, from zlib to NumPy
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot read {name} as {kind}: {cause}") from None
