"""Which column of a file holds what."""

from collections.abc import Mapping, Sequence
from numbers import Integral

from consistent_core.data.columns import plain_name, roles_by_name
from consistent_core.errors import InputError

Choice = str | int | None
"""A column's name, its position from 0, or None to find it."""

_TIMES = {"timestamp", "time", "date", "datetime"}
_SHOWN_NAMES = 12


def option(role: str) -> str:
    return f"{role}= (--{role}-column on the command line)"


def named_columns(names: Sequence[str], choices: Mapping[str, Choice]) -> dict[str, int]:
    """The roles that `names` settle: by the caller's name for a role, or else by a usual one."""
    usual, found = roles_by_name(names), {}
    for role, choice in choices.items():
        if isinstance(choice, str):
            matches = [k for k, name in enumerate(names) if name == choice] or [
                k for k, name in enumerate(names) if name and plain_name(name) == plain_name(choice)
            ]
            if len(matches) == 1:
                found[role] = matches[0]
    chosen = set(found.values())
    return {role: k for role, k in usual.items() if role in choices and k not in chosen} | found


def find_columns(
    name: str, header: Sequence[str], used: Sequence[int], choices: Mapping[str, Choice]
) -> list[int]:
    """The position of each role in `choices`. `used` are the columns that are not blank."""
    named, found = named_columns(header, choices), {}
    for role, choice in choices.items():
        if choice is not None:
            found[role] = chosen_column(name, header, max(used, default=-1), role, choice)
    if len(set(found.values())) < len(found):
        raise InputError(f"{' and '.join(found)} must be different columns of {name}")
    found |= {r: k for r, k in named.items() if r not in found and k not in found.values()}
    missing = [role for role in choices if role not in found]
    others = [k for k in used if k not in found.values()]
    if header:
        others = [k for k in others if plain_name(header[k]) not in _TIMES]
    if missing and (len(others) < len(missing) or (header and len(others) > len(missing))):
        raise _unclear(name, header, len(used), missing, "rating" in choices)
    return [found[role] if role in found else others.pop(0) for role in choices]


def chosen_column(name: str, header: Sequence[str], last: int, role: str, choice: Choice) -> int:
    if isinstance(choice, str):
        column = named_columns(header, {role: choice}).get(role)
        if header and column is not None and plain_name(header[column]) == plain_name(choice):
            return column
        if not (choice.isascii() and choice.isdigit()):
            columns = f"its columns are {_listed(header)}" if header else "it has no header"
            raise InputError(
                f"{name} has no single column {choice!r} for {option(role)}: {columns}; a position "
                "from 0 works too"
            )
    elif isinstance(choice, bool) or not isinstance(choice, Integral):
        raise InputError(f"{role} must be a column's name or position, not {choice!r}")
    if not 0 <= int(choice) <= last:
        raise InputError(f"{name} has no column {choice} for {option(role)}: they are 0 to {last}")
    return int(choice)


def _unclear(
    name: str, header: Sequence[str], count: int, missing: list[str], ratings: bool
) -> InputError:
    roles = ", ".join([*missing[:-2], " and ".join(missing[-2:])])
    if header:
        problem = f"cannot tell which of the columns {_listed(header)} of {name} hold the {roles}"
    else:
        problem = (
            f"found only {count} column{'s' * (count != 1)} in {name}, too few for the {roles}"
        )
    if not ratings:
        return InputError(f"{problem}: head them {' and '.join(map(repr, missing))}")
    if count < 3:
        return InputError(
            f"{problem}: ratings need three; if its delimiter is unusual, give it as delimiter= "
            "(--delimiter on the command line)"
        )
    arguments, flags = (
        ", ".join(form % role for role in missing) for form in ("%s=", "--%s-column")
    )
    return InputError(
        f"{problem}: name them with {arguments} ({flags} on the command line), or use wide=True "
        "(--wide) for a table with a column for each item"
    )


def _listed(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names[:_SHOWN_NAMES]]
    return ", ".join(shown + ["..."] * (len(names) > _SHOWN_NAMES))
