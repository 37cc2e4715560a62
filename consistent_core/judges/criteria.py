"""Several criteria made into one mark for each judge and entry."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, InputTypeError, check_number
from consistent_core.judges.contest import cell_keys
from consistent_core.judges.panel import Method, Panel
from consistent_core.runtime.arrays import Array

# How one scale may relate to another, up to a power of ten, and the ratios of highest marks that
# part them. Criteria on one scale seldom reach the same top, so 1 gets the most room.
_ROUND_FACTORS = np.array([1, 2, 3, 4, 5, 10])
_BETWEEN = np.array([1.75, 2.5, 3.5, 4.25, 7.1])


class Criterion(NamedTuple):
    name: Any
    panel: Panel
    weight: float  # they sum to 1
    divisor: float  # brings its marks to the smallest scale


class Total(NamedTuple):
    marks: Ratings
    criteria: list[Criterion]
    doubt: Array  # for each entry, how much its empty cells widen its errors
    written: Array | float  # for each mark, the share of the weight whose cells were not empty


def total_marks(
    marks: Mapping[Any, Ratings], weights: Any, method: Method, categories: Array
) -> Total:
    """The weighted mean of each judge's marks for an entry. All `marks` have the same ids.

    An empty cell takes the mark that leaves the entry's corrected mean on that criterion as it is.
    A criterion does not apply to one of the numbered `categories` that has no mark on it.
    """
    shares = _shares(list(marks), weights)
    tops = np.array([np.abs(part.extremes).max() for part in marks.values()])
    criteria = [
        Criterion(name, Panel(marks[name], method), share, divisor)
        for name, share, divisor in zip(marks, shares, _divisors(tops), strict=True)
    ]
    counted = [criterion for criterion in criteria if criterion.weight]
    like = next(iter(marks.values()))
    keys = np.unique(np.concatenate([cell_keys(marks[c.name]) for c in counted]))
    judges, entries = np.divmod(keys, like.shape[1])
    counts = np.bincount(entries, minlength=like.shape[1])
    given = np.array([marks[c.name].by_user.column_counts for c in counted])
    in_category = np.array([np.bincount(categories, row)[categories] for row in given])
    parts = np.array([[c.weight] for c in counted]) * (in_category > 0)
    parts /= np.where(parts.any(axis=0), parts.sum(axis=0), 1)
    totals, written = np.zeros((2, keys.size))
    for criterion, part, col in zip(counted, parts, _standings(counted, like), strict=True):
        filled = _expected(criterion.panel, like, judges, entries, col)
        places = keys.searchsorted(cell_keys(marks[criterion.name]))
        filled[places] = marks[criterion.name].by_user.values
        totals += part[entries] / criterion.divisor * filled
        written[places] += part[entries[places]]
    # Filled cells are no further evidence, and having no noise they make all noise seem smaller.
    sought = (parts**2 * counts / np.maximum(given, 0.5)).sum(axis=0)
    seen = (parts**2 * in_category).sum(axis=0) / np.bincount(categories, counts)[categories].clip(
        1
    )
    doubt = np.sqrt(sought[counts > 0] / seen[counts > 0])
    judges, entries = judges.astype(np.uint32), entries.astype(np.uint32)
    total = Ratings.from_codes(like.users, judges, like.items, entries, totals, "raise")
    return Total(total, criteria, doubt, written)


def _shares(names: list[Any], weights: Any) -> Array:
    weights = {} if weights is None else weights
    if not isinstance(weights, Mapping):
        raise InputTypeError(f"weights must be a dict by criterion, not {type(weights).__name__}")
    for name in weights:
        if name not in names:
            raise InputError(f"{name!r} has a weight but no marks; the criteria are {names[:20]}")
    given = np.array([check_number(f"the weight of {n!r}", weights.get(n, 1)) for n in names])
    if not given.any():
        raise InputError("at least one criterion needs a weight above 0")
    return given / given.sum()


def _divisors(tops: Array) -> Array:
    ratios = np.maximum(tops / tops[tops > 0].min(initial=np.inf), 1)
    powers = 10 ** np.floor(np.log10(ratios))
    return powers * _ROUND_FACTORS[_BETWEEN.searchsorted(ratios / powers)]


def _standings(criteria: list[Criterion], like: Ratings) -> Array:
    """Each entry's corrected mean on each criterion.

    Where it has no mark at all, it stands as many standard deviations up as on the others.
    """
    means = np.full((len(criteria), like.shape[1]), np.nan)
    for row, (_, panel, *_) in zip(means, criteria, strict=True):
        row[like.items.positions(panel.marks.item_ids)] = panel.entry_means(panel.corrected)
    known, filled = ~np.isnan(means), means.copy()
    for k in np.flatnonzero(~known.all(axis=1)):
        standings, weights = np.zeros((2, means.shape[1]))
        for other, criterion in enumerate(criteria):
            both = means[other, known[k] & known[other]]
            if both.size and both.std() > criterion.panel.tie:
                standard = np.nan_to_num((means[other] - both.mean()) / both.std())
                standings += criterion.weight * standard
                weights += criterion.weight * known[other]
        standings /= np.where(weights > 0, weights, 1)
        filled[k, ~known[k]] = np.nanmean(means[k]) + np.nanstd(means[k]) * standings[~known[k]]
    return filled


def _expected(panel: Panel, like: Ratings, judges: Array, entries: Array, col: Array) -> Array:
    """The marks to expect for these pairs; a judge who skipped the criterion counts as average."""
    rows = panel.marks.users.positions(like.user_ids)[judges]
    columns = panel.marks.items.positions(like.item_ids)[entries]
    average = panel.from_average_judge(col[entries], panel.pools[columns] * (columns >= 0))
    return np.where(rows >= 0, panel.from_judges(rows, col[entries]), average)
