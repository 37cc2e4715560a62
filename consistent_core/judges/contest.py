"""A contest's marks, with their criteria, categories and flags, checked once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.data import frames
from consistent_core.data.checks import RepeatedPairError
from consistent_core.data.columns import ROLES
from consistent_core.data.conversion import as_numbers
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.errors import InputError, InputTypeError
from consistent_core.judges.roles import contest_roles, criterion_column
from consistent_core.runtime.arrays import Array

_TRUE, _FALSE = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")


@dataclass(frozen=True)
class Contest:
    """`marks` has ratings with the same ids for each criterion, or for None if there are none.

    `categories` has a name for each entry, and `flagged` the `cell_keys` of the flagged marks.
    """

    marks: dict[Any, Ratings]
    categories: Array | None = None
    flagged: Array | None = None


def cell_keys(marks: Ratings) -> Array:
    """An ascending number for each pair of judge and entry."""
    cells = marks.by_user
    return cells.row_positions().astype(np.int64) * cells.shape[1] + cells.indices


def as_contest(data: Any, criteria: Any, category: Any, bias: Any) -> Contest:
    """The contest behind the arguments of `fair_scores`."""
    if not frames.is_frame(data):
        if any(name is not None for name in (criteria, category, bias)):
            raise InputTypeError(
                "criteria, category and bias name columns, so the marks must be a frame with "
                f"judge and entry columns, not {type(data).__name__}"
            )
        return Contest({None: as_ratings(data)})
    names = frames.column_names(data := frames.collected(data))
    free = [k for k, name in enumerate(names) if name not in (category, bias)]
    if criteria is None and (usual := criterion_column(names, free)) is not None:
        criteria = names[usual]
    in_columns = criteria is not None and not np.isscalar(criteria)
    listed = list(criteria) if in_columns else []
    if in_columns and not 0 < len(listed) == len(set(listed)):
        raise InputError(f"criteria must list one or more different columns, not {listed}")
    others = [None if in_columns else criteria, category, bias]
    labels = [None if name is None else frames.column(data, name) for name in others]
    marks = {name: frames.column(data, name) for name in listed}
    roles = ROLES[:2] if in_columns else ROLES
    among = [k for k, name in enumerate(names) if name not in [*listed, *others]]
    found = contest_roles(names, {}, roles, among)
    if len(found) < len(roles):
        raise InputError(
            f"cannot tell which of the columns {names[:20]} hold the judges, the entries and the "
            "marks: name them 'judge', 'entry' and 'mark', or list several marks as criteria=; "
            "with a row for each judge, give the columns of marks to Ratings.from_dense"
        )
    judges, entries, *mark = (frames.column(data, names[found[role]]) for role in roles)
    return contest_of(judges, entries, marks or {None: mark[0]}, *labels)


def contest_of(
    judges: Any,
    entries: Any,
    marks: dict[Any, Any],
    criterion: Any = None,
    category: Any = None,
    bias: Any = None,
    duplicates: str | None = None,
) -> Contest:
    """A contest from columns of equal length. An empty cell of `marks` is no mark.

    `marks` has a column for each criterion, or one under None, which `criterion` may divide.
    """
    users, rows = frames.factorize_column(judges, "judge")
    items, columns = frames.factorize_column(entries, "entry")
    parts = {name: _marks(column) for name, column in marks.items()}
    given = {name: ~np.isnan(values) for name, values in parts.items()}
    if criterion is not None:
        names, codes = _labels(criterion)
        marked, values = given[None], parts[None]
        given = {name: marked & (codes == k) for k, name in enumerate(names.tolist())}
        parts = dict.fromkeys(given, values)
        if (nameless := given.pop("", np.zeros(1, bool))).any():
            row = int(nameless.argmax())
            pair = f"{users.name(int(rows[row]))}, {items.name(int(columns[row]))}"
            raise InputError(f"a mark names no criterion ({pair})")
    try:
        ratings = {
            name: Ratings.from_codes(users, rows[k], items, columns[k], parts[name][k], duplicates)
            for name, k in given.items()
            if k.any()
        }
    except RepeatedPairError as error:
        raise repeated_marks(error) from None
    if not ratings:
        raise InputError("there are no marks: every cell for them is empty")
    keys = rows.astype(np.int64) * len(items) + columns
    return Contest(
        ratings,
        None if category is None else categories_of(category, items, columns),
        None if bias is None else np.unique(keys[_truths(bias)]),
    )


def repeated_marks(error: RepeatedPairError) -> InputError:
    """Averaging the marks for different criteria would be the wrong remedy."""
    return InputError(
        f"{error.args[0]} more than once. If the marks are for different criteria, name the "
        "column that says which as criteria= (--criteria on the command line); if they are for "
        "the same thing, merge them (--duplicates last or mean)"
    )


def _marks(column: Any) -> Array:
    if frames.library_of(column) == "pandas":  # NumPy cannot read pandas.NA
        column = column if not column.hasnans else column.to_numpy(object, na_value=np.nan)
    return as_numbers(column)


def _labels(column: Any) -> tuple[Array, Array]:
    """The distinct values of a column, with "" for an empty cell, and each row's among them."""
    cells = column.to_pylist() if hasattr(column, "to_pylist") else column
    numbers: dict[Any, int] = {}
    codes = np.array([numbers.setdefault(_label(cell), len(numbers)) for cell in cells], np.int64)
    names = sorted(numbers, key=lambda name: (isinstance(name, str), name))
    return np.array(names, object), np.argsort([numbers[name] for name in names])[codes]


def _label(cell: Any) -> Any:
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or str(cell) in ("nan", "<NA>", "NaT"):
        return ""
    number = cell.item() if isinstance(cell, np.generic) else cell
    return int(number) if isinstance(number, float) and number.is_integer() else number


def categories_of(column: Any, items: Ids, columns: Array) -> Array:
    """Each entry's category, which need stand on only one of its rows."""
    names, codes = _labels(column)
    named = (names != "")[codes]
    chosen = np.full(len(items), -1)
    chosen[columns[named]] = codes[named]
    if (clashes := named & (chosen[columns] != codes)).any():
        row = int(clashes.argmax())
        raise InputError(
            f"{items.name(int(columns[row]))} is in two categories, {names[codes[row]]!r} and "
            f"{names[chosen[columns[row]]]!r}; if they are two entries, give them different names"
        )
    if (chosen < 0).any():
        raise InputError(f"{items.name(int(chosen.argmin()))} has no category")
    return names[chosen]


def _truths(column: Any) -> Array:
    names, codes = _labels(column)
    words = [str(name).casefold().removesuffix(".0") for name in names]
    if strange := [name for name, w in zip(names, words, strict=True) if w not in _TRUE + _FALSE]:
        raise InputError(
            "the bias column must say yes, true, x or 1 for a flagged mark, and no, false, 0 or "
            f"nothing for any other, not {strange[0]!r}"
        )
    return np.isin(words, _TRUE)[codes]
