"""Columns of delimited text. DuckDB parses it strictly, since its lenient mode alters cells.

A large, plain file goes to `plain.py` first; anything irregular in it comes back here.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice, pairwise
from typing import Any

import numpy as np

from consistent_core.errors import InputError
from consistent_core.files.database import database, first_line, literal
from consistent_core.files.layout import Layout
from consistent_core.files.plain import Piece, read_plain
from consistent_core.files.rows import Row, is_number, split_rows
from consistent_core.files.sheets import Coded, Column, Sheet, blank_cells, fetch
from consistent_core.files.sources import LONGEST_LINE, Source, too_long_a_line
from consistent_core.kernels.survey import (
    INTEGERS,
    NUMBERS,
    TEXT,
    count_lone_line_ends,
    survey_columns,
)
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import run_tasks, threads_for

_QUOTED = rb'(?<![^\s,;|:])("(?:[^"]++|"")*+")'
_BYTES_PER_ROW = 48  # a triple in DuckDB's result, in NumPy, and in its place in the matrix
_MOST_COLUMNS = 100_000  # DuckDB takes about 15 KB for each
_LARGE = 1 << 22  # bytes that repay loading a second library
_PIECE, _MOST_PIECES = 1 << 22, 256
_ALIGNMENT = (b"\t", b"  ", b"\n ")
_RARELY_QUOTED = ("::", "|", "\t")


class TextSheet(Sheet):
    """The rows below the header. Blank rows are left out, and spaces around unquoted cells."""

    is_typed = False

    def __init__(self, source: Source, layout: Layout, decimal: str | None = None) -> None:
        self.name, self._layout, self.width = source.name, layout, layout.width
        if self.width > _MOST_COLUMNS:
            raise InputError(
                f"{self.name} has {self.width:,} columns, and the limit is {_MOST_COLUMNS:,}: save "
                "it with a row for each rating"
            )
        self.header, self.used = layout.header.cells if layout.header else [], layout.used
        self._castable = INTEGERS if decimal == "," else NUMBERS
        mixed = _mixes_line_ends(source.content)
        if mixed:
            source.replace(_outside_quotes(rb"\r\n?", b"\n", source.content))
        self._has_quoted_returns = mixed and b"\r" in source.content
        source.replace(_unaligned(source.content, layout.delimiter))
        above = layout.header or (layout.titles[-1] if layout.titles else None)
        self._first_line = 1 + (above.last_line if above else 0)
        start = _line_start(source.content, self._first_line)
        if self._first_line > 2 or layout.titles:  # a title need not be valid CSV
            source.replace(source.content[start:])
            start = 0
        self._skip, self._escape = int(start > 0), '"'
        self._survey(source.content, start)
        self._path = source.release()
        self._cleanup = source.cleanup

    @cached_property
    def _connection(self) -> Any:
        return self._cleanup.enter_context(database())

    def read(
        self, ids: Sequence[int], numbers: Sequence[int] = (), texts: Sequence[int] = ()
    ) -> list[Column]:
        types = {k: self._id_type(k) for k in ids} | dict.fromkeys(texts, "varchar")
        types |= {k: "double" if self._kinds[k] <= self._castable else "varchar" for k in numbers}
        cells = [(f"c{k}", types[k]) for k in (*ids, *numbers, *texts)]
        if self._is_plain and (
            plain := read_plain(self._path, self._pieces, self._layout.delimiter, self.width, cells)
        ):
            plain = [self._trimmed(column) for column in plain]
            if any(blank_cells(column) is None for column in plain):
                return plain
        scan, columns = self._parse(cells, numbers)
        columns = [self._trimmed(column) for column in columns]
        if any(blank_cells(column) is None for column in columns):
            return columns
        keep = self._filled_rows(scan)
        return [column[keep] for column in columns]

    def read_cells(self) -> Coded:
        """Every cell as text, row after row."""
        everything = ", ".join(f"c{k}" for k in range(self.width))
        require_memory(_BYTES_PER_ROW * self._lines * self.width, f"reading {self.name}")
        _, (unnested,) = self._parse([(f"unnest([{everything}])", "varchar")])
        if self._layout.delimiter == " ":  # a run of spaces cannot show a blank cell
            for row in self._rows():
                if 1 < row.reach <= self.used[-1]:
                    raise self._uneven(row, "which is blank; write - or NA in a blank cell")
        cells = self._trimmed(unnested)
        if (blank := blank_cells(cells)) is None:
            return cells
        return cells[~blank.reshape(-1, self.width).all(axis=1).repeat(self.width)]

    def place(self, row: int) -> str:
        return str(next(islice(self._rows(), row, None), f"row {row + 1:,} of the data"))

    def _survey(self, content: bytes, start: int) -> None:
        """Find the columns that DuckDB may cast. It would read 007, +7 and 7.2 all as 7."""
        delimiter = self._layout.delimiter.encode()
        self._has_quotes = content.find(b'"', start) >= 0
        count = max(threads_for(len(content) // 16), min(len(content) // _PIECE, _MOST_PIECES))
        cuts = [start + (len(content) - start) * k // count for k in range(1, count)]
        ends = {content.find(b"\n", cut) + 1 or len(content) for cut in cuts} | {len(content)}
        spans = [slice(*pair) for pair in pairwise([start, *sorted(ends)])]
        self._is_plain = len(content) > _LARGE and len(delimiter) == 1 and not self._has_quotes
        text = np.frombuffer(content, np.uint8)

        def survey(span: slice) -> tuple[int, Array, Array]:
            kinds, longest = np.zeros((2, self.width + 64), np.int64)  # no shared cache lines
            lines = survey_columns(text[span], delimiter[0], delimiter == b"::", kinds, longest)
            return lines, kinds, longest

        lines, kinds, longest = zip(*run_tasks(survey, spans), strict=True)
        self._lines, self._kinds, self._longest = sum(lines), np.max(kinds, 0), np.max(longest, 0)
        firsts = accumulate(count - 1 for count in lines[:-1])  # each counts one line past its end
        rows = [slice(*pair) for pair in pairwise([0, *firsts, self._lines])]
        self._pieces = list(map(Piece, spans, rows))
        if self._has_quotes or (len(delimiter) > 1 and delimiter != b"::"):
            self._kinds[:] = TEXT
        self._has_escapes = self._has_quotes and b'\\"' in content
        require_memory(_BYTES_PER_ROW * self._lines, f"the {self._lines:,} rows of {self.name}")

    def _id_type(self, column: int) -> str:
        if self._kinds[column] != INTEGERS or self._longest[column] > 18:
            return "varchar"
        return "integer" if self._longest[column] <= 9 else "bigint"

    def _parse(
        self, cells: list[tuple[str, str]], numbers: Sequence[int] = ()
    ) -> tuple[str, list[Column]]:
        """Fetch by the first dialect that fits the whole file. Also returns that scan."""
        import duckdb

        for short_rows, parallel in self._dialects():
            scan = self._scan(short_rows, parallel, dict(cells))
            try:
                columns = fetch(self._connection, scan, cells)
            except duckdb.ConversionException:  # such as 1.2.3, which is reported from its text
                return self._parse([(cell, "varchar") for cell, _ in cells], numbers)
            except duckdb.OutOfMemoryException:
                raise
            except duckdb.Error as error:
                failure = error
                continue
            if short_rows and numbers:
                self._refuse_shifted_rows(max(numbers))
            return scan, columns
        raise self._explained(failure)

    def _dialects(self) -> Iterator[tuple[bool, bool]]:
        """Set each escape in turn, and yield whether to allow short rows and to use threads."""
        self._escape = '"'
        if self.width > 1:
            yield False, True
        escapes = ['"'] + ["\\"] * self._has_escapes
        for self._escape in escapes:
            yield True, True
        if not self._has_quotes:
            return
        # Short rows with line breaks in quotes need DuckDB's serial reader, which would drop all
        # that follows an open quote without a word.
        for self._escape in escapes:
            if self._closes_its_quotes():
                yield True, False
        if self._layout.delimiter in _RARELY_QUOTED:
            self._escape = ""
            yield True, True

    def _closes_its_quotes(self) -> bool:
        last = deque(self._rows(after=["end"]), maxlen=1)
        return bool(last) and last[0].text == "end"

    def _scan(self, short_rows: bool, parallel: bool, types: dict[str, str]) -> str:
        # With one column, DuckDB would take an empty line for a row.
        columns = {f"c{k}": types.get(f"c{k}", "varchar") for k in range(max(self.width, 2))}
        quote = '"' if self._escape else ""
        # DuckDB finds the line end itself, unless a return inside quotes misleads it.
        line_end = r"new_line = '\n'," if self._has_quoted_returns else ""
        return f"""read_csv(
            {literal(self._path)}, columns = {columns}, auto_detect = false, header = false,
            skip = {self._skip}, delim = {literal(self._layout.delimiter)}, strict_mode = true,
            quote = '{quote}', escape = '{self._escape}', max_line_size = {LONGEST_LINE}, {line_end}
            null_padding = {short_rows}, parallel = {parallel},
            compression = 'none', hive_partitioning = false)"""

    def _filled_rows(self, scan: str) -> Array:
        cells = ", ".join(f"c{k}" for k in range(self.width))
        query = rf"select regexp_matches(concat({cells}), '[^\s\pZ]') as filled from {scan}"
        return self._connection.sql(query).fetchnumpy()["filled"]

    def _trimmed(self, column: Any) -> Any:
        if not isinstance(column, Coded):
            return column
        padded = {text for text in column.texts if text != text.strip()}
        if not padded:
            return column
        if self._has_quotes:
            quoted = re.finditer(_QUOTED, self._path.read_bytes())
            padded -= {text for match in quoted if (text := _unquoted(match[1])).strip()}
        return column.renamed(text.strip() if text in padded else text for text in column.texts)

    def _rows(self, after: Sequence[str] = (), strict: bool = False) -> Iterator[Row]:
        with self._path.open(encoding="utf-8", newline="\n") as lines:
            body = chain(islice(lines, self._skip, None), after)
            yield from split_rows(
                body, self._layout.delimiter, self._first_line, self._escape, strict
            )

    def _refuse_shifted_rows(self, rating: int) -> None:
        """A short row may lack any of its cells, and a time would then pass for its rating."""
        following = [row.cell(rating + 1) for row in self._layout.body]
        if any(following) and all(is_number(cell) for cell in following if cell):
            for row in self._rows():
                if len(row.cells) == rating + 1 < self.width:
                    raise self._uneven(row, "which one is missing")

    def _uneven(self, row: Row, doubt: str) -> InputError:
        usual = "the header has" if self.header else "other lines have"
        return InputError(
            f"{self.name}, {row}: found {len(row.cells)} cells where {usual} {self.width}, and "
            f"cannot tell {doubt}"
        )

    def _explained(self, failure: Exception) -> InputError:
        message = str(failure)
        if "Maximum line size" in message and not self._has_quotes:
            return too_long_a_line(self.name)
        if "Expected Number of Columns" in message:
            for row in self._rows():
                if row.reach > self.width:
                    return self._uneven(
                        row,
                        "which is extra; put quotes around a cell that holds the delimiter, such "
                        "as a number with a decimal comma",
                    )
        if self._has_quotes:  # DuckDB's own line number is wrong in a file that it reads in parts
            good = deque(self._rows(strict=True), maxlen=1)
            line = good[0].last_line + 1 if good else self._first_line
            return InputError(
                f"{self.name}, line {line} or soon after: a quote is not closed, or is followed "
                'by more text; inside quotes, write " as ""'
            )
        return InputError(f"cannot read {self.name}: {first_line(failure)}")


def _mixes_line_ends(content: bytes) -> bool:
    """Whether lines end otherwise than all in LF or all in CRLF."""
    return b"\r" in content and count_lone_line_ends(np.frombuffer(content, np.uint8)) > 0


def _unaligned(content: bytes, delimiter: str) -> bytes:
    """The text without the runs of spaces that DuckDB would misread."""
    if delimiter == " " and (content[:1] == b" " or any(map(content.__contains__, _ALIGNMENT))):
        content = _outside_quotes(rb"(?m:^)[ \t]+", b"", content)
        return _outside_quotes(rb"[ \t]{2,}|\t", b" ", content)
    if b'"' in content and b'  "' in content:
        return _outside_quotes(rb' {2,}(?=")', b" ", content)
    return content


def _outside_quotes(pattern: bytes, replacement: bytes, content: bytes) -> bytes:
    if b'"' not in content:
        return re.sub(pattern, replacement, content)
    return re.sub(_QUOTED + b"|" + pattern, lambda match: match[1] or replacement, content)


def _unquoted(cell: bytes) -> str:
    return cell[1:-1].replace(b'""', b'"').decode()


def _line_start(content: bytes, line: int) -> int:
    ends = islice(re.finditer(rb"\r\n?|\n", content), line - 2, None) if line > 1 else None
    return 0 if ends is None else next((end.end() for end in ends), len(content))
