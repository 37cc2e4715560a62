"""Files with a row for each rating or event."""

from collections.abc import Mapping

import numpy as np

from consistent_core.data.checks import RepeatedPairError
from consistent_core.data.columns import is_time_name, roles_by_name
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.accounts import Account
from consistent_core.files.cells import as_ids, as_numbers
from consistent_core.files.dates import looks_like_times, times_in
from consistent_core.files.first_rows import check_first_row, check_is_table, check_skipped_rows
from consistent_core.files.options import Choice
from consistent_core.files.roles import WIDE, check_users, find_columns, may_be_wide
from consistent_core.files.scales import check_scale
from consistent_core.files.sheets import Coded, Column, Sheet
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks

_KINDS = {"user": "id", "item": "id", "rating": "number", "time": "time"}


def read_triples(
    sheet: Sheet,
    choices: Mapping[str, Choice],
    duplicates: str | None,
    like: Ratings | None,
    new_users: bool,
) -> tuple[Ratings, Account]:
    guessed = sheet.layout if sheet.reading.header is None else None
    if sheet.layout:
        check_is_table(sheet.name, sheet.layout)
    if guessed:
        check_first_row(sheet.name, guessed, choices.get("rating") is not None)
    found = find_columns(sheet, choices, like, new_users)
    spare = [k for k in sheet.used if k not in found.values()]
    account = Account({role: sheet.label(k) for role, k in found.items()})
    kinds, usual = {k: _KINDS[role] for role, k in found.items()}, roles_by_name(sheet.header)
    cells = dict(zip(found, sheet.read(kinds), strict=True))
    if "user" not in found:
        name = "newcomer"
        while like is not None and like.users.find(np.array([name], object))[0] >= 0:
            name += "+"
        cells["user"] = Coded([name], np.zeros(len(cells["item"]), np.uint32))
    values = None
    if "rating" in found:
        values = as_numbers(cells.pop("rating"), "rating", sheet.error, sheet.reading)
        unnamed = sheet.header and "rating" not in usual
        if unnamed and choices.get("rating") is None and (values == 1).all():
            values = None  # it only says that the event took place
    try:
        ratings = assembled(sheet, cells, values, None, duplicates, account)
    except RepeatedPairError as error:
        if few := [k for k in spare if 1 < len(set(sheet.sample[k])) <= len(sheet.sample[k]) / 2]:
            doubt = f"{sheet.label(few[0])} of {sheet.name} tells different measures apart"
            error.add_note(f"but if {doubt}, do not merge them: keep the rows of one")
        elif sheet.header and not usual and may_be_wide(sheet, found["item"]):
            error.add_note(f"or give {WIDE}")
        raise
    is_sure = choices.get("user") is not None or "user" in usual
    if "user" in found and not is_sure and ratings.nnz == ratings.shape[0]:
        check_users(sheet, found, like)
    if guessed and "user" in found:
        chosen = {r: k for r, k in found.items() if r != "rating" or choices.get(r) is None}
        check_skipped_rows(sheet.name, guessed, chosen, ratings)
    for k in [] if "time" in found else spare:
        if is_time_name(sheet.header[k]) if sheet.header else looks_like_times(sheet.sample[k]):
            account.remarks.append(f"the times ({sheet.label(k)}) are unused without --time-column")
            break
    return ratings, account


def assembled(
    sheet: Sheet,
    cells: dict[str, Column],
    values: Array | None,
    rows: Array | None,
    duplicates: str | None,
    account: Account,
) -> Ratings:
    """Ratings from columns by role, without those whose value is NaN. They are in these `rows`."""
    if values is not None and np.isnan(values.sum()):
        kept = np.flatnonzero(~np.isnan(values))
        account.remarks.append(f"left out as missing: {values.size - kept.size:,}")
        cells, values, rows = {role: cells[role][kept] for role in cells}, values[kept], kept

    def complain(cell: int, problem: str) -> InputError:
        return sheet.error(cell if rows is None else int(rows[cell]), problem)

    def code(axis: str) -> tuple[Ids, Array]:
        is_typed = sheet.is_typed and not (sheet.reading.wide and axis == "item")
        return as_ids(cells.pop(axis), axis, complain, is_typed)  # and so frees the column

    users, items = run_tasks(code, ["user", "item"])
    if values is not None and (duplicates != "count" or sheet.reading.scale):
        name = account.columns.get("rating", "")
        check_scale(values, complain, sheet.reading.scale, users[1], name)
    times = times_in(cells.pop("time"), complain) if "time" in cells else None
    return Ratings.from_codes(*users, *items, values, duplicates, times)
