"""Columns of delimited text, which Arrow parses a piece at a time on our threads.

Arrow would alter cells with misplaced quotes, and takes no uneven rows. A piece that has any is
split by `split_rows`, which also finds the lines that messages quote.
"""

from bisect import bisect_right
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from consistent_core.errors import InputError
from consistent_core.files.arrow import from_numbers, from_texts, text_buffers, to_numbers
from consistent_core.files.layout import Layout, first_lines, usual_width
from consistent_core.files.options import Reading
from consistent_core.files.rows import WHOLE_LINE, Row, count_lines, is_number, split_rows
from consistent_core.files.sheets import Kinds, Sheet
from consistent_core.files.sources import LONGEST_LINE, Source
from consistent_core.kernels.text import plain_integers, quotes_are_plain
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import run_tasks, thread_count

_PIECE = 1 << 20
_BYTES_PER_CELL = 16
_MOST_COLUMNS = 100_000
_QUOTE, _SPACE = b'" '
_ALIGNMENT = (b"\t", b"  ", b"\n ", b"\r ", b" \n", b" \r")


class TextSheet(Sheet):
    """The rows below the header. Blank rows are left out, and spaces around unquoted cells."""

    is_typed = False

    def __init__(self, source: Source, layout: Layout, reading: Reading) -> None:
        self.name, self._source, self.layout = source.name, source, layout
        self.reading = replace(reading, delimiter=layout.delimiter)
        self.header = [cell.strip() for cell in layout.header.cells] if layout.header else []
        self._width = len(self.header) or usual_width(layout.body)[0]
        if self._width > _MOST_COLUMNS:
            raise InputError(
                f"{self.name} has {self._width:,} columns, and the limit is {_MOST_COLUMNS:,}: "
                "save it with a row for each rating"
            )
        self.sample = [[row.cell(k) for row in layout.body] for k in range(self._width)]
        self.quoted_spaces = set()
        self._starts: list[tuple[int, int]] = []  # the first row and byte of each piece

    def chunks(self, kinds: Kinds) -> list[list[Any]]:
        parts: list[list[Any]] = [[] for _ in kinds]
        if not self.layout.body:
            return parts
        at = len(first_lines(self._source)[: self.layout.body[0].start].encode())
        rows, rest, self._starts = 0, b"", []
        pieces = self._source.pieces(_PIECE * (1 + len(kinds) // 200), at)

        def take(piece: bytes, columns: list[Any], used: int) -> bytes:
            nonlocal rows, at
            self._starts.append((rows, at))
            rows, at = rows + len(columns[0]), at + used
            if (rows ^ self._starts[-1][0]) >> 20:  # at every millionth row
                require_memory(_BYTES_PER_CELL * rows * len(kinds), f"the rows of {self.name}")
            for part, column in zip(parts, columns, strict=True):
                part.append(column)
            return piece[used:]

        def fetch() -> list[bytes]:
            return list(islice(pieces, 4 * thread_count()))

        ids = [part for part, kind in zip(parts, kinds.values(), strict=True) if kind == "id"]
        batch = fetch()
        while batch:
            tasks: list[Any] = [*(partial(_compact, part) for part in ids), fetch]
            tasks += [partial(self._parse, piece, kinds) for piece in batch]
            following, *results = run_tasks(lambda task: task(), tasks)[len(ids) :]
            for piece, result in zip(batch, results, strict=True):
                if rest:  # the cut fell inside quotes, or a row is at fault
                    is_final = len(rest) > LONGEST_LINE
                    result = self._parse(rest + piece, kinds, at if is_final else None)
                rest = take(rest + piece, *result)
            batch = following
        if rest:
            take(rest, *self._parse(rest, kinds, at))
        return parts

    def place(self, row: int) -> str:
        first, at = self._starts[bisect_right(self._starts, row, key=lambda start: start[0]) - 1]
        text = b"".join(islice(self._source.pieces(LONGEST_LINE + 6000 * self._width, at), 3))
        rows = split_rows(text.decode(), self.layout.delimiter, self._line_at(at))
        return f"{self.name}, {next(islice(rows, row - first, None), f'row {row + 1:,}')}"

    def _line_at(self, byte: int) -> int:
        line = 1
        for piece in self._source.pieces(_PIECE):
            line += count_lines(piece[:byte].decode())
            if (byte := byte - len(piece)) <= 0:
                break
        return line

    def _parse(self, piece: bytes, kinds: Kinds, at: int | None = None) -> tuple[list[Any], int]:
        """The columns up to the first row at fault, and the bytes that they took.

        With `at`, the piece's place in the text, such a row is an error.
        """
        columns, used = self._regular(piece, kinds), len(piece)
        if columns is None:
            text, kept, short = piece.decode(), [], self._doubtful_lengths(kinds)
            line = 1 if at is None else self._line_at(at)
            for row in split_rows(text, self.layout.delimiter, line, goes_on=at is None):
                uneven = len(row.cells) != self._width
                if (uneven or row.has_stray_quote) and (fault := self._fault(row, short)):
                    if at is not None:
                        raise InputError(f"{self.name}, {row}: {fault}")
                    used = len(text[: row.start].encode())
                    break
                kept.append(row.cells + [""] * (self._width - len(row.cells)))
            texts = [[cells[k] for cells in kept] for k in kinds]
            self.quoted_spaces.update(c for cells in texts for c in cells if c != c.strip())
            columns = list(map(from_texts, texts))
        return list(map(_narrowed, columns, kinds.values())), used

    def _regular(self, piece: bytes, kinds: Kinds) -> list[Any] | None:
        """The columns, if the rows are even, none is blank and all quotes are in place."""
        delimiter, quoted = self.layout.delimiter, _QUOTE in piece
        if delimiter == " " and (piece[0] == _SPACE or any(run in piece for run in _ALIGNMENT)):
            return None
        if len(delimiter.encode()) > 1:
            if quoted or ord(WHOLE_LINE) in piece:
                return None
            piece, delimiter = piece.replace(delimiter.encode(), WHOLE_LINE.encode()), WHOLE_LINE
        padded = np.frombuffer(b"".join([b"\n", piece, b"\n"] * quoted), np.uint8)
        if quoted and not quotes_are_plain(padded, np.uint8(ord(delimiter))):
            return None
        names = list(map(str, range(self._width)))
        options = (
            csv.ReadOptions(use_threads=False, block_size=len(piece) + 1, column_names=names),
            csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"'),
        )
        # Numbers that are not plain come as text, and are judged with the whole column.
        has_points = self.reading.decimal == "." or not (self.reading.decimal or delimiter == ";")
        for number in ["double", "string"] if has_points else ["string"]:
            types = {names[k]: number if kinds[k] == "number" else "string" for k in kinds}
            convert = csv.ConvertOptions(
                check_utf8=False, column_types=types, null_values=[], include_columns=list(types)
            )
            with suppress(pa.ArrowInvalid):
                columns = [
                    c.chunk(0) if c.num_chunks == 1 else c.combine_chunks()
                    for c in csv.read_csv(pa.BufferReader(piece), *options, convert)
                ]
                doubles = [to_numbers(column) for column in columns if column.type == "double"]
                if all(np.isfinite(numbers).all() for numbers in doubles):
                    return columns if doubles or not _may_have_blank_row(columns) else None
        return None

    def _doubtful_lengths(self, kinds: Kinds) -> range:
        """A short row may lack any of its cells, and a time would then pass for its rating."""
        if self.reading.wide:  # a run of spaces cannot show a blank cell
            return range(2, max(kinds) + 1) if self.layout.delimiter == " " else range(0)
        after = 1 + max((k for k in kinds if kinds[k] == "number"), default=self._width)
        following = list(filter(None, self.sample[after])) if after < self._width else []
        return range(after, after + bool(following and all(map(is_number, following))))

    def _fault(self, row: Row, short: range) -> str:
        if row.has_stray_quote:
            return 'a quote is not closed, or more text follows it; inside quotes, write " as ""'
        if any(row.cells[self._width :]) and self.last_is_text:
            last = self._width - 1
            row.cells[last:] = row.text.split(self.layout.delimiter, last)[-1:]
        if any(row.cells[self._width :]):
            doubt = "extra; put quotes around a cell that holds the delimiter, such as 3,5"
        elif len(row.cells) in short:
            doubt = "blank; write - or NA in a blank cell" if self.reading.wide else "missing"
        else:
            return ""
        usual = f"{'the header has' if self.header else 'other lines have'} {self._width}"
        return f"found {len(row.cells)} cells where {usual}, and cannot tell which is {doubt}"


def _may_have_blank_row(columns: list[Any]) -> bool:
    blank: Any = True
    for offsets, text in map(text_buffers, columns):
        if text.size and np.any(blank):
            is_space = text.take(offsets[:-1], mode="clip") <= _SPACE
            blank &= (offsets[1:] == offsets[:-1]) | is_space
    return bool(np.any(blank))


def _narrowed(cells: Any, kind: str) -> Any:
    """The cells in the smallest type that is exact, if they are numbers written plainly."""
    # Arrow's casts put the result in its own pool, which can give the memory back.
    if cells.type == "double":
        singles = cells.cast("float32", safe=False)
        return singles if (to_numbers(singles) == to_numbers(cells)).all() else cells
    numbers = np.empty(len(cells), np.int64)
    if kind == "text" or (largest := plain_integers(*text_buffers(cells), numbers)) < 0:
        return cells
    smallest = "uint16" if largest < 2**16 else "int32" if largest < 2**31 else "int64"
    return from_numbers(numbers).cast(smallest, safe=False)


def _compact(parts: list[Any]) -> None:
    """Code the latest pieces of a column of text, once they have the rows to repeat their ids."""
    texts = list(takewhile(lambda part: part.type == "string", reversed(parts)))[::-1]
    if sum(map(len, texts)) > _PIECE:
        parts[-len(texts) :] = [pa.chunked_array(texts).dictionary_encode().combine_chunks()]
