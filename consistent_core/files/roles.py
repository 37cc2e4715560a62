"""Which column holds what in a file with a row for each rating, or else what to ask."""

import re
from collections.abc import Mapping

from consistent_core.data.columns import ROLES, find_roles, name_words, roles_by_name
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.cells import are_words
from consistent_core.files.dates import looks_like_times
from consistent_core.files.matching import are_known
from consistent_core.files.options import Choice, option
from consistent_core.files.rows import is_number, is_running, largest_size, listed
from consistent_core.files.sheets import Sheet

_PERSON = re.compile(r"name|e-?mail|who|account|login|id$", re.I)
_NOBODY = {"year", "url", "uri", "link", "genre", "genres", "comment", "comments", "note", "notes"}
FRACTION = re.compile(r"-?\d+[.,]\d*[1-9]\d*")
WIDE = f"{option('wide', True)} for a table with a column for each item"
_EVENTS = f"{option('rating', False)} if each row is an event, such as a click"


def find_columns(
    sheet: Sheet,
    choices: Mapping[str, Choice],
    like: Ratings | None = None,
    new_users: bool = False,
) -> dict[str, int]:
    """The position of each role. Events have no rating, and one newcomer has no user."""
    absent = [role for role in ("user", "rating") if is_none(sheet, choices.get(role))]
    if "user" in absent and not new_users:
        raise InputError(
            f"only a wide table, or a newcomer's ratings, can have {option('user', False)}"
        )
    given = {r: c for r, c in choices.items() if c is not None and r not in absent}
    chosen = {role: sheet.column(choice, option(role)) for role, choice in given.items()}
    if len(set(chosen.values())) < len(chosen):
        raise InputError(f"{' and '.join(chosen)} must be different columns of {sheet.name}")
    roles = [role for role in ROLES if role not in absent]
    if not sheet.header:
        left = [k for k in sheet.used if k not in chosen.values()]
        found = dict(zip((r for r in roles if r not in chosen), left, strict=False)) | chosen
        unclear = [role for role in roles if role not in found and role != "rating"]
        is_pair = len(found) - ("time" in found) == 2
        if new_users and is_pair and not (absent or (like and like.are_events)):
            raise InputError(
                f"cannot tell what the two columns of {sheet.name} hold: head them item and rating "
                "for one newcomer, or user and item for events"
            )
    else:
        found, unclear = find_roles(sheet.header, chosen, roles, sheet.used)
        if new_users and "user" not in chosen and (own := _newcomer(sheet, chosen, roles, like)):
            found, unclear = own, []
    if unclear:
        raise _unclear(sheet, unclear)
    sure = {*chosen, *(r for r, k in roles_by_name(sheet.header).items() if found.get(r) == k)}
    if "rating" not in sure and found.get("rating") in sheet.index:
        del found["rating"]
    _check_guesses(sheet, found, found.keys() - sure)
    return found


def is_none(sheet: Sheet, choice: Choice) -> bool:
    return choice is False or (choice == "none" and "none" not in sheet.header)


def _newcomer(
    sheet: Sheet, chosen: dict[str, int], roles: list[str], like: Ratings | None
) -> dict[str, int] | None:
    """The columns of a file whose header has an item and a rating, but no user."""
    found = {r: k for r, k in roles_by_name(sheet.header).items() if r in roles} | chosen
    if "user" in found or ("rating" in roles and "rating" not in found):
        return None
    left = [k for k in sheet.used if k not in found.values()]
    if like is not None and "item" not in chosen:
        fitting = [k for k in left if 2 * are_known(sheet.sample[k], like.items).mean() > 1]
        named = "item" in found and are_known(sheet.sample[found["item"]], like.items).any()
        if len(fitting) == 1 and not named:
            found["item"] = fitting[0]
    if "item" not in found:
        return {**found, "item": left[0]} if len(left) == 1 else None
    # Another column may yet name several people.
    others = [k for k in left if k != found["item"] and "user" in roles]
    others = [k for k in others if _NOBODY.isdisjoint(name_words(sheet.header[k])[-1:])]
    by_position = find_roles(sheet.header, found, roles, others)[0].get("user")
    leads = by_position is not None and by_position < found["item"]
    if by_position is not None and leads and not is_running(sheet.sample[by_position], 2):
        return {**found, "user": by_position}
    for k in others:
        name = sheet.header[k]
        if k == by_position or (_PERSON.search(name) and not roles_by_name([name])):
            raise InputError(
                f"cannot tell if the column {name!r} of {sheet.name} names users: head it user if "
                f"so, and if these are one person's ratings, give {option('skip', name)}"
            )
    return found


def _unclear(sheet: Sheet, roles: list[str]) -> InputError:
    if len(sheet.used) < 2:
        return InputError(
            f"found only one column in {sheet.name}, so it is not a table with a rating on each "
            f"row; if its delimiter is unusual, give it as {option('delimiter')}"
        )
    options = [option(role) for role in roles]
    options += [f"or give {_EVENTS}"] if roles == ["rating"] else [f"or give {WIDE}"]
    if roles != ["rating"] and (len(sheet.used) == 2 or "item" in roles_by_name(sheet.header)):
        options[-1] = "unless this is not a table of who rated what"
    columns = listed([sheet.label(k) for k in sheet.used])
    return InputError(
        f"cannot tell which of the columns {columns} of {sheet.name} hold the "
        f"{', '.join(roles)}: name them with {', '.join(options)}"
    )


def _check_guesses(sheet: Sheet, found: dict[str, int], guessed: set[str]) -> None:
    """Refuse a column that got its role by position alone, if its cells speak against it."""
    for role in filter(guessed.__contains__, ROLES[::-1]):
        k, cells, doubt = found[role], sheet.filled(found[role]), ""
        keep, spare = option(role, k), len(sheet.used) - len(found)
        if role == "rating" and looks_like_times(cells):
            events = f"{option('time', k)} or {option('rating', False)}"
            doubt = f"looks like times; if the rows are events, give {events}; if not, {keep}"
        elif role == "rating" and are_words(cells):
            advice = f"name the column of numbers with {option('rating')}, or give {_EVENTS}"
            doubt = f"holds text, such as {cells[0][:40]!r}: {advice}"
        elif looks_like_times(cells) and not is_number(cells[0]):
            doubt = f"looks like times; give {option('time', k)} or {option('skip', k)}, or {keep}"
        elif role == "item" and "rating" not in found and any(map(FRACTION.fullmatch, cells)):
            doubt = f"holds fractions: ratings need a user and an item, or give {keep}"
        elif role == "item" and "rating" in guessed and may_be_wide(sheet, k):
            users = sheet.sample[found.get("user", k)]
            if 2 < len(users) == len(set(users)) if sheet.header else spare > 1:
                doubt = f"looks like ratings; give {WIDE}, or {keep}"
        if doubt:
            raise InputError(f"{sheet.name}: {sheet.label(k)} {doubt}")


def check_users(sheet: Sheet, found: dict[str, int], like: Ratings | None) -> None:
    """Refuse a column that differs in every row, where it pushes items into the ratings' place."""
    k, rating = found["user"], sheet.sample[found.get("rating", 0)]
    after = next((sheet.sample[j] for j in sheet.used if j > max(found.values())), [""])
    shifted = all(map(is_number, after)) and not looks_like_times(after)
    like_ids = len(set(rating)) > 11 and all(map(str.isdecimal, rating))
    counts = is_running(users := sheet.sample[k]) and (shifted or like_ids)
    if (counts or (shifted and len(users) > 9)) and not (
        like and are_known(users, like.users).all()
    ):
        advice = f"give {option('skip', k)}, or {option('user', k)} if it holds the users"
        problem = "counts the rows" if counts else "differs in every row, as an index does"
        raise InputError(f"{sheet.name}: {sheet.label(k)} {problem}; {advice}")


def may_be_wide(sheet: Sheet, first: int) -> bool:
    """Whether the columns from `first` on hold small numbers, and those after it span its own."""
    own, rest = sheet.filled(first), [c for k in sheet.used if k > first for c in sheet.filled(k)]
    return all(map(is_number, own + rest)) and largest_size(own) <= largest_size(rest) < 1000
