"""Scores for entries that different judges marked, corrected for each judge's leniency."""

import math
from typing import Any

import numpy as np

from consistent_core.canonical.form import Form, canonicalize
from consistent_core.canonical.kind import kind_named
from consistent_core.canonical.links import item_components, user_components
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_count
from consistent_core.judges.standard_errors import centred_variances
from consistent_core.kernels.offsets import column_sums
from consistent_core.runtime.arrays import Array

MOST_ENTRIES_WITH_ERRORS = 5_000
_TOL = 1e-12  # of the solver: well below a tie
_TIE = 1e-9  # relative to the spread of the marks


def fair_scores(ratings: Any, kind: str = "shift", item_shrinkage: float = 0.0) -> "FairScores":
    """Rank entries (the items) by the marks that all judges (the users) would have given them.

    It fits mark = leniency[judge] + score[entry] by least squares. Under "unit" leniency is a
    factor, and under "affine" each judge also has a spread. `item_shrinkage` pulls entries with
    few marks toward the average, like that many average marks more.
    """
    given = as_ratings(ratings)
    if kind_named(kind).multiplicative and given.extremes[0] == 0:
        cell = given.describe_cell(int(given.by_user.values.argmin()))
        raise InputError(f"'unit' cannot read a mark of 0 ({cell}) as a low mark; use 'shift'")
    marked = given.by_user.column_counts > 0
    marks = given if marked.all() else given.on_items(Ids(given.item_ids[marked], "item"))
    panel = _Panel(marks, canonicalize(marks, kind, item_shrinkage, _TOL))
    return FairScores(panel, item_shrinkage, unmarked=int(np.count_nonzero(~marked)))


class _Panel:
    """A fitted form as mark = row + spread * (col + residual), in logarithms under "unit"."""

    def __init__(self, marks: Ratings, form: Form) -> None:
        self.marks, self.form, self.cells = marks, form, marks.by_user
        self.multiplies = form.rules.multiplicative
        self.row, self.col, self.residuals = (
            form.rules.to_additive(part)
            for part in (form.row, form.col, form.ratings.by_user.values)
        )
        self.spread = np.ones(self.row.size) if form.spread is None else form.spread
        self.groups = _largest_first(item_components(self.cells))
        self.judges = np.flatnonzero(self.cells.row_counts)
        self.judge_groups = user_components(self.cells, self.groups)[self.judges]
        self.group_marks = np.bincount(self.groups, self.cells.column_counts)
        self.freedom = marks.nnz - self.judges.size - self.col.size + self.group_marks.size
        squares = float(self.residuals @ self.residuals)
        self.noise = math.sqrt(squares / self.freedom) if self.freedom else math.nan
        self.level, self.group_spread = self._average(self.row), self._average(self.spread)

    def _average(self, by_judge: Array) -> Array:
        """Each group's average judge, with a judge counted once for each mark."""
        weighted = (by_judge * self.cells.row_counts)[self.judges]
        return np.bincount(self.judge_groups, weighted) / self.group_marks

    def as_marks(self, additive: Array) -> Array:
        return self.form.rules.from_additive(additive)

    def scores(self) -> Array:
        return self.as_marks(self.level[self.groups] + self.group_spread[self.groups] * self.col)

    def standard_errors(self, shrinkage: float) -> Array:
        # A score is its group's mean mark plus a centred `col`, and the two are uncorrelated.
        variances = centred_variances(self.cells, self.groups, shrinkage)
        variances += 1 / self.group_marks[self.groups]
        slope = self.scores() if self.multiplies else self.group_spread[self.groups]
        return slope * self.noise * np.sqrt(variances)

    def tie(self) -> float:
        """The largest gap between two values of `col` that may be rounding."""
        size = max(np.abs(self.col).max(), np.abs(self.residuals).max())
        varied = self.spread > 0
        level = (np.abs(self.row[varied]) / self.spread[varied]).max(initial=0.0)
        return _TIE * size + 8 * np.spacing(level + self.multiplies)


class FairScores(Table):
    """Columns entry, score, raw_mean, count, rank, standard_error and group, best first.

    Ranks hold within a group, and group 1 is the largest. `notes` lists, in plain sentences,
    what a reader must know. `degrees_of_freedom` is what the fit leaves to measure noise with.
    """

    def __init__(self, panel: _Panel, shrinkage: float, unmarked: int) -> None:
        cells, groups = panel.cells, panel.groups
        counts, scores = cells.column_counts, panel.scores()
        raw_means = cells.reduce(column_sums, counts.size) / counts
        ranks, leaders = _ranks(panel.col, groups, panel.tie())
        raw_tie = _TIE * np.ptp(raw_means) + 8 * np.spacing(np.abs(raw_means).max())
        unchanged = np.array_equal(ranks, _ranks(raw_means, groups, raw_tie)[0])
        has_errors = panel.freedom and counts.size <= MOST_ENTRIES_WITH_ERRORS
        errors = panel.standard_errors(shrinkage) if has_errors else np.full(counts.size, np.nan)
        columns = {
            "entry": panel.marks.item_ids,
            "score": scores[leaders],
            "raw_mean": raw_means,
            "count": counts,
            "rank": ranks,
            "standard_error": errors,
            "group": groups + 1,
        }
        order = np.lexsort((ranks, groups))
        super().__init__({name: column[order] for name, column in columns.items()})
        self.notes = _notes(panel, unchanged, unmarked)
        self.degrees_of_freedom, self._panel = panel.freedom, panel

    def judges(self) -> Table:
        """Columns judge, leniency, noise, raw_mean, count and group; under "affine" also spread.

        Leniency and spread compare a judge with their group's average judge. Noise is the typical
        size of their residuals (relative, under "unit"), or NaN if nothing measures it.
        """
        panel = self._panel
        judges, groups = panel.judges, panel.judge_groups
        counts = panel.cells.row_counts[judges]
        squares = np.add.reduceat(panel.residuals**2, panel.cells.indptr[judges])
        # The degrees of freedom that the entries use up are shared out by the number of marks.
        freedom = (counts - 1) * panel.freedom / max(panel.marks.nnz - judges.size, 1)
        spread = panel.spread[judges]
        columns = {
            "judge": panel.marks.user_ids[judges],
            "leniency": panel.as_marks(panel.row[judges] - panel.level[groups]),
            "noise": spread * np.sqrt(squares / np.where(freedom > 0, freedom, np.nan)),
            "raw_mean": panel.marks.user_moments[judges, 0],
            "count": counts,
            "group": groups + 1,
        }
        if panel.form.spread is not None:
            columns["spread"] = spread / np.where(spread > 0, panel.group_spread[groups], 1)
        return Table(columns)

    def largest_residuals(self, n: int = 10) -> Table:
        """The n marks furthest from the fit: columns judge, entry, mark, expected and residual.

        Distance is a ratio under "unit", and is measured in the judge's spread under "affine".
        """
        panel, cells = self._panel, self._panel.cells
        sizes, n = np.abs(panel.residuals), min(check_count("n", n), cells.nnz)
        chosen = np.flatnonzero(sizes >= np.partition(sizes, -n)[-n])
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")[:n]]
        (rows, entries), marks = cells.pairs_at(chosen), cells.values[chosen]
        expected = panel.form.restore_positions(rows, entries, panel.form.neutral)
        ids = {"judge": panel.marks.user_ids[rows], "entry": panel.marks.item_ids[entries]}
        return Table({**ids, "mark": marks, "expected": expected, "residual": marks - expected})

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])


def _largest_first(labels: Array) -> Array:
    """Number the distinct labels from 0, by falling frequency."""
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[groups]


def _ranks(values: Array, groups: Array, tie: float) -> tuple[Array, Array]:
    """Ranks such as 1, 2, 2, 4 within each group, and the highest entry that each ties with."""
    order, places = np.lexsort((-values, groups)), np.arange(values.size)
    opens_group = np.diff(groups[order], prepend=-1) > 0
    opens_rank = opens_group | (np.diff(values[order], prepend=np.inf) < -tie)
    first_of_group, first_of_rank = (
        np.maximum.accumulate(places * opens) for opens in (opens_group, opens_rank)
    )
    back = np.argsort(order)
    return (first_of_rank - first_of_group + 1)[back], order[first_of_rank][back]


def _notes(panel: _Panel, unchanged: bool, unmarked: int) -> list[str]:
    notes, entries = [], panel.groups.size
    if unmarked:
        notes.append(f"Entries without marks are left out: {unmarked:,} of {unmarked + entries:,}.")
    if panel.group_marks.size > 1:
        notes.append(
            f"The entries fall into {panel.group_marks.size:,} groups that share no judge (the "
            f"largest has {np.count_nonzero(panel.groups == 0):,} of {entries:,}). Scores in "
            "different groups cannot be compared, so ranks are within each group."
        )
    if unchanged:
        notes.append("The correction changed no rank: the raw means give the same order.")
    if not panel.freedom:
        notes.append(
            "Standard errors are left out: no degrees of freedom are left. The judges overlap too "
            "little to tell noise from leniency, so no mark is checked by another."
        )
    elif entries > MOST_ENTRIES_WITH_ERRORS:
        notes.append(
            f"Standard errors are left out: there are {entries:,} entries, and they are worked "
            f"out for at most {MOST_ENTRIES_WITH_ERRORS:,}."
        )
    elif panel.form.spread is not None:
        notes.append("Standard errors are approximate: they take each judge's spread as known.")
    return notes
