"""Tables with a row for each user and a column for each item."""

import re

import numpy as np

from consistent_core.data.checks import RepeatedPairError
from consistent_core.data.columns import (
    is_index_name,
    is_label_name,
    is_time_name,
    name_words,
    plain_name,
    roles_by_name,
)
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.accounts import Account
from consistent_core.files.cells import are_words, as_numbers
from consistent_core.files.dates import looks_like_times
from consistent_core.files.layout import HEADER_ADVICE
from consistent_core.files.options import Choice, option
from consistent_core.files.roles import FRACTION, is_none
from consistent_core.files.rows import MISSING_MARKS, is_number, is_running, largest_size
from consistent_core.files.sheets import Coded, Column, Sheet
from consistent_core.files.triples import assembled
from consistent_core.runtime.arrays import Array

_KEEP = f"give the header's line number as {option('header')} to read the table as it is"
_SUMMARY = re.compile(
    r"(grand|overall|final)?(totals?|sum|average|avg|mean|median|rank|ranking)"
    r"(scores?|marks?|points|ratings?)?|all|(overall|final)(scores?|marks?|ratings?)"
)


def read_wide(sheet: Sheet, user: Choice, duplicates: str | None) -> tuple[Ratings, Account]:
    guessed = sheet.layout if sheet.reading.header is None else None
    if guessed and len(roles_by_name(sheet.header)) == 3:
        raise InputError(
            f"{sheet.name}, {guessed.header}: this seems to head a row for each rating; leave out "
            f"{option('wide', True)} if so, and if not, {HEADER_ADVICE}"
        )
    label, others = _columns(sheet, user)
    if guessed and label is not None:
        _check_header(sheet, label, others)
    # Text is read as it is, so that all the columns together show the decimal mark.
    kinds = dict.fromkeys(others, "number" if sheet.is_typed else "text")
    columns = sheet.read(kinds if label is None else {**kinds, label: "id"})
    users = np.arange(len(columns[0])) if label is None else columns.pop()
    values, rows, places = _rated_cells(sheet, columns, others)
    names = [sheet.header[k] if sheet.header else str(k) for k in others]
    items = Coded(names, places.astype(np.uint32)).renamed(names)[np.ones(rows.size, bool)]
    if "" in items.texts:
        cell = items.first_row("")
        problem = f"column {others[places[cell]] + 1} from the left has a rating, but no name"
        raise sheet.error(int(rows[cell]), problem)
    account = Account({"user": "rows" if label is None else sheet.label(label), "item": "columns"})
    cells = {"user": users[rows], "item": items}
    if guessed:
        _refuse_summaries(sheet, cells, rows)
    try:
        return assembled(sheet, cells, values, rows, duplicates, account), account
    except RepeatedPairError as error:
        if len(set(names)) < len(names) and len(items.texts) == 1:
            raise InputError(
                f"{sheet.name} has columns of one name: rename them, or {HEADER_ADVICE}"
            ) from None
        raise InputError(
            f"{sheet.name}: {error.args[0]} more than once. If {account.columns['user']} does not "
            f"name the users, choose another with {option('user')}, or number the rows with "
            f"{option('user', False)} and {option('skip')}; if it does, give {option('duplicates')}"
        ) from None


def _columns(sheet: Sheet, user: Choice) -> tuple[int | None, list[int]]:
    """The column of the users, if there is one, and those of the items."""
    used, names = list(sheet.used), sheet.header or ["?"] * len(sheet.sample)
    label = None if user is None or is_none(sheet, user) else sheet.column(user, option("user"))

    def has_words(k: int) -> bool:
        return not all(map(is_number, sheet.filled(k)))

    numbered = len(used) > 1 and is_index_name(names[used[0]]) and not has_words(used[0])
    if user is None and used:
        label = used[0]
        if not has_words(label):  # else it holds the users, even where an item is called "Reader"
            named = roles_by_name([name if k in used else "" for k, name in enumerate(names)])
            beside = numbered and (has_words(used[1]) or is_label_name(names[used[1]]))
            label = named.get("user", used[1] if beside else label)
        doubt, name = "", option("user")
        if is_time_name(names[label]):
            doubt = f"holds times; name the users' column with {name}, and give "
            doubt += option("skip", names[label])
        elif any(map(FRACTION.fullmatch, sheet.sample[label])):
            doubt = f"looks like ratings; name the users' column with {name}, or number the rows "
            doubt += f"with {option('user', False)}"
        elif "item" in roles_by_name([names[label]]):
            doubt = "seems to name items, and a wide table has a row for each user; transpose it, "
            doubt += f"or name the users' column with {name}"
        if doubt:
            raise InputError(f"{sheet.name}: {sheet.label(label)} {doubt}")
    dropped = numbered and (used[0] in sheet.index or is_running(sheet.sample[used[0]], 1))
    if not (others := [k for k in used[dropped:] if k != label]):
        raise InputError(f"{sheet.name} has no columns of items")
    for k in others:
        filled = sheet.filled(k)
        is_id = k < (label or 0) and name_words(names[k])[-1:] in (["id"], ["no"], ["number"])
        is_id |= plain_name(names[k]) in ("id", "year")
        is_id |= k == used[0] and is_running(sheet.sample[k], 6)
        is_id &= bool(filled) and sheet.reading.header is None
        if (are_words(filled) and not sheet.is_typed) or looks_like_times(filled) or is_id:
            raise InputError(
                f"{sheet.name}: {sheet.label(k)} holds no ratings, but {filled[0][:40]!r}; leave "
                f"it out with {option('skip', (sheet.header and sheet.header[k]) or k)}"
                + (f", or {_KEEP}" if is_id else "")
            )
    return label, others


def _rated_cells(sheet: Sheet, columns: list[Column], others: list[int]) -> tuple[Array, ...]:
    """The value, the row and the place among `others` of each cell that is not missing."""
    height, texts = len(columns[0]), [c for c in columns if isinstance(c, Coded)]
    if len(texts) == len(columns):
        starts = np.cumsum([0, *(len(column.texts) for column in texts)], dtype=np.uint32)
        every = [text for column in texts for text in column.texts]
        codes = np.concatenate([c.codes + start for c, start in zip(texts, starts, strict=False)])
        columns = [Coded(every, codes).renamed(every)]

    def complain(cell: int, problem: str) -> InputError:
        return sheet.error(cell % height, problem)

    numbers = [as_numbers(c, "rating", complain, sheet.reading, blanks=True) for c in columns]
    table = np.concatenate(numbers).reshape(len(others), height)
    rows, places = np.nonzero(~np.isnan(table.T))
    return table[places, rows], rows, places


def _refuse_summaries(sheet: Sheet, cells: dict[str, Column], rows: Array) -> None:
    """A spreadsheet's row or column of totals would pass for a user or an item."""
    for axis, column in cells.items():
        if not isinstance(column, Coded):
            continue
        for text in (text for text in column.texts if _SUMMARY.fullmatch(plain_name(text))):
            problem = "seems to hold totals, averages or ranks"
            if axis == "user":
                row = int(rows[column.first_row(text)])
                raise sheet.error(row, f"this row {problem}: remove it, or {_KEEP}")
            skip = option("skip", text)
            raise InputError(f"column {text!r} of {sheet.name} {problem}: give {skip}, or {_KEEP}")


def _check_header(sheet: Sheet, label: int, others: list[int]) -> None:
    """Refuse a header that could be a user's ratings."""
    corner, names = sheet.header[label], [sheet.header[k] for k in others]
    names = [name for name in names if name.casefold() not in MISSING_MARKS]
    if not corner or roles_by_name([corner]) or not all(map(is_number, names)):
        return
    cells = [cell for k in others for cell in sheet.sample[k]]
    if largest_size(names) <= 2 * largest_size(cells):
        raise InputError(
            f"{sheet.name}, {sheet.layout.header}: cannot tell if this names the items or rates "
            f"them; {HEADER_ADVICE}"
        )
