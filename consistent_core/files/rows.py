"""Rows of a text with their line numbers: its first few, irregular ones, and those in messages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

WHOLE_LINE = "\x1f"  # a delimiter that no text uses
MISSING_MARKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\u2013", "\u2014", "?"}

_NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_OPEN_QUOTE = re.compile(r' *"(?:[^"]++|"")*+\Z')
_RARELY_QUOTED = ("::", "|", "\t", WHOLE_LINE)
_SHOWN_CHARACTERS, _SHOWN_NAMES = 80, 12


@dataclass(slots=True)
class Row:
    line: int
    start: int  # in characters
    text: str
    cells: list[str]  # without the spaces around them, but for those inside quotes
    has_stray_quote: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def __str__(self) -> str:
        return f"line {self.line} ({shortened(self.text)})"


def split_rows(
    text: str, delimiter: str, line: int = 1, start: int = 0, goes_on: bool = False
) -> Iterator[Row]:
    """The rows that are not blank. If the text `goes_on`, a quote may close beyond its end."""
    mark = r"[ \t]+" if delimiter == " " else re.escape(delimiter)
    cell = re.compile(
        rf'(?: *"((?:[^"]++|"")*+)" *?| *"((?:[^"\\]++|\\.)*+)" *?|([^\r\n]*?))'
        rf"(?:({mark})|(?=[\r\n]|\Z))",
        re.S,
    )
    while start < len(text) and (whole := _LINE.match(text, start)):
        raw, stray, lines = whole[1], False, 1
        if '"' not in raw:
            parts = re.split(mark, raw.strip()) if delimiter == " " else raw.split(delimiter)
            cells = [part.strip() for part in parts]
        else:
            cells, at = [], start + (delimiter == " ") * (len(raw) - len(raw.lstrip()))
            while found := cell.match(text, at):
                doubled, escaped, bare, more = found.groups()
                if bare is None:
                    inside = doubled.replace('""', '"') if escaped is None else _unescaped(escaped)
                    cells.append(inside if inside.strip() else "")
                else:
                    cells.append(bare.strip())
                    if cells[-1].startswith('"'):
                        unfinished = goes_on and _OPEN_QUOTE.match(text, at) is not None
                        stray = stray or unfinished or delimiter not in _RARELY_QUOTED
                at = found.end()
                if not more:
                    break
            raw, whole = text[start:at], _LINE.match(text, at) or whole
            lines += count_lines(raw)
        if any(cells):
            yield Row(line, start, raw, cells, stray)
        line, start = line + lines, whole.end()


def _unescaped(cell: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", cell)


def count_lines(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def is_number(cell: str) -> bool:
    """Whether `cell` is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def largest_size(cells: Iterable[str]) -> float:
    """The largest absolute value among the cells that are numbers, or 0."""
    numbers = (cell.replace(",", ".").lstrip("-\u2212") for cell in cells if is_number(cell))
    return max(map(float, numbers), default=0)


def is_running(cells: Sequence[object], least: int = 3) -> bool:
    """Whether these are row numbers, from 0 or from 1."""
    counts = (list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    return len(cells) >= least and list(map(str, cells)) in counts


def shortened(text: str) -> str:
    """`text` in quotes, on one line of a message."""
    return repr(text[:_SHOWN_CHARACTERS]) + ("..." if len(text) > _SHOWN_CHARACTERS else "")


def listed(names: Sequence[str]) -> str:
    return ", ".join([*map(shortened, names[:_SHOWN_NAMES]), *["..."][: len(names) > _SHOWN_NAMES]])
