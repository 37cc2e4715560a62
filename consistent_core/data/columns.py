"""The usual names of the user, item and rating columns, in files and frames alike."""

import re
from collections.abc import Sequence

ROLES = ("user", "item", "rating")

# Not "student" or "teacher": either may be the one who rates.
_USUAL_NAMES = {
    "user": "user uid customer member reviewer judge rater reader person voter visitor "
    "examiner marker grader assessor referee juror",
    "item": "item iid movie film product book isbn asin entry song track artist game anime joke "
    "course candidate contestant applicant submission paper",
    "rating": "rating score stars rate mark grade value overall points bookrating userrating",
}
_TITLES = {"item": {"title"}}


def _spellings(role: str) -> list[set[str]]:
    """Sets of names for `role`, the surest first: `movieId` is the item, beside `movie_title`."""
    words = set(_USUAL_NAMES[role].split())
    if role == "rating":
        return [{role}, words, {word + "s" for word in words}]
    ids = {word + ending for word in words for ending in ("", "id")}
    labels = {word + ending for word in words for ending in ("s", "name", "title", "no", "number")}
    return [{role}, ids, labels | _TITLES.get(role, set())]


_SPELLINGS = {role: _spellings(role) for role in ROLES}


def plain_name(name: object) -> str:
    """A column's name without case, punctuation or a remark in brackets."""
    return re.sub(r"\s\(.*\)|[\W_]", "", str(name)).casefold()


def roles_by_name(names: Sequence[object]) -> dict[str, int]:
    """The position of each role that exactly one of `names` stands for."""
    plain = [plain_name(name) for name in names]
    roles = {}
    for role, spellings in _SPELLINGS.items():
        tiers = ([k for k, name in enumerate(plain) if name in usual] for usual in spellings)
        if len(matches := next(filter(None, tiers), [])) == 1:
            roles[role] = matches[0]
    return roles
