"""Files with a row for each rating."""

import re
from collections.abc import Mapping
from functools import partial

from consistent_core.data.columns import roles_by_name
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.cells import MISSING_MARKS, are_known, as_ids, as_numbers
from consistent_core.files.delimited import TextSheet
from consistent_core.files.layout import (
    DELIMITERS,
    HEADER_ADVICE,
    Layout,
    find_layout,
    ratings_layout,
)
from consistent_core.files.parquet import ParquetSheet
from consistent_core.files.roles import Choice, find_columns, named_columns
from consistent_core.files.rows import Row, is_number, split_rows
from consistent_core.files.sheets import Sheet
from consistent_core.files.sources import Source
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks, threads_for

_DIGIT, _LARGE, _YEAR = re.compile(r"\d"), re.compile(r"\d{3}"), re.compile(r"(19|20)\d\d")
_DAMAGED_NUMBER = re.compile(r"^\W*\d|^#|^-?inf$|^\*+$|\u2605")


def read_parquet_triples(
    source: Source, choices: Mapping[str, Choice], duplicates: str, decimal: str | None
) -> Ratings:
    sheet = ParquetSheet(source)
    columns = find_columns(sheet.name, sheet.header, sheet.used, choices)
    return _assembled(sheet, columns, duplicates, decimal)


def read_text_triples(
    source: Source,
    choices: Mapping[str, Choice],
    duplicates: str,
    delimiter: str | None,
    header: int | None,
    decimal: str | None,
) -> Ratings:
    layout = ratings_layout(source, delimiter, header, 3, partial(_found_layout, choices=choices))
    names = layout.header.cells if layout.header else []
    columns = find_columns(source.name, names, layout.used, choices)
    if header is None:
        _check_first_row(source.name, layout, columns[2], choices)
    sheet = TextSheet(source, layout, decimal)
    ratings = _assembled(sheet, columns, duplicates, decimal)
    if header is None:
        _check_skipped_rows(source.name, layout, columns, choices, ratings)
    return ratings


def _assembled(sheet: Sheet, columns: list[int], duplicates: str, decimal: str | None) -> Ratings:
    *labels, cells = sheet.read(columns[:2], columns[2:])
    values = as_numbers(cells, "rating", sheet.error, decimal)

    def code(axis: int) -> tuple[Ids, Array]:
        column, labels[axis] = labels[axis], values  # frees the column once it is coded
        return as_ids(column, ("user", "item")[axis], sheet.error, sheet.is_typed)

    users, items = run_tasks(code, [0, 1]) if threads_for(values.size) > 1 else map(code, [0, 1])
    return Ratings.from_codes(*users, *items, values, duplicates)


def _found_layout(lines: list[str], delimiter: str, choices: Mapping[str, Choice]) -> Layout:
    def is_header(row: Row) -> bool:
        return _names_roles(row, choices)

    def is_data(row: Row) -> bool:
        return len(row.filled) >= 3 and any(map(is_number, row.cells))

    named = find_layout(lines, delimiter, is_header, lambda row: False)
    if named.header and sum(map(is_data, named.titles)) <= 2:  # more, and it is a stray header
        return named
    return find_layout(lines, delimiter, lambda row: False, is_data, above=True)


def _names_roles(row: Row, choices: Mapping[str, Choice]) -> bool:
    """Whether a row is surely a header: one name may be a user who is called "judge"."""
    by_name = {role: None if str(choice).isdigit() else choice for role, choice in choices.items()}
    return len(row.filled) >= 3 and len(named_columns(row.cells, by_name)) >= 2


def _check_first_row(name: str, layout: Layout, rating: int, choices: Mapping[str, Choice]) -> None:
    """Refuse a first row of data that may be a header or a title with numbers in it."""
    if layout.header:
        return
    first, *rest = layout.body
    positions = range(len(first.cells))
    numbered = first.cells == [str(k) for k in positions] and any(
        not any(is_number(row.cell(k)) for row in rest) for k in positions
    )
    dated = _YEAR.fullmatch(first.cell(rating)) and not any(
        _LARGE.match(row.cell(rating)) or row.cells[0] == first.cells[0] for row in rest
    )
    if rest and (numbered or (dated and not is_number(first.cells[0]))):
        raise _doubt(name, first)
    corner = not first.cells[0] or "user" in roles_by_name(first.cells[:1])
    if corner and layout.used[0] == 0 and len(first.cells) > 3 and choices["rating"] is None:
        raise InputError(
            f"{name}, {first}: this may head a table with a column for each item; use wide=True "
            "(--wide on the command line) if so, and header=0 (--header 0) if not"
        )


def _check_skipped_rows(
    name: str, layout: Layout, columns: list[int], choices: Mapping[str, Choice], ratings: Ratings
) -> None:
    """Refuse a title or a header that could be a rating, whole or damaged."""
    doubts = [row for row in layout.titles if _may_be_rating(row, layout, columns, ratings)]
    header = layout.header
    if header and choices["rating"] is None and is_number(header.cell(columns[2])):
        doubts.append(header)
    elif header and not named_columns(header.cells, choices):
        *ids, rating = map(header.cell, columns)
        damaged = rating.casefold() in MISSING_MARKS or _DAMAGED_NUMBER.search(rating)
        coded = all(map(_DIGIT.search, ids)) and not _DIGIT.search(rating)
        if damaged or coded or _has_known_id(header.cells, columns, ratings):
            doubts.append(header)
    if doubts:
        raise _doubt(name, doubts[0])


def _doubt(name: str, row: Row) -> InputError:
    return InputError(
        f"{name}, {row}: cannot tell if this is a rating, or a title or header; correct or remove "
        f"the line, or {HEADER_ADVICE}"
    )


def _may_be_rating(title: Row, layout: Layout, columns: list[int], ratings: Ratings) -> bool:
    """Whether a title, split at any delimiter, has a known id or the looks of the rows below."""
    is_comment = title.text.startswith(("#", "%"))
    usual = [is_number(layout.body[0].cell(k)) for k in columns[:2]]
    for delimiter in {layout.delimiter, *DELIMITERS}:
        for row in split_rows([title.text], delimiter):
            *ids, rating = map(row.cell, columns)
            own, whole = delimiter == layout.delimiter, all(ids) and is_number(rating)
            if (own or whole) and _has_known_id(row.cells, columns, ratings):
                return True
            alike = all(ids) and list(map(is_number, ids)) == usual
            like_numbers = alike and any(usual) and (own or whole)
            like_words = whole and (delimiter != " " or (own and alike))  # "Top 10" has spaces too
            blank = own and alike and not layout.header and row.cells[columns[2] :][:1] == [""]
            if not is_comment and (like_numbers or like_words or (blank and delimiter != " ")):
                return True
    return False


def _has_known_id(cells: list[str], columns: list[int], ratings: Ratings) -> bool:
    return any(
        column < len(cells) and are_known([cells[column]], ids)[0]
        for column, ids in zip(columns, (ratings.users, ratings.items), strict=False)
    )
