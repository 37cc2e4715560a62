"""The bytes of an input: a file, a pipe or standard input, compressed or not."""

import gzip
import io
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from consistent_core.errors import InputError, InputTypeError
from consistent_core.runtime.memory import require_memory

FilePath = str | os.PathLike[str]

LONGEST_LINE = 2_000_000

_COPIES = 3  # the bytes, the text that they decode to, and that text as UTF-8
_GZIP = b"\x1f\x8b"
_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1\x15"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_GLOB_CHARACTERS = frozenset("*?[\\") - {os.sep}

WORKBOOK_ADVICE = "is a spreadsheet workbook: save the sheet as CSV, and read that"


@dataclass
class Source:
    """An input's name for messages, and its content, which stays in memory until `release`."""

    name: str
    content: bytes
    original: Path | None  # a file that holds exactly `content`, and that DuckDB can be given
    cleanup: ExitStack

    @property
    def format(self) -> str:
        """One of "parquet", "npz", "mtx" and "text", by the first bytes."""
        if self.content.startswith(_PARQUET):
            return "parquet"
        if self.content.startswith(_ZIP):
            return "npz"
        if self.content.startswith(_OLD_EXCEL):
            raise InputError(f"{self.name} {WORKBOOK_ADVICE}")
        return "mtx" if b"%%matrixmarket" in self.content[:20].lower() else "text"

    def replace(self, content: bytes) -> None:
        if content != self.content:
            self.content, self.original = content, None

    def release(self) -> Path:
        """Drop the content from memory, and return a file that holds it."""
        if self.original is None:
            folder = self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ratings-"))
            self.original = Path(folder, "input")
            self.original.write_bytes(self.content)
        self.content = b""
        return self.original

    def decode(self, encoding: str | None) -> None:
        """Make the content UTF-8, without a byte-order mark."""
        advice = "name its encoding with encoding= (--encoding on the command line)"
        if encoding is None:
            import charset_normalizer

            # Ids and numbers are no language, and scoring them as one picks code pages at random.
            # With no sample to score, the first candidate that fits every byte wins.
            match = charset_normalizer.from_bytes(
                self.content,
                steps=1,
                chunk_size=0,
                cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
                preemptive_behaviour=False,
            ).best()
            if match is None:
                raise InputError(f"{self.name} is not UTF-8, UTF-16 or Windows-1252 text: {advice}")
            if match.encoding != "utf_8" or match.bom:
                self.replace(str(match).encode())
        else:
            try:
                self.replace(self.content.decode(encoding).removeprefix("\ufeff").encode())
            except (LookupError, UnicodeError, TypeError) as error:
                raise InputError(f"cannot read {self.name} as {encoding!r}: {error}") from None
        if b"\0" in self.content:
            raise InputError(
                f"{self.name} has zero bytes in it, so it is damaged, or binary, or UTF-16 without "
                f"a byte-order mark; if it is text, {advice}"
            )


@contextmanager
def opened(path: FilePath) -> Iterator[Source]:
    """The decompressed content of `path`, or of standard input for "-"."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"expected the path of a file, not {type(path).__name__}")
    with ExitStack() as cleanup:
        if path == "-":
            source = Source("standard input", b"", None, cleanup)
            source.content = _read_stream(sys.stdin.buffer, source.name)
        else:
            source = Source(os.fspath(path), b"", _plain_file(path), cleanup)
            with open(path, "rb") as stream:
                read = _read_file if os.path.isfile(path) else _read_stream
                source.content = read(stream, source.name)
        if source.content.startswith(_GZIP):
            try:
                with gzip.open(io.BytesIO(source.content)) as unpacked:
                    source.replace(_read_stream(unpacked, source.name))
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(f"{source.name} is a damaged gzip file: {error}") from None
        yield source


def too_long_a_line(name: str) -> InputError:
    return InputError(f"{name} has a line of more than {LONGEST_LINE:,} bytes, which is the limit")


def _plain_file(path: FilePath) -> Path | None:
    """The file's absolute name, unless a library would take it for a pattern or an archive."""
    real = os.path.realpath(path)
    plain = os.path.isfile(real) and real.isprintable() and _GLOB_CHARACTERS.isdisjoint(real)
    return Path(real) if plain and not real.endswith((".gz", ".bz2")) else None


def _read_file(stream: Any, name: str) -> bytes:
    start = stream.read(LONGEST_LINE + 1)
    if len(start) <= LONGEST_LINE:
        return start
    _require_line_end(start, start, name)
    require_memory(_COPIES * os.fstat(stream.fileno()).st_size, f"reading {name}")
    stream.raw.seek(0)  # the buffered reader would join what it holds to the rest, in a copy
    return stream.raw.readall()


def _read_stream(stream: Any, name: str) -> bytes:
    """Read to the end, but give up on a stream that has none."""
    content, start = io.BytesIO(), b""
    while block := stream.read(LONGEST_LINE + 1):
        start = start or block[:8]
        if len(block) > LONGEST_LINE:
            _require_line_end(block, start, name)
        content.write(block)
        require_memory(_COPIES * content.tell(), f"reading what has come so far of {name}")
    return content.getvalue()


def _require_line_end(block: bytes, start: bytes, name: str) -> None:
    if not (start.startswith((_GZIP, _ZIP, _PARQUET)) or b"\n" in block or b"\r" in block):
        raise too_long_a_line(name)
