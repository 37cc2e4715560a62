"""How a text is laid out: its delimiter, and where the titles and the header end."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from consistent_core.data.columns import roles_by_name
from consistent_core.errors import InputError
from consistent_core.files.options import Reading, option
from consistent_core.files.rows import Row, count_lines, is_number, is_running, split_rows
from consistent_core.files.sheets import named
from consistent_core.files.sources import Source

DELIMITERS = ("::", "\t", ";", "|", ",", " ")  # each is likelier inside a cell than the one before
HEADER_ADVICE = f"give the header's line number, or 0 for none, as {option('header')}"

_HEAD_ROWS, _HEAD_SIZE = 200, 1 << 16

RowTest = Callable[[Row], bool]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    titles: list[Row]
    header: Row | None
    body: list[Row]  # its first rows only


def first_lines(source: Source) -> str:
    """Enough of a text to show its layout."""
    head = ""
    for piece in source.pieces(_HEAD_SIZE):
        if count_lines((head := head + piece.decode()).strip()) > 3 or len(head) > 100 * _HEAD_SIZE:
            break
    return head


def first_rows(head: str, delimiter: str, line: int = 1) -> list[Row]:
    skipped = re.match(rf"(?:[^\r\n]*+(?:\r\n?+|\n|\Z)){{{min(line - 1, len(head))}}}", head)
    rows = split_rows(head, delimiter, line, skipped.end() if skipped else 0)
    return list(islice(rows, _HEAD_ROWS))


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (0, 0)


def best_delimiters(splits: dict[str, list[Row]], fits: RowTest, least: float = 0) -> list[str]:
    """The delimiters under which most rows fit, if the `least` share do, and most are as wide."""
    scores = {}
    for delimiter, rows in splits.items():
        fitting, (width, even) = sum(map(fits, rows)), usual_width(rows)
        scores[delimiter] = fitting * (fitting >= least * len(rows)), even * (width > 1)
    others = max(score for delimiter, score in scores.items() if delimiter != " ")
    if 2 * others[0] >= scores[" "][0] and 2 * others[1] >= scores[" "][1]:
        del scores[" "]  # spaces also split titles and names
    best = max(scores.values())
    return [delimiter for delimiter, score in scores.items() if score == best]


def find_layout(
    rows: list[Row], delimiter: str, is_header: RowTest, is_data: RowTest, above: bool = False
) -> Layout:
    """Split the rows at the first header, or else at the first row of data.

    With `above`, the row above the data is a header of unknown names if it is as wide as they are.
    """
    start = next((k for k, row in enumerate(rows) if is_header(row) or is_data(row)), 0)
    if rows and is_header(rows[start]):
        return Layout(delimiter, rows[:start], rows[start], rows[start + 1 :])
    if above and start and len(rows[start - 1].filled) >= min(3, len(rows[start].filled)):
        return Layout(delimiter, rows[: start - 1], rows[start - 1], rows[start:])
    return Layout(delimiter, rows[:start], None, rows[start:])


def ratings_layout(source: Source, reading: Reading, names: Iterable[object] = ()) -> Layout:
    """The layout of a text of ratings, whose header may have these `names` or the usual ones."""
    head, line = first_lines(source), reading.header
    own = [name for name in names if isinstance(name, str) and not name.isdecimal()]

    def names_roles(row: Row) -> bool:
        """Whether a row is surely a header: one name may be a user who is called "judge"."""
        found = {*roles_by_name(row.cells).values(), *(named(row.cells, name) for name in own)}
        return len(found - {None}) > 1

    delimiter = reading.delimiter or _delimiter(source.name, head, line or 1, reading, names_roles)
    rows = first_rows(head, delimiter, line or 1)
    if line is None and rows:
        wide = reading.wide and _wide_layout(source.name, rows, delimiter)
        layout = wide or _long_layout(rows, delimiter, names_roles, reading.missing)
    elif line and not (rows and rows[0].line == line):
        raise InputError(f"{source.name} has no header on line {line}: {HEADER_ADVICE}")
    else:
        layout = Layout(delimiter, [], rows[0] if line else None, rows[bool(line) :])
    if not layout.body:
        raise InputError(f"there are no ratings in {source.name}: it has no rows of data")
    if layout.header and _labels_rows(layout.header, layout.body):
        layout.header.cells.insert(0, "")
    elif layout.header and layout.header.cells[: -len(layout.body[0].cells)] == ["#"]:  # savetxt
        del layout.header.cells[0]
    return layout


def _delimiter(name: str, head: str, line: int, reading: Reading, names_roles: RowTest) -> str:
    """The delimiter of a known header, or else the one that gives most rows a number."""
    splits = {}
    for mark in DELIMITERS:
        rows = splits[mark] = first_rows(head, mark, line)
        width, even = usual_width(rows)
        headed = (len(row.cells) == width and names_roles(row) for row in rows[:10])
        if mark != " " and width > 1 and 2 * even > len(rows) and any(headed):
            return mark

    def fits(row: Row) -> bool:
        return len(row.cells) >= 3 - reading.wide and any(map(is_number, row.cells))

    best, *rivals = best_delimiters(splits, fits, least=0.3)
    rows = splits[best]
    if best == " ":  # "ann,Toy Story 2" may be an event
        rivals = [m for m in DELIMITERS[:-1] if usual_width(splits[m]) == (2, len(rows))]
    words = "".join(cell for row in rows for cell in row.cells if not is_number(cell))
    if rivals and best == " " and usual_width(rows)[1] < len(rows):
        return rivals[0]
    if rivals and best in (";", "|", " ") and rivals[0] in words:  # and not as decimal commas
        raise InputError(
            f"cannot tell whether {best!r} or {rivals[0]!r} separates the columns of {name}: "
            f"give it as {option('delimiter')}"
        )
    return best


def _long_layout(
    rows: list[Row], delimiter: str, names_roles: RowTest, missing: Sequence[str]
) -> Layout:
    least = min(3, Counter(len(row.filled) for row in rows[::-1]).most_common(1)[0][0])

    def has_value(row: Row) -> bool:
        return any(is_number(cell) or cell.casefold() in missing for cell in row.filled)

    def is_full(row: Row) -> bool:
        return len(row.filled) >= least

    def is_data(row: Row) -> bool:
        return is_full(row) and has_value(row)

    split = partial(find_layout, rows, delimiter)
    layout = split(lambda row: is_full(row) and names_roles(row), lambda _: False)
    if layout.header and sum(map(is_data, layout.titles)) <= 2:  # more, and it is a stray header
        return layout
    if 3 * sum(map(has_value, rows)) >= len(rows):
        return split(lambda _: False, is_data, above=True)
    return split(lambda row: is_full(row) and bool(roles_by_name(row.cells)), is_full)


def _wide_layout(name: str, rows: list[Row], delimiter: str) -> Layout:
    """The header is the first row that names more than half of the columns."""
    used = sorted({k for row in rows for k, cell in enumerate(row.cells) if cell})
    for start, row in enumerate(rows):
        entries = [cell for k in used[1:] if (cell := row.cell(k))]
        named_most = 2 * len(entries) > len(used) - 1 and (len(entries) > 1 or len(used) == 2)
        if named_most or _labels_rows(row, rows[start + 1 :]):
            return Layout(delimiter, rows[:start], row, rows[start + 1 :])
        if any(map(is_number, entries)):
            raise InputError(f"{name}, {row}: cannot tell if this holds ratings; {HEADER_ADVICE}")
    raise InputError(f"found no row of {name} that names the items, a column each: {HEADER_ADVICE}")


def _labels_rows(header: Row, body: list[Row]) -> bool:
    """Whether the rows start with a label that the header leaves out, as R writes them."""
    labels = [row.cells[0] for row in body]
    quoted = len(set(labels)) == len(labels) and all(r.text[0] == '"' for r in [header, *body])
    longer = all(len(row.cells) == len(header.cells) + 1 for row in body)
    return longer and any(row.cells[-1] for row in body) and (quoted or is_running(labels, 10))
