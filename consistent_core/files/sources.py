"""The bytes and the text of an input: a file, a folder, a pipe, a gzip file or a ZIP's member."""

import codecs
import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from consistent_core.errors import InputError, InputTypeError
from consistent_core.files.options import option
from consistent_core.files.rows import listed
from consistent_core.runtime.memory import require_memory
from consistent_core.storage.archive import SIGNATURE

FilePath = str | os.PathLike[str]

LONGEST_LINE = 2_000_000

_COPIES = 3  # what reading may take, as a multiple of a file's size
_CHECKED = 1 << 25
_STARTS = {
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK\x03\x04",
    "parquet": rb"PAR1\x15",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "another format": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|%PDF-|SQLite f|.{257}ustar"
    rb"|\x93NUMPY|ARROW1|\x80[\2-\5]|\x89(HDF|PNG)|\{'|\[\[|[\[(]\d+, |version https://git-lfs",
    "mtx": rb"(?i).{0,5}%%matrixmarket",
    "json": rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"]*"\s*:',
}
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}
_NO_TABLE = re.compile(r"(^|/)([._][^/]*(/|$)|(readme|licen[cs]e)[^/]*$)|/$", re.I)


class EncodingError(InputError):
    """A text is not in the encoding that it was read with."""


@dataclass
class Source:
    """An input that can be read again and again, so that none of it need stay in memory."""

    name: str
    opener: Callable[[], Any]
    encoding: str | None

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            with self.opener() as stream:
                yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
            raise InputError(f"{self.name} is a damaged gzip or ZIP file: {error}") from None

    @cached_property
    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(1024)

    @cached_property
    def format(self) -> str:
        """What the content is, by its first bytes and, for a ZIP archive, its members."""
        kind = next((k for k, s in _STARTS.items() if re.match(s, self.start, re.S)), "text")
        if kind != "zip":
            return kind
        names = [member.filename for member in self.members()]
        if SIGNATURE in names:
            raise InputError(f"{self.name} is a saved model, which loads only from a plain file")
        if "[Content_Types].xml" in names or "mimetype" in names:
            return "workbook"
        return "npz" if all(name.endswith(".npy") for name in names) else "zip"

    def members(self) -> list[zipfile.ZipInfo]:
        with self.open() as stream, zipfile.ZipFile(stream) as archive:
            size = sum(member.file_size for member in archive.infolist())
            require_memory(_COPIES * size, f"reading {self.name}")
            return archive.infolist()

    def pieces(self, size: int, start: int = 0) -> Iterator[bytes]:
        """The text as UTF-8 from byte `start` on, in whole lines of about `size` bytes in all."""
        marked = (name for name, marks in _MARKS.items() if self.start.startswith(marks))
        encoding, rest, done = next(marked, self.encoding or "utf-8"), b"", 0
        try:
            with self.open() as stream:
                is_plain = encoding == "utf-8"
                text: Any = stream if is_plain else io.TextIOWrapper(stream, encoding, newline="")
                while more := text.read(size):
                    more = more if is_plain else more.encode()
                    if (done + len(more)) // _CHECKED > done // _CHECKED:  # it may be unpacking
                        require_memory(_COPIES * done, f"reading {self.name}")
                    more, done = rest + more[max(0, start - done) :], done + len(more)
                    cut = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
                    if len(rest := more[cut:]) > LONGEST_LINE:
                        raise _too_long_a_line(self.name)
                    if cut:
                        yield _checked(more[:cut])
                if rest:
                    yield _checked(rest)
        except (LookupError, TypeError):
            raise InputError(f"there is no text encoding called {encoding!r}") from None
        except UnicodeError:
            raise self._undecodable(encoding) from None

    def _undecodable(self, encoding: str) -> InputError:
        with self.open() as stream, io.TextIOWrapper(stream, encoding, "replace") as text:
            lines = enumerate(iter(partial(text.readline, LONGEST_LINE), ""), 1)
            bad = (k for k, line in lines if "\ufffd" in line or "\0" in line)
            number = 1 if encoding in ("utf-16", "utf-32") else next(bad, 1)
        return EncodingError(
            f"{self.name}, line {number}: this is not {encoding} text, or has zero bytes; give its "
            f"encoding as {option('encoding')}, such as cp1252 for Excel in Western countries"
        )


def sources_at(path: FilePath, encoding: str | None) -> list[Source]:
    """The unpacked file at `path`, standard input for "-", or the parts in a folder, by name."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"expected the path of a file, not {type(path).__name__}")
    name = os.fspath(path)
    opener: Callable[[], Any] = partial(open, path, "rb")
    if path == "-":
        name, opener = "standard input", _kept(sys.stdin.buffer, "standard input")
    elif os.path.isdir(path):
        files = [file for file in Path(path).rglob("*") if file.is_file() and file.stat().st_size]
        files = [file for file in files if not _NO_TABLE.search(file.relative_to(path).as_posix())]
        if not files:
            raise InputError(f"the folder {name} holds no table")
        files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
        paths = (os.path.join(name, file.relative_to(path)) for file in files)
        return [sources_at(part, encoding)[0] for part in paths]
    elif os.path.isfile(path):
        require_memory(_COPIES * os.path.getsize(path), f"reading {name}")
    else:
        with opener() as stream:
            opener = _kept(stream, name)
    source = Source(name, opener, encoding)
    for _ in range(3):  # an archive may hold itself
        if source.format in ("gzip", "zip"):
            source = _unpacked(source)
    if source.format in ("gzip", "zip", "another format"):
        raise InputError(f"{name} is in a format that is not read: unpack it, or save it as CSV")
    return [source]


def _unpacked(outer: Source) -> Source:
    names = [m.filename for m in outer.members()] if outer.format == "zip" else [""]
    if len(names := [name for name in names if not _NO_TABLE.search(name)]) != 1:
        tables = f"{len(names)} tables ({listed(names)})"
        raise InputError(f"{outer.name} holds {tables}: unpack it, and name one")

    @contextmanager
    def opener() -> Iterator[Any]:
        unpack: Any = partial(_member, names[0]) if names[0] else gzip.open
        with outer.open() as raw, unpack(raw) as stream:
            yield stream

    inner = Source(outer.name, opener, outer.encoding)
    if any(re.match(_STARTS[kind], inner.start) for kind in ("zip", "parquet", "workbook")):
        with inner.open() as stream:  # these are read out of order
            inner.opener = _kept(stream, inner.name)
    return inner


def _checked(text: bytes) -> bytes:
    if b"\0" in text or not (text.isascii() or text.decode()):
        raise UnicodeError
    return text


def _member(name: str, archive: Any) -> Any:
    return zipfile.ZipFile(archive).open(name)


def _kept(stream: Any, name: str) -> Callable[[], Any]:
    """Read a stream into memory, but give up on one that has no end."""
    content = io.BytesIO()
    while block := stream.read(LONGEST_LINE + 1):
        is_text = not content.tell() and not any(re.match(s, block) for s in _STARTS.values())
        if is_text and len(block) > LONGEST_LINE and not re.search(rb"[\r\n]", block):
            raise _too_long_a_line(name)
        content.write(block)
        require_memory(_COPIES * content.tell(), f"reading what has come so far of {name}")
    return partial(io.BytesIO, content.getvalue())


def _too_long_a_line(name: str) -> InputError:
    return InputError(f"{name} has a line of more than {LONGEST_LINE:,} bytes, which is the limit")
