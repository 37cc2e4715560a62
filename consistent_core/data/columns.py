"""Which column holds the users, the items and the ratings, in files and frames alike."""

import re
from collections.abc import Iterable, Mapping, Sequence

ROLES = ("user", "item", "rating")

# Not "student" or "teacher": either may be the one who rates.
_USUAL_NAMES = {
    "user": "user uid customer member reviewer judge rater reader person voter visitor "
    "examiner marker grader assessor referee juror taster",
    "item": "item iid movie film product book isbn asin entry song track artist game anime joke "
    "course candidate contestant applicant submission paper business",
    "rating": "rating score stars rate mark grade value overall points bookrating userrating "
    "starrating myrating yourrating",
}
_TYPE_SUFFIX = re.compile(r":\s*(token|float|int|integer|long|double|str|string)(_seq|\d+)?$", re.I)
_WORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])")
_ROW_NUMBERS = re.compile(r"|index|level0|unnamed\d+|indexlevel\d+|row(id|no|num|number)?|s?no|nr")
_MOMENTS = {"timestamp", "tstamp", "ts", "date", "datetime", "unixtime", "epoch", "when"}
_BEFORE_TIME = {"unix", "review", "rating", "event", "click", "order", "purchase", "created"}
_COUNTS = {"count", "plays", "playcount", "listens", "clicks", "hours"}
_LABELS = {"id", "uuid", "year", "month", "week", "day", "order", "test", "split", "fold"}
_LABELS |= {"category", "session", "position", "step", "seq", "sequence"}


def _spellings(role: str) -> list[set[str]]:
    """Sets of names for `role`, the surest first: `movieId` is the item, beside `movie_title`."""
    words = set(_USUAL_NAMES[role].split())
    if role == "rating":
        return [{role}, words, {word + "s" for word in words}, _COUNTS]
    ids = {word + ending for word in words for ending in ("", "id")}
    labels = {word + ending for word in words for ending in ("s", "name", "title", "no", "number")}
    if role == "user":
        return [{role}, {"userid"}, ids, labels]
    return [{role}, {"itemid"}, ids, {"parentasin"}, labels | {"title"}]


_SPELLINGS = {role: _spellings(role) for role in ROLES}


def plain_name(name: object) -> str:
    """A column's name without case, punctuation, a remark in brackets or a type such as :token."""
    return re.sub(r"\s\(.*\)|[\W_]", "", _TYPE_SUFFIX.sub("", str(name))).casefold()


def name_words(name: object) -> list[str]:
    """The words of a name, in lower case: `unixReviewTime` has three."""
    return [word.casefold() for word in _WORD.findall(_TYPE_SUFFIX.sub("", str(name)))]


def is_time_name(name: object) -> bool:
    """Whether a column is named like a moment, and not like a duration such as `play_time`."""
    *first, last = name_words(name) or [""]
    if last == "time":
        return _BEFORE_TIME.issuperset(set(first) - {"date"})
    stamped = last in ("at", "on") and bool(first) and first[-1].endswith("ed")
    return stamped or not _MOMENTS.isdisjoint([*first, last, plain_name(name)])


def is_index_name(name: object) -> bool:
    """Whether a column has no name, or one that libraries give to their row numbers."""
    return _ROW_NUMBERS.fullmatch(plain_name(name)) is not None


def is_label_name(name: object) -> bool:
    """Whether a column's numbers would name things, as `session_id` and `year` do."""
    return not _LABELS.isdisjoint(name_words(name)[-1:])


def roles_by_name(names: Sequence[object]) -> dict[str, int]:
    """The position of each role that exactly one of `names` stands for."""
    plain = [plain_name(name) for name in names]
    roles = {}
    for role, spellings in _SPELLINGS.items():
        tiers = ([k for k, name in enumerate(plain) if name in usual] for usual in spellings)
        if len(matches := next(filter(None, tiers), [])) == 1:
            roles[role] = matches[0]
    return roles


def find_roles(
    names: Sequence[object],
    chosen: Mapping[str, int],
    roles: Sequence[str] = ROLES,
    among: Iterable[int] | None = None,
) -> tuple[dict[str, int], list[str]]:
    """The position of each role, and the roles that the names leave unclear.

    A role's column is the `chosen` one, or else has a usual name, or else goes by position if
    just enough columns are left `among` those to consider. "rating" is in neither result for a
    table of events, where no column that is left could hold one.
    """
    free = set(range(len(names)) if among is None else among) - set(chosen.values())
    usual = roles_by_name([name if k in free else "" for k, name in enumerate(names)])
    found = {role: k for role, k in usual.items() if role in roles} | dict(chosen)
    left = [k for k in sorted(free - set(found.values())) if not is_time_name(names[k])]
    wanted = [role for role in roles if role not in found]
    # A nameless column at the end may be the rating, but at the start it numbers the rows.
    numbering = [k for k in left if is_index_name(names[k]) and (plain_name(names[k]) or k == 0)]
    left = [k for k in left if k not in numbering]
    if wanted == ["rating"]:
        left = [k for k in left if _may_hold("rating", names[k], found)]
    if wanted[-1:] == ["rating"] and len(left) == len(wanted) - 1 and not (left and numbering):
        wanted.pop()
    guessed = dict(zip(wanted, left, strict=False))
    if wanted and len(left) != len(wanted):
        return found, wanted
    if unfit := [role for role, k in guessed.items() if not _may_hold(role, names[k], found)]:
        return found, wanted if unfit != ["rating"] else unfit
    return found | guessed, []


def _may_hold(role: str, name: object, found: Mapping[str, int]) -> bool:
    """A column named like a rating is never an id, nor the other way round."""
    others = roles_by_name([name]).keys() - {role}
    if role == "rating":
        return not others and not is_label_name(name)
    is_title = any(plain_name(name) in _SPELLINGS[other][-1] for other in others & found.keys())
    return "rating" not in others and not is_title
