"""The contest in a file of marks. Who judged whom is never guessed against a header."""

import shlex
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from consistent_core.cli.files import note_twins, table_in
from consistent_core.cli.messages import summary
from consistent_core.cli.options.scores import listed_names
from consistent_core.data.checks import RepeatedPairError
from consistent_core.data.columns import (
    ROLES,
    is_label_name,
    is_time_name,
    name_words,
    plain_name,
    roles_by_name,
)
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.accounts import Account
from consistent_core.files.cells import read_columns
from consistent_core.files.options import Choice
from consistent_core.files.ratings import ratings_of
from consistent_core.files.rows import is_number, listed
from consistent_core.files.scales import check_scale
from consistent_core.files.sheets import Sheet
from consistent_core.judges.contest import Contest, categories_of, contest_of, repeated_marks
from consistent_core.judges.roles import contest_roles, criterion_column, role_named
from consistent_core.runtime.arrays import Array

_WORDS = "mark", "judge", "entry"
_FLAGS = {
    "user": "--judge-column",
    "item": "--entry-column",
    "rating": "--rating-column",
    "time": "--time-column",
    "category": "--category-column",
    "bias": "--bias-column",
    "criteria": "--criteria",
}


def contest_in(options: Namespace) -> Contest:
    """Read the marks, and say what was read."""
    table, choices = table_in(options.ratings, options), _choices(options)
    if not isinstance(table, Sheet):
        if choices:
            flag = _FLAGS[next(iter(choices))]
            raise InputError(f"{table.name} holds a matrix, which has no column for {flag}")
        return _announced(*ratings_of(table, {}, options.duplicates))
    return (_wide if options.wide else _long)(table, choices, options.duplicates)


def _choices(options: Namespace) -> dict[str, str]:
    choices = {role: getattr(options, role) for role in _FLAGS}
    for role, choice in (("user", options.judge), ("item", options.entry)):
        if choice is not None and choices[role] not in (None, choice):
            raise InputError(f"{_FLAGS[role]} and --{role}-column mean the same: give one")
        choices[role] = choices[role] if choice is None else choice
    return {role: choice for role, choice in choices.items() if choice is not None}


def _announced(marks: Ratings, account: Account) -> Contest:
    if marks.are_events:
        raise InputError("there are no marks: it takes a judge, an entry and a mark on each row")
    summary(account.line(marks, _WORDS))
    judges, entries = Ids(marks.user_ids, "judge"), Ids(marks.item_ids, "entry")
    note_twins(marks := replace(marks, users=judges, items=entries))
    return Contest({None: marks})


def _wide(sheet: Sheet, choices: dict[str, str], duplicates: str | None) -> Contest:
    """A row for each judge and a column for each entry, or the other way round."""
    category = choices.pop("category", None)
    if len(choices) > 1 or choices.keys() - {"user", "item"}:
        raise InputError(
            f"{' and '.join(_FLAGS[role] for role in choices)} cannot go with --wide, where one "
            "column names the judges or the entries, and each of the others holds marks"
        )
    apart = None if category is None else sheet.column(category, _FLAGS["category"])
    sheet.used = [k for k in sheet.used if k != apart]
    role, label = next(iter(choices.items())) if choices else _corner(sheet)
    label = label if label == "none" else sheet.column(label, _FLAGS[role])
    if apart is not None and (role == "user" or label == "none"):
        raise InputError("with --wide, --category-column needs a named row for each entry")
    marks, account = ratings_of(sheet, {"user": label}, duplicates)
    if role == "item":
        marks = Ratings(marks.items, marks.users, marks.by_item)
        account.columns.update(user=account.columns["item"], item=account.columns["user"])
    contest = _announced(marks, account)
    if apart is None:
        return contest
    names, categories = read_columns(sheet, {}, texts=[int(label), apart]).values()
    places = {str(entry): k for k, entry in enumerate(marks.item_ids.tolist())}
    rows = np.array([places.get(name, -1) for name in names])
    entries = contest.marks[None].items
    return replace(
        contest, categories=categories_of(categories[rows >= 0], entries, rows[rows >= 0])
    )


def _corner(sheet: Sheet) -> tuple[str, Choice]:
    """Whom the rows of a wide table stand for, and the column that names them."""
    header = sheet.header or [""] * len(sheet.sample)
    first, *others = [k for k in sheet.used if not is_time_name(header[k])] or [0]
    # The other columns may be headed "Judge 1", "Judge 2" and so on.
    across = {role_named("".join(name_words(header[k])[:1])) for k in others}
    if (role := role_named(header[first])) and across != {role}:
        return role, first
    named = [(role, k) for k in others if (role := role_named(header[k]))]
    if len(named) == 1 and not _holds_numbers(sheet, named[0][1]):
        return named[0]
    if across in ({"user"}, {"item"}):
        return ({"user", "item"} - across).pop(), first
    column = shlex.quote(header[first]) if header[first] else first
    raise InputError(
        f"cannot tell if the rows of {sheet.name} are judges or entries: give --judge-column "
        f"{column} if each row is a judge, or --entry-column {column} if each is an entry"
    )


def _long(sheet: Sheet, choices: dict[str, str], duplicates: str | None) -> Contest:
    """A row for each mark, or for each judge's marks of one entry."""
    criteria = choices.pop("criteria", None)
    found = {role: sheet.column(choice, _FLAGS[role]) for role, choice in choices.items()}
    columns = _criteria(sheet, criteria, found)
    if len(columns) == 1 and _names_criteria(sheet, columns[0], found):
        found["criteria"] = columns.pop()
    if len({*found.values(), *columns}) < len(found) + len(columns):
        raise InputError("one column is named twice in the options: each can have one job only")
    if columns and "rating" in found:
        raise InputError("--criteria already names the columns of marks: leave out --rating-column")
    has_more = bool(columns or found.keys() - {*ROLES, "time"})
    if sheet.header or has_more:
        found = _roles(sheet, found, columns)
    if has_more:
        return _with_more_columns(sheet, found, columns, duplicates)
    try:
        return _announced(*ratings_of(sheet, found, duplicates))
    except RepeatedPairError as error:
        raise repeated_marks(error) from None


def _criteria(sheet: Sheet, text: str | None, found: Mapping[str, int]) -> list[int]:
    if text is None:
        usual = criterion_column(sheet.header, [k for k in sheet.used if k not in found.values()])
        return [] if usual is None else [usual]
    names = [text] if text in sheet.header else listed_names(text) or [text]
    return [sheet.column(name, _FLAGS["criteria"]) for name in names]


def _names_criteria(sheet: Sheet, column: int, found: Mapping[str, int]) -> bool:
    """Whether a lone column names each row's criterion, and does not hold marks itself."""
    if "rating" in found or not _holds_numbers(sheet, column):
        return True
    return criterion_column(sheet.header, [column]) is not None


def _holds_numbers(sheet: Sheet, column: int) -> bool:
    return any(map(is_number, sheet.sample[column]))


def _roles(sheet: Sheet, chosen: dict[str, int], marks: list[int]) -> dict[str, int]:
    roles = ROLES[:2] if marks else ROLES
    free = [k for k in sheet.used if k not in [*chosen.values(), *marks]]
    if sheet.header:
        own = {role: k for role, k in chosen.items() if role in roles}
        found = contest_roles(sheet.header, own, roles, free) | chosen
        _refuse_narrow_sheet(sheet, {role: k for role, k in found.items() if role not in chosen})
    else:
        found = dict(zip((r for r in roles if r not in chosen), free, strict=False)) | chosen
    name = sheet.label(found["rating"]) if "rating" in found.keys() - chosen.keys() else ""
    if plain_name(name) in ("rank", "ranking", "place", "placing"):
        raise InputError(
            f"the highest mark wins, and {name!r} of {sheet.name} seems to hold places: turn them "
            f"into points or, if higher is better, give --rating-column {shlex.quote(name)}"
        )
    if not (unclear := [role for role in roles if role not in found]):
        return found
    columns = f"the columns {listed([sheet.label(k) for k in sheet.used])} of {sheet.name}"
    if ids := [role for role in unclear if role != "rating"]:
        what = " and the ".join({"user": "judges", "item": "entries"}[role] for role in ids)
        wide = "; give --wide if there is a column for each judge or each entry" * (len(free) > 3)
        flags = " and ".join(_FLAGS[role] for role in ids)
        raise InputError(f"cannot tell which of {columns} hold the {what}: give {flags}{wide}")
    raise InputError(
        f"cannot tell which of {columns} hold the marks: name one with --rating-column, or several "
        "with --criteria A,B"
    )


def _refuse_narrow_sheet(sheet: Sheet, found: Mapping[str, int]) -> None:
    """A wide sheet with two columns of marks would pass for a row for each mark."""
    if "rating" not in found or roles_by_name([sheet.header[found["rating"]]]):
        return
    for role in found.keys() & {"user", "item"}:
        name = sheet.header[found[role]]
        if _holds_numbers(sheet, found[role]) and not (role_named(name) or is_label_name(name)):
            raise InputError(
                f"cannot tell if the column {name!r} of {sheet.name} holds marks: give --wide if "
                f"so, and if not, {_FLAGS[role]} {shlex.quote(name)}"
            )


def _with_more_columns(
    sheet: Sheet, found: dict[str, int], marks: list[int], duplicates: str | None
) -> Contest:
    if "time" in found:
        raise InputError("--time-column cannot go with criteria, categories or a bias column")
    extras = [found.get(role) for role in ("criteria", "category", "bias")]
    ids, numbers = {found["user"]: "judge", found["item"]: "entry"}, marks or [found["rating"]]
    cells = read_columns(sheet, ids, numbers, [k for k in extras if k is not None])
    judges, entries = (cells[k] for k in ids)
    criterion, category, bias = [None if k is None else cells[k] for k in extras]
    for k in numbers:
        parts = [np.arange(judges.size)] if criterion is None else _rows_of_each(criterion)
        for rows in parts:
            _check_scale(sheet, k, cells[k], judges, rows)
    named = {sheet.label(k) if marks else None: cells[k] for k in numbers}
    contest = contest_of(judges, entries, named, criterion, category, bias, duplicates)
    given = list(contest.marks.values())
    columns = {role: sheet.label(k) for role, k in found.items()}
    if None in contest.marks:
        summary(Account(columns).line(given[0], _WORDS))
    else:
        scales = (
            f"{name} from {r.extremes[0]:g} to {r.extremes[1]:g}"
            for name, r in contest.marks.items()
        )
        empty = [name for name in named if name is not None and name not in contest.marks]
        summary(
            f"read {sum(part.nnz for part in given):,} marks ({', '.join(scales)}) by "
            f"{given[0].shape[0]:,} judges ({columns['user']}) of {given[0].shape[1]:,} entries "
            f"({columns['item']})" + f"; no marks under {listed(empty)}" * bool(empty)
        )
    note_twins(given[0])
    return contest


def _rows_of_each(labels: Array) -> list[Array]:
    return [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]


def _check_scale(sheet: Sheet, column: int, marks: Array, judges: Array, rows: Array) -> None:
    def complain(row: int, problem: str) -> InputError:
        return sheet.error(int(rows[row]), f"under {sheet.label(column)}, {problem}")

    check_scale(marks[rows], complain, sheet.reading.scale, judges[rows])
