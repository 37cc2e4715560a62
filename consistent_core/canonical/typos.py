"""The canonical form that a model is fitted to: one that a stray 55 among the stars does not bend.

A typo is known only by what the kind's changes of scale cannot alter, so consistency is kept.
Ratings without one get the very form that `canonicalize` gives.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from consistent_core.canonical.form import Form, canonicalize
from consistent_core.canonical.kind import Kind, Standardising, kind_named
from consistent_core.canonical.links import item_components
from consistent_core.data.blocks import Block, Blocks, ByRow, keep_cells
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.outliers import outer_values, peaks
from consistent_core.runtime.arrays import Array

# The two factors are irrational, so that whole stars never lie on a threshold.
_FAR = math.e  # times the usual peak of a row or column of C
_USUAL = 0.95  # that peak's quantile
_FEWEST_PEAKS = 50  # fewer do not show what is usual
_MOST_ALIKE = 3  # more far cells in one row or column are a habit, not typos
_ROUNDS = 4
_TIE = 1e-6

_STRAY = math.pi  # times the range of a user's other ratings; 1 to 5 stars reach 3
_FEWEST_RATINGS = 6


def robust_form(
    ratings: Ratings, kind: str, shrinkage: float, tol: float
) -> tuple[Form, float | None]:
    """The form, and how far from neutral a new user's canonical value may lie, if that is known."""
    rules = kind_named(kind)
    if isinstance(rules, Standardising):
        return canonicalize(_with_strays_drawn_in(ratings), kind, shrinkage, tol), None
    limit = None

    def find(form: Form) -> Array:
        nonlocal limit
        cells = form.ratings.blocks
        by_row, by_column = _peaks(cells, rules)
        limit = _limit(np.concatenate([by_row, by_column]))
        keys = _far_cells(cells, rules, by_row, limit, columns_too=True)
        # No one cell can be the only link, since its value would be neutral. Several can, and the
        # guarantee for items needs the links.
        if keys.size > 1 and not shrinkage and _cut_links(rules.links(cells), keys):
            return keys[:1]
        return keys

    form = _setting_aside(ratings, lambda kept: canonicalize(kept, kind, shrinkage, tol), find)
    return form, limit


def robust_fold_in(fitted: Form, limit: float | None, ratings: Ratings) -> Form:
    """`robust_form` for new users, each by themselves."""
    if isinstance(fitted.rules, Standardising):
        return fitted.fold_in(_with_strays_drawn_in(ratings))

    def find(form: Form) -> Array:
        cells, rules = form.ratings.blocks, form.rules
        return _far_cells(cells, rules, _peaks(cells, rules)[0], limit, columns_too=False)

    return _setting_aside(ratings, fitted.fold_in, find)


def _with_strays_drawn_in(ratings: Ratings) -> Ratings:
    """Standard scores hide a typo in the user's spread, so it is judged by their other ratings.

    It moves to just beyond those, which keeps the user's order.
    """
    counts = ratings.blocks.row_counts
    rows = np.flatnonzero(counts >= _FEWEST_RATINGS)
    reach = _STRAY * (1 + _FEWEST_RATINGS / counts[rows])  # a few ratings may be close by chance
    lowest, low, high, highest = ratings.blocks.gather(outer_values)[rows].T
    bounds = np.full((2, ratings.shape[0]), [[-np.inf], [np.inf]])
    for bound, stray, near, far in zip(
        bounds, (lowest, highest), (low, high), (highest, lowest), strict=True
    ):
        span = np.abs(near - far)
        found = (np.abs(stray - near) > reach * span) & (span > 1e-12 * np.abs(near))
        bound[rows[found]] = (near + (near - far) / 4)[found]
    if np.isinf(bounds).all():
        return ratings
    return replace(ratings, blocks=ratings.blocks.map(_clip_rows, *map(ByRow, bounds)))


def _setting_aside(
    ratings: Ratings, decompose: Callable[[Ratings], Form], find: Callable[[Form], Array]
) -> Form:
    """The form of the ratings less the cells that `find` gives, which come back as neutral.

    A typo leaks into its row and column, and may hide a smaller one, so this takes rounds.
    """
    form, aside, users = decompose(ratings), np.empty(0, np.int64), _users(ratings.blocks)
    for _ in range(_ROUNDS):
        if not (found := find(form)).size:
            break
        aside = np.union1d(aside, found)
        kept = ratings.blocks.restructure(_without_cells, users, aside)
        form = decompose(Ratings(ratings.users, ratings.items, kept))
    if not aside.size:
        return form
    cells = form.ratings.blocks.restructure(_with_cells, users, aside, form.neutral)
    return replace(form, ratings=replace(ratings, blocks=cells, canonical=form.ratings.canonical))


def _peaks(cells: Blocks, rules: Kind) -> tuple[Array, Array]:
    by_row, by_column = zip(*cells.collect(peaks, rules.neutral, cells.shape[1]), strict=True)
    return np.concatenate(by_row), np.max(by_column, axis=0)


def _limit(line_peaks: Array) -> float | None:
    """Rows and columns that the scales fit exactly, such as single ratings, have no say."""
    telling = line_peaks[line_peaks > 1e-9 * line_peaks.max()]
    if telling.size < _FEWEST_PEAKS:
        return None
    return _FAR * float(np.quantile(telling, _USUAL, method="higher"))


def _far_cells(
    cells: Blocks, rules: Kind, row_peaks: Array, limit: float | None, columns_too: bool
) -> Array:
    """The keys of cells beyond `limit` that stand out in their row (and column), one in each."""
    if limit is None or not (rows := np.flatnonzero(row_peaks > limit)).size:
        return np.empty(0, np.int64)
    suspects = rules.links(cells.take(rows)).local
    users, items = rows[suspects.row_positions()], suspects.indices
    offsets = suspects.values - rules.neutral
    sizes = np.abs(offsets)
    lines = (users, items) if columns_too else (users,)
    chosen = sizes > limit
    for line in lines:
        peak = np.zeros(max(cells.shape))
        np.maximum.at(peak, line, sizes)
        alike = np.bincount(line, sizes > peak[line] * (0.5 + _TIE))
        chosen &= (sizes >= peak[line] * (1 - _TIE)) & (alike[line] <= _MOST_ALIKE)
    # Two ratings of a user are equally far out. A slip more often adds a digit than drops one.
    found = np.flatnonzero(chosen)
    found = found[np.argsort(offsets[found] < 0, kind="stable")]
    for line in lines:
        found = found[np.sort(np.unique(line[found], return_index=True)[1])]
    return users[found] << 32 | items[found]


def _cut_links(links: Blocks, keys: Array) -> bool:
    fewer = links.restructure(_without_cells, _users(links), keys)
    return not np.array_equal(item_components(links), item_components(fewer))


def _users(blocks: Blocks) -> ByRow:
    return ByRow(np.arange(blocks.shape[0], dtype=np.int64))


def _keys(indptr: Array, indices: Array, users: Array) -> Array:
    return (users << 32).repeat(np.diff(indptr)) | indices


def _without_cells(
    indptr: Array, indices: Array, values: Array, users: Array, keys: Array
) -> Block:
    keep = np.ones(indices.size, bool)
    keep[_keys(indptr, indices, users).searchsorted(keys[np.isin(keys >> 32, users)])] = False
    return keep_cells(indptr, indices, values, keep)


def _with_cells(
    indptr: Array, indices: Array, values: Array, users: Array, keys: Array, value: float
) -> Block:
    keys = keys[np.isin(keys >> 32, users)]
    places = _keys(indptr, indices, users).searchsorted(keys)
    added = np.append(0, (keys >> 32).searchsorted(users, "right"))
    columns = np.insert(indices, places, keys & 0xFFFFFFFF)
    return indptr + added, columns, np.insert(values, places, value)


def _clip_rows(
    indptr: Array, indices: Array, values: Array, low: Array, high: Array, out: Array
) -> None:
    counts = np.diff(indptr)
    np.clip(values, low.repeat(counts), high.repeat(counts), out=out)
