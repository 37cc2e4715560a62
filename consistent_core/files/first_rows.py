"""Refusing a text whose first rows may be data or may not, or that is no table at all."""

import re

import numpy as np

from consistent_core.data.columns import roles_by_name
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.layout import DELIMITERS, HEADER_ADVICE, Layout, usual_width
from consistent_core.files.matching import are_known
from consistent_core.files.options import option
from consistent_core.files.rows import MISSING_MARKS, Row, is_number, split_rows

_DIGIT, _LARGE, _YEAR = re.compile(r"\d"), re.compile(r"\d{3}"), re.compile(r"(19|20)\d\d")
_LIST = re.compile(r"[^\s,;|]+([,;|] ?[^\s,;|]+)+|\d+( \d+)+")
_DAMAGED_NUMBER = re.compile(r"^\W*\d|^#|^-?inf$|^\*+$|\u2605")


def check_is_table(name: str, layout: Layout) -> None:
    """Refuse lists of each user's items, and blocks of rows under an id, as Netflix had them."""
    rows, (width, even) = layout.body, usual_width(layout.body)
    uneven = len({len(row.filled) for row in rows}) > 2 and even < 0.6 * len(rows)
    lists = uneven and not layout.header and any(len(row.cells) > max(width, 4) for row in rows)
    if 2 < len(rows) == len({row.cells[0] for row in rows}):  # a row for each user
        packed = width == 2 and 2 * sum(bool(_LIST.fullmatch(r.cell(1))) for r in rows) > len(rows)
        spread = all(len(set(filter(str.isdecimal, r.cells[1:]))) == width - 1 for r in rows)
        lists = lists or packed or (spread and width > 6 and not layout.header)
    blocks = [row for row in layout.titles + rows if re.fullmatch(r"\w*\d:", row.text.strip())]
    if blocks or lists:
        problem = f"{blocks[0]} heads a block" if blocks else "its rows seem to be lists of items"
        raise InputError(
            f"{name} is not a table with a rating on each row: {problem}; rewrite it with a user, "
            "an item and perhaps a rating on every line"
        )


def check_first_row(name: str, layout: Layout, rating_chosen: bool) -> None:
    """Refuse a first row of data that may be a header, or a title with numbers in it."""
    first, *rest = layout.body
    if layout.header or not rest or len(first.filled) < 2:
        return
    corner = first.cells[0] or not any(row.cells[0] for row in rest)
    heads = not corner or "user" in roles_by_name(first.cells[:1])
    narrow = bool(corner) and len(first.cells) == 3 and all(map(is_number, first.cells[1:]))
    if heads and (len(first.cells) > 3 or narrow) and not rating_chosen:
        raise InputError(
            f"{name}, {first}: this may head a table with a column for each item; give "
            f"{option('wide', True)} if so, and if not, {HEADER_ADVICE}"
        )
    stem = re.sub(r"\d+$", "", first.filled[0])  # 0,1,2 by pandas, V1,V2 by R, _c0,_c1 by Spark
    counts = ([f"{stem}{k + start}" for k in range(len(first.filled))] for start in {0, bool(stem)})
    dated = _YEAR.fullmatch(first.cell(2)) and not is_number(first.cells[0])
    dated = dated and not any(_LARGE.match(r.cell(2)) or r.cells[0] == first.cells[0] for r in rest)
    if first.filled in counts or dated:
        raise _doubt(name, first)


def check_skipped_rows(name: str, layout: Layout, found: dict[str, int], ratings: Ratings) -> None:
    """Refuse a title or a header that could be a rating, whole or damaged, and the reverse."""
    columns = [found[role] for role in ("user", "item", "rating") if role in found]
    doubts = [row for row in layout.titles if _may_be_rating(row, layout, columns, ratings)]
    header, first = layout.header, layout.body[0]
    if header and not roles_by_name(header.cells):
        user, item, rating = [*map(header.cell, columns), "event"][:3]
        damaged = rating.casefold() in MISSING_MARKS or _DAMAGED_NUMBER.search(rating)
        coded = _DIGIT.search(user) and _DIGIT.search(item) and not _DIGIT.search(rating)
        if damaged or coded or _has_known_id(header.cells, columns, ratings):
            doubts.append(header)
    elif header and "rating" in found and is_number(header.cell(found["rating"])):
        doubts.append(header)
    elif not header and ratings.are_events and not _DIGIT.search(first.text) and ratings.nnz > 1:
        # Words above words are data only if one of them occurs again.
        axes = zip((ratings.users, ratings.items), columns, strict=False)
        row, column = (ids.find(np.array([first.cell(k)], object))[0] for ids, k in axes)
        if max(ratings.by_user.row_counts[row], ratings.by_user.column_counts[column]) == 1:
            doubts.append(first)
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
        for row in split_rows(title.text, delimiter):
            *ids, rating = [*map(row.cell, columns), "1"][:3]
            own, whole = delimiter == layout.delimiter, all(ids) and is_number(rating)
            if (own or whole) and _has_known_id(row.cells, columns, ratings):
                return True
            alike = all(ids) and list(map(is_number, ids)) == usual
            like_numbers = alike and any(usual) and (own or whole)
            like_words = whole and (delimiter != " " or (own and alike))  # "Top 10" has spaces too
            blank = own and alike and not layout.header and row.cells[columns[-1] :][:1] == [""]
            if not is_comment and (like_numbers or like_words or (blank and delimiter != " ")):
                return True
    return False


def _has_known_id(cells: list[str], columns: list[int], ratings: Ratings) -> bool:
    return any(
        column < len(cells) and are_known([cells[column]], ids)[0]
        for column, ids in zip(columns, (ratings.users, ratings.items), strict=False)
    )
