"""Columns of delimited text, which Arrow parses a piece at a time on our threads.

Arrow would alter cells with misplaced quotes, and takes no uneven rows. A piece that has any is
split by `split_rows`, which also finds the lines that messages quote.
"""

from bisect import bisect_right
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from consistent_core.errors import InputError
from consistent_core.files.arrow import from_numbers, from_texts, text_buffers, to_numbers
from consistent_core.files.layout import Layout, usual_width
from consistent_core.files.options import Reading
from consistent_core.files.rows import WHOLE_LINE, Row, count_lines, is_number, split_rows
from consistent_core.files.sheets import Kinds, Sheet
from consistent_core.files.sources import LONGEST_LINE, Source
from consistent_core.kernels.digits import plain_integers
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import run_tasks, thread_count

_PIECE = 1 << 20
_BYTES_PER_CELL = 16
_MOST_COLUMNS = 100_000
_QUOTE, _SPACE = b'" '
_ALIGNMENT = ("\t", "  ", "\n ", "\r ", " \n", " \r")


class TextSheet(Sheet):
    """The rows below the header. Blank rows are left out, and spaces around unquoted cells."""

    is_typed = False

    def __init__(self, source: Source, layout: Layout, reading: Reading) -> None:
        self.name, self._source, self.layout, self.reading = source.name, source, layout, reading
        self.header = [cell.strip() for cell in layout.header.cells] if layout.header else []
        self._width = len(self.header) or usual_width(layout.body)[0]
        if self._width > _MOST_COLUMNS:
            raise InputError(
                f"{self.name} has {self._width:,} columns, and the limit is {_MOST_COLUMNS:,}: "
                "save it with a row for each rating"
            )
        self.sample = [[row.cell(k) for row in layout.body] for k in range(self._width)]
        self.quoted_spaces = set()
        self._starts: list[tuple[int, int]] = []  # the first row and character of each piece

    def chunks(self, kinds: Kinds) -> list[list[Any]]:
        if not self.layout.body:
            return [[] for _ in kinds]
        rows, at, rest, parsed, self._starts = 0, self.layout.body[0].start, "", [], []
        pieces = self._source.pieces(_PIECE * (1 + len(kinds) // 200), at)
        fetch: Any = partial(lambda: list(islice(pieces, 4 * thread_count())))

        def take(piece: str, columns: list[Any], used: int) -> str:
            nonlocal rows, at
            self._starts.append((rows, at))
            rows, at = rows + len(columns[0]), at + used
            require_memory(_BYTES_PER_CELL * rows * len(kinds), f"the rows of {self.name}")
            parsed.append(columns)
            return piece[used:]

        batch = fetch()
        while batch:
            tasks = [fetch, *(partial(self._parse, piece, kinds) for piece in batch)]
            following, *results = run_tasks(lambda task: task(), tasks)
            for piece, result in zip(batch, results, strict=True):
                if rest:  # the cut fell inside quotes, or a row is at fault
                    result = self._parse(
                        rest + piece, kinds, at * (len(rest) > LONGEST_LINE) or None
                    )
                rest = take(rest + piece, *result)
            batch = following
        if rest:
            take(rest, *self._parse(rest, kinds, at))
        return list(map(list, zip(*parsed, strict=True)))

    def place(self, row: int) -> str:
        first, at = self._starts[bisect_right(self._starts, row, key=lambda start: start[0]) - 1]
        text = "".join(islice(self._source.pieces(LONGEST_LINE + 1000 * self._width, at), 3))
        rows = split_rows(text, self.layout.delimiter, self._line_at(at))
        return f"{self.name}, {next(islice(rows, row - first, None), f'row {row + 1:,}')}"

    def _line_at(self, character: int) -> int:
        line = 1
        for piece in self._source.pieces(_PIECE):
            line += count_lines(piece[:character])
            if (character := character - len(piece)) <= 0:
                break
        return line

    def _parse(self, piece: str, kinds: Kinds, at: int | None = None) -> tuple[list[Any], int]:
        """The columns up to the first row at fault, and the characters that they took.

        With `at`, the piece's place in the text, such a row is an error.
        """
        columns, used = self._regular(piece, list(kinds)), len(piece)
        if columns is None:
            kept, short = [], self._doubtful_lengths(kinds)
            line = 1 if at is None else self._line_at(at)
            for row in split_rows(piece, self.layout.delimiter, line, goes_on=at is None):
                uneven = len(row.cells) != self._width
                if (uneven or row.has_stray_quote) and (fault := self._fault(row, short)):
                    if at is not None:
                        raise InputError(f"{self.name}, {row}: {fault}")
                    used = row.start
                    break
                kept.append(row.cells + [""] * (self._width - len(row.cells)))
            texts = [[cells[k] for cells in kept] for k in kinds]
            self.quoted_spaces.update(c for cells in texts for c in cells if c != c.strip())
            columns = list(map(from_texts, texts))
        return list(map(self._converted, columns, kinds.values())), used

    def _regular(self, piece: str, wanted: list[int]) -> list[Any] | None:
        """The columns as text, if the rows are even, none is blank and all quotes are in place."""
        delimiter, quoted = self.layout.delimiter, '"' in piece
        if delimiter == " " and (piece[0] == " " or any(run in piece for run in _ALIGNMENT)):
            return None
        if len(delimiter.encode()) > 1:
            if quoted or WHOLE_LINE in piece:
                return None
            piece, delimiter = piece.replace(delimiter, WHOLE_LINE), WHOLE_LINE
        content = piece.encode()
        if quoted and not _quotes_are_plain(content, delimiter):
            return None
        names = list(map(str, wanted))
        try:
            table = csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=len(content) + 1,
                    column_names=list(map(str, range(self._width))),
                ),
                csv.ParseOptions(delimiter=delimiter, quote_char=quoted and '"'),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, "string"),
                    include_columns=names,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns, blank = (
            [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table],
            True,
        )
        for offsets, text in map(text_buffers, columns):
            if text.size:
                empty = offsets[1:] == offsets[:-1]
                blank = blank & (empty | (text.take(offsets[:-1], mode="clip") <= _SPACE))
            if not np.any(blank):
                return columns
        return None

    def _converted(self, cells: Any, kind: str) -> Any:
        """The cells as numbers, if all are written plainly. Others are judged with the whole."""
        if kind != "text":
            numbers = np.empty(len(cells), np.int64)
            if (largest := plain_integers(*text_buffers(cells), numbers)) >= 0:
                return from_numbers(numbers.astype(np.int32) if largest < 2**31 else numbers)
        if kind == "number" and self.reading.decimal != ",":
            with suppress(pa.ArrowInvalid):
                cells[:20].cast("double")  # Arrow is slow to fail, so try a few first
                if np.isfinite(to_numbers(doubles := cells.cast("double"))).all():
                    return doubles
        return cells

    def _doubtful_lengths(self, kinds: Kinds) -> range:
        """A short row may lack any of its cells, and a time would then pass for its rating."""
        if self.reading.wide:  # a run of spaces cannot show a blank cell
            return range(2, max(kinds) + 1) if self.layout.delimiter == " " else range(0)
        after = 1 + max((k for k in kinds if kinds[k] == "number"), default=self._width)
        following = list(filter(None, self.sample[after])) if after < self._width else []
        return range(after, after + bool(following and all(map(is_number, following))))

    def _fault(self, row: Row, short: range) -> str:
        if row.has_stray_quote:
            return (
                'a quote is not closed, or is followed by more text; inside quotes, write " as ""'
            )
        if any(row.cells[self._width :]) and self.last_is_text:
            row.cells[self._width - 1 :] = [
                row.text.split(self.layout.delimiter, self._width - 1)[-1]
            ]
        if any(row.cells[self._width :]):
            doubt = "extra; put quotes around a cell that holds the delimiter, such as 3,5"
        elif len(row.cells) in short:
            doubt = "blank; write - or NA in a blank cell" if self.reading.wide else "missing"
        else:
            return ""
        usual = f"{'the header has' if self.header else 'other lines have'} {self._width}"
        return f"found {len(row.cells)} cells where {usual}, and cannot tell which is {doubt}"


def _quotes_are_plain(content: bytes, delimiter: str) -> bool:
    """Whether quotes enclose whole cells, as in RFC 4180, with no spaces just inside them."""
    text = np.frombuffer(b"\n" + content + b"\n", np.uint8)
    if (quotes := np.flatnonzero(text == _QUOTE)).size % 2:
        return False
    for ends, step in (quotes[::2], -1), (quotes[1::2], 1):
        outside, inside = text.take(ends + step), text.take(ends - step)
        at_edge = (outside == ord(delimiter)) | (outside == ord("\n")) | (outside == ord("\r"))
        if not ((outside == _QUOTE) | (at_edge & (inside > _SPACE))).all():
            return False
    return True
