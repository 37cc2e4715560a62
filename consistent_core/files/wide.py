"""Tables with a row for each user and a column for each item."""

from functools import partial

import numpy as np

from consistent_core.data.columns import plain_name, roles_by_name
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.cells import MISSING_MARKS, Complaint, as_ids, as_numbers
from consistent_core.files.delimited import TextSheet
from consistent_core.files.layout import (
    HEADER_ADVICE,
    Layout,
    ratings_layout,
)
from consistent_core.files.parquet import ParquetSheet
from consistent_core.files.roles import Choice, chosen_column
from consistent_core.files.rows import is_number, split_rows
from consistent_core.files.sheets import Coded, Column, Sheet
from consistent_core.files.sources import Source
from consistent_core.runtime.arrays import Array

_SUMMARIES = {"total", "totals", "grandtotal", "sum", "average", "avg", "mean", "median"}


def read_wide_text(
    source: Source,
    user: Choice,
    duplicates: str,
    delimiter: str | None,
    header: int | None,
    decimal: str | None,
) -> Ratings:
    layout = ratings_layout(source, delimiter, header, 2, partial(_found_layout, name=source.name))
    if header is None and layout.header and len(roles_by_name(layout.header.cells)) == 3:
        raise InputError(
            f"{source.name}, {layout.header}: this seems to head a row for each rating; leave out "
            f"wide=True (--wide) if so, and if not, {HEADER_ADVICE}"
        )
    sheet = TextSheet(source, layout, decimal)
    label = _label_column(sheet, user, layout.used[0], _starts_with_numbers(layout))
    cells = sheet.read_cells()
    grid = cells.codes.reshape(-1, sheet.width)
    rated = ~np.array([text.casefold() in MISSING_MARKS for text in cells.texts])[grid]
    rated[:, label] = False
    rows, columns = np.nonzero(rated)
    values = as_numbers(cells[rated.ravel()], "rating", _about(sheet, rows), decimal)
    users = cells[rows * sheet.width + label]
    if header is None and values.size:
        _check_header(source.name, layout, label, values)
        _refuse_summaries(sheet, users, rows)
    return _assembled(sheet, users, rows, columns, values, duplicates)


def read_wide_parquet(source: Source, user: Choice, duplicates: str) -> Ratings:
    sheet = ParquetSheet(source)
    label = _label_column(sheet, user, sheet.index_column or 0, by_name=True)
    others = [k for k in range(sheet.width) if k != label]
    users, *cells = sheet.read([label], others)
    table = np.empty((len(users), len(others)))
    for k, column in enumerate(cells):
        if isinstance(column, Coded):
            raise InputError(f"column {sheet.header[others[k]]!r} of {sheet.name} holds no numbers")
        table[:, k] = np.ma.filled(column, np.nan)
    rows, columns = np.nonzero(~np.isnan(table))
    values = as_numbers(table[rows, columns], "rating", _about(sheet, rows))
    return _assembled(sheet, users[rows], rows, np.array(others, int)[columns], values, duplicates)


def _label_column(sheet: Sheet, user: Choice, first: int, by_name: bool) -> int:
    if user is not None:
        return chosen_column(sheet.name, sheet.header, sheet.width - 1, "user", user)
    return roles_by_name(sheet.header).get("user", first) if by_name else first


def _starts_with_numbers(layout: Layout) -> bool:
    """If not, the first column holds the users, even where an item is called "Reader"."""
    first = layout.used[0]
    named = layout.header is not None and layout.header.cell(first)
    return bool(named) and all(is_number(row.cell(first) or "0") for row in layout.body)


def _about(sheet: Sheet, rows: Array) -> Complaint:
    return lambda cell, problem: sheet.error(int(rows[cell]), problem)


def _assembled(
    sheet: Sheet, users: Column, rows: Array, columns: Array, values: Array, duplicates: str
) -> Ratings:
    names = sheet.header or [str(k) for k in range(sheet.width)]
    distinct, codes = np.unique(np.array(names, object), return_inverse=True)
    items = Coded(distinct.tolist(), codes.astype(np.uint32))[columns]
    complain = _about(sheet, rows)
    if "" in items.texts:
        cell = items.first_row("")
        raise complain(cell, f"column {columns[cell] + 1} has a rating, but no name in the header")
    return Ratings.from_codes(
        *as_ids(users, "user", complain, sheet.is_typed),
        *as_ids(items, "item", complain, typed=False),
        values,
        duplicates,
    )


def _found_layout(lines: list[str], delimiter: str, name: str) -> Layout:
    """The header is the first row that names more than half of the columns."""
    rows = list(split_rows(lines, delimiter))
    used = sorted({k for row in rows for k, cell in enumerate(row.cells) if cell})
    for start, row in enumerate(rows):
        entries = [cell for k in used[1:] if (cell := row.cell(k))]
        if 2 * len(entries) > len(used) - 1 and (len(entries) > 1 or len(used) == 2):
            return Layout(delimiter, rows[:start], row, rows[start + 1 :])
        if any(map(is_number, entries)):
            raise InputError(f"{name}, {row}: cannot tell if this holds ratings; {HEADER_ADVICE}")
    raise InputError(f"found no row of {name} that names the items, a column each: {HEADER_ADVICE}")


def _refuse_summaries(sheet: Sheet, users: Coded, rows: Array) -> None:
    """A spreadsheet's row or column of totals would pass for a user or an item."""
    problem = (
        "seems to hold totals or averages: remove it, or give the header's line number as header= "
        "(--header on the command line) to read the table as it is"
    )
    for text in users.texts:
        if plain_name(text) in _SUMMARIES:
            raise sheet.error(int(rows[users.first_row(text)]), f"this row {problem}")
    for text in sheet.header:
        if plain_name(text) in _SUMMARIES:
            raise InputError(f"column {text!r} of {sheet.name} {problem}")


def _check_header(name: str, layout: Layout, label: int, values: Array) -> None:
    """Refuse a header that could be a user's ratings."""
    assert layout.header is not None
    corner, cells = layout.header.cell(label), layout.header.cells
    names = [
        cell for k, cell in enumerate(cells) if k != label and cell.casefold() not in MISSING_MARKS
    ]
    if not corner or roles_by_name([corner]) or not all(map(is_number, names)):
        return
    numbers = np.array([float(cell.replace(",", ".").replace("\u2212", "-")) for cell in names])
    if np.all(np.abs(numbers) <= 2 * np.abs(values).max()):
        raise InputError(
            f"{name}, {layout.header}: cannot tell if this names the items or rates them; "
            f"{HEADER_ADVICE}"
        )
