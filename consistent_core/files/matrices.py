"""Matrix Market files and NumPy archives."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data.ratings import check_shape
from consistent_core.errors import InputError
from consistent_core.files.database import first_line
from consistent_core.files.rows import shortened
from consistent_core.files.sources import WORKBOOK_ADVICE, Source
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.storage.archive import SIGNATURE

_BYTES_PER_ENTRY = 48
_REAL = rb"[-+]?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?+|(?i:nan)"
_VALUES = {"pattern": rb"", "integer": rb"[-+]?\d++", "unsigned-integer": rb"\d++"}


def read_matrix_market(source: Source, encoding: str | None) -> Any:
    """A sparse matrix, or an array for the dense form."""
    from scipy.io import mminfo, mmread

    source.decode(encoding)
    content = source.content
    with _reading(source.name, "Matrix Market"):
        path = str(source.release())
        height, width, entries, form, field, _ = mminfo(path)
        check_shape((height, width))
        count = entries if form == "coordinate" else height * width
        require_memory(_BYTES_PER_ENTRY * count, f"the {count:,} entries of {source.name}")
        _check_entries(content, form, field)
        return mmread(path)


def read_npz(source: Source) -> Any:
    """A sparse matrix from `scipy.sparse.save_npz`, or else a dict of the arrays."""
    with _reading(source.name, "a NumPy archive"):
        with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
            members = archive.infolist()
        names = [member.filename for member in members]
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise InputError(f"{source.name} {WORKBOOK_ADVICE}")
        if SIGNATURE in names:
            raise InputError(
                f"{source.name} is a saved model, which loads only from a file, uncompressed"
            )
        if not all(name.endswith(".npy") for name in names):
            raise InputError(f"{source.name} is a ZIP archive but no .npz file: unpack it first")
        require_memory(3 * sum(member.file_size for member in members), f"reading {source.name}")
        with np.load(io.BytesIO(source.content), allow_pickle=False) as saved:
            if "format" not in saved or "shape" not in saved:
                return {name: _array(saved[name]) for name in saved}
            check_shape(tuple(saved["shape"].tolist()))
        matrix = scipy.sparse.load_npz(io.BytesIO(source.content))
        if hasattr(matrix, "check_format"):  # SciPy's conversions trust the indices
            matrix.check_format(full_check=True)
        return matrix


def _array(member: Any) -> Array:
    if not isinstance(member, np.ndarray):
        raise ValueError("a member is not an array")
    return member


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
def _reading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # damage surfaces as a dozen types, from zlib to NumPy
        raise InputError(f"cannot read {name} as {kind}: {first_line(error)}") from None
