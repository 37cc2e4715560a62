"""Which column holds the judges, and which the entries. A guess by position could swap them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from consistent_core.data.columns import find_roles, name_words, plain_name, roles_by_name

# Words of contests, beyond the usual names of users and items.
_WORDS = {
    "judge": "adjudicator critic evaluator interviewer jury panelist panellist scorer",
    "entry": "abstract application athlete beer cake competitor dish entrant entries essay "
    "performance photo poster project proposal sample script skater startup team wine",
}
_STANDS_FOR = {word: role for role, words in _WORDS.items() for word in words.split()}
_EITHER = {"person", "member"}  # they rate in a shop, but in a contest they may be rated
_CRITERION = re.compile(r"criteri(on|a)(id|name)?")


def contest_roles(
    names: Sequence[object], chosen: Mapping[str, int], roles: Sequence[str], among: Iterable[int]
) -> dict[str, int]:
    """The positions of those `roles` that the names settle: "user" is the judge, "item" the entry.

    One of those two must be `chosen` or have a telling name. The other may be all that is left.
    """
    among, found = list(among), dict(chosen)
    for words in ({}, _STANDS_FOR):
        usual = [_usual(name, words) for name in names]
        free = [name if k in among else "" for k, name in enumerate(usual)]
        if {"user", "item"} & {*chosen, *roles_by_name(free)}:
            found = find_roles(usual, chosen, roles, among)[0]
            if len(found) == len(roles):
                break
    # Beside "User", a column headed "Judge" is left over, and would be ranked.
    swapped = [
        r
        for r in found.keys() - chosen.keys() - {"rating"}
        if role_named(names[found[r]]) not in (r, None)
    ]
    return dict(chosen) if swapped and not {"user", "item"} & chosen.keys() else found


def role_named(name: object) -> str | None:
    """The role of a name for judges ("user") or for entries ("item"), or None for any other."""
    return next(iter(roles_by_name([_usual(name, _STANDS_FOR)]).keys() - {"rating"}), None)


def criterion_column(names: Sequence[object], among: Iterable[int]) -> int | None:
    """The column whose name says that it tells each row's criterion, if there is one."""
    free = set(among)
    named = (k for k, name in enumerate(names) if _CRITERION.fullmatch(plain_name(name)))
    return next((k for k in named if k in free), None)


def _usual(name: object, words: Mapping[str, str]) -> object:
    first, *rest = name_words(name) or [""]
    stem = first if first in words or first in _EITHER else first.removesuffix("s")
    if stem in _EITHER:
        return f"any {plain_name(name)}"
    return " ".join([words[stem], *rest]) if stem in words else name
