"""Scores for entries that different judges marked, corrected for each judge's leniency."""

import math
import warnings
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from consistent_core.canonical.kind import kind_named
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, UnknownIdError, check_count, check_number
from consistent_core.judges.contest import Contest, as_contest
from consistent_core.judges.judge_table import judge_table
from consistent_core.judges.notes import link_warnings, remarks
from consistent_core.judges.panel import Method
from consistent_core.judges.ranks import rank_ranges
from consistent_core.judges.standings import Standings
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import serial_blas

_WORTH_THREADS = 2_000  # judges and entries


def fair_scores(
    ratings: Any,
    kind: str = "shift",
    item_shrinkage: float = 0.0,
    *,
    pool_levels: bool = True,
    criteria: Any = None,
    weights: dict[Any, float] | None = None,
    category: Any = None,
    bias: Any = None,
    top: int | None = None,
) -> "FairScores":
    """Rank entries (the items) by the marks that all judges (the users) would have given them.

    It fits mark = mean + leniency[judge] + score[entry] + noise, and warns when the judges fall
    into panels that few marks link, or none.

    Parameters
    ----------
    ratings : Ratings, matrix or frame
        A matrix has a row for each judge. A frame's names must tell the judges from the entries.
    kind : {"shift", "unit", "affine", "order"}, default="shift"
        What is fitted: the marks, their logarithms, or each judge's standardised marks or ranks.
    item_shrinkage : float, default=0.0
        Pull each score toward the average like this many average marks more. When pooling, 0
        means that the marks decide how many.
    pool_levels : bool, default=True
        Estimate how much judges, entries and noise vary, and correct only as far as the marks
        support. False is least squares, where no judge's leniency can move any rank.
    criteria : list of column names, or one name, default=None
        The frame's columns of marks, or the column that names the criterion of each row.
    weights : dict, default=None
        Each criterion's weight, once all are on one scale. One that is left out has 1.
    category : column name, default=None
        Rank within the categories in this column.
    bias : column name, default=None
        A column of truths, such as "same country", which `FairScores.biases` tests.
    top : int, default=None
        Add each entry's chance of being among this many best.
    """
    shrinkage = check_number("item_shrinkage", item_shrinkage)
    method = Method(kind_named(kind), shrinkage, bool(pool_levels))
    return FairScores(as_contest(ratings, criteria, category, bias), method, weights, top)


class FairScores(Table):
    """A row for each entry, best first. Ranks hold within a group, and within a category.

    The columns are entry, score, raw_mean, count, rank, standard_error, group, raw_rank, rank_low
    and rank_high; then, if asked for, chance_of_top, category and score_NAME for each criterion.

    `variances` has those of "judge", "entry" and "noise". `degrees_of_freedom` is what least
    squares leaves to measure noise with. `warnings` has the sentences that were warned of.
    """

    def __init__(self, contest: Contest, method: Method, weights: Any, top: int | None) -> None:
        self.top = None if top is None else check_count("top", top)
        # Only the one large factor of least squares repays the cost of waking BLAS's threads.
        is_large = min(next(iter(contest.marks.values())).shape) > _WORTH_THREADS
        with nullcontext() if is_large and not method.pooled else serial_blas():
            self.standings = Standings(contest, method, weights)
            super().__init__(self._ranking())
            self.warnings = link_warnings(self.standings)
        panel = self.standings.panel
        self.variances, self.degrees_of_freedom = panel.variances(), panel.freedom
        for sentence in self.warnings:
            warnings.warn(sentence, stacklevel=3)

    def _ranking(self) -> dict[str, Array]:
        standings, top = self.standings, self.top
        panel, ranks, leaders = standings.panel, standings.ranks, standings.leaders
        ranges = rank_ranges(panel, panel.col[leaders], standings.doubt, standings.fields, top or 1)
        columns = {
            "entry": panel.marks.item_ids,
            "score": panel.scores[leaders],
            "raw_mean": standings.raw_means,
            "count": panel.cells.column_counts,
            "rank": ranks,
            "standard_error": panel.slopes * panel.errors[1] * standings.doubt,
            "group": panel.groups + 1,
            "raw_rank": standings.raw_ranks,
            "rank_low": np.minimum(ranges.low, ranks),
            "rank_high": np.maximum(ranges.high, ranks),
        }
        if top:
            columns["chance_of_top"] = ranges.chance_of_top
        if standings.categories is not None:
            columns["category"] = standings.categories
        for name, part, *_ in standings.criteria:
            found = part.marks.items.positions(panel.marks.item_ids)
            columns[f"score_{name}"] = np.where(found >= 0, part.scores[found], np.nan)
        order = np.lexsort((ranks, standings.fields))
        return {name: column[order] for name, column in columns.items()}

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know, in plain sentences. The first call refits without judges."""
        with serial_blas():
            return self.warnings + remarks(self.standings, self.judges())

    def difference(self, a: Any, b: Any) -> tuple[float, float]:
        """The score of entry `a` less that of `b`, and the standard error of that difference.

        Parameters
        ----------
        a, b : entry ids
        """
        standings, panel = self.standings, self.standings.panel
        pair = panel.marks.items.positions([a, b])
        if pair.min() < 0:
            raise UnknownIdError(f"entry {(a, b)[pair.argmin()]!r} has no marks")
        if np.ptp(panel.groups[pair]):
            raise InputError(f"{a!r} and {b!r} cannot be compared: no chain of judges links them")
        first, second = panel.scores[standings.leaders[pair]]
        slopes = (panel.slopes * standings.doubt)[pair]
        error = panel.error_of(pair, slopes * [1, -1]) if panel.has_errors else math.nan
        return float(first - second), error

    def judges(self) -> Table:
        """Columns judge, leniency, noise, raw_mean, count, group, standard_error, agreement, flag.

        Leniency compares a judge with the average judge, and the standard error is its own. Noise
        is the typical size of their residuals (relative, under "unit"). Agreement is the
        correlation with the other judges. The flag is "flat", "contrary" or "". Under "affine" and
        "order", spread follows group. What nothing measures is NaN.
        """
        return judge_table(self.standings.panel)

    def biases(self) -> Table:
        """How much higher the marks are where `bias` is true: overall first, then by judge.

        The columns are judge, effect, standard_error, p_value, count and uncorrected_p_value. The
        judges' p-values are corrected for their number. Under "unit" an effect is a logarithm.
        """
        if self.standings.biases is None:
            raise InputError("there is no bias to test: give fair_scores a column as bias=")
        return self.standings.biases

    def largest_residuals(self, n: int = 10) -> Table:
        """The n marks furthest from the fit: columns judge, entry, mark, expected and residual.

        Distance is a ratio under "unit", and is measured in the judge's spread under "affine".

        Parameters
        ----------
        n : int, default=10
        """
        panel = self.standings.panel
        sizes, n = np.abs(panel.residuals), min(check_count("n", n), panel.cells.nnz)
        chosen = np.flatnonzero(sizes >= np.partition(sizes, -n)[-n])
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")[:n]]
        (rows, entries), marks = panel.cells.pairs_at(chosen), panel.cells.values[chosen]
        expected = panel.from_judges(rows, panel.col[entries])
        ids = {"judge": panel.marks.user_ids[rows], "entry": panel.marks.item_ids[entries]}
        return Table({**ids, "mark": marks, "expected": expected, "residual": marks - expected})

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self.notes])
