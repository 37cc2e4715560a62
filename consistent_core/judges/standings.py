"""A contest, fitted and ranked: what the tables, the notes and the report all read."""

from functools import cached_property
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.judges.bias import bias_table, check_testable
from consistent_core.judges.contest import Contest, cell_keys
from consistent_core.judges.criteria import Total, total_marks
from consistent_core.judges.panel import TIE, Method, Panel
from consistent_core.judges.ranks import ranks_within
from consistent_core.runtime.arrays import Array


class Standings:
    """Arrays follow the panel's entries. A field is those of one category in one group."""

    def __init__(self, contest: Contest, method: Method, weights: Any) -> None:
        codes = np.zeros(next(iter(contest.marks.values())).shape[1], np.int64)
        if contest.categories is not None:
            codes = np.unique(contest.categories.astype(str), return_inverse=True)[1]
        marks, self.criteria, self.doubt, written = _total(contest, method, weights, codes)
        self.panel = panel = Panel(marks, method)
        kept = marks.by_user.column_counts > 0
        self.unmarked = int(np.count_nonzero(~kept))
        self.categories = None if contest.categories is None else contest.categories[kept]
        self.category_codes = codes[kept]
        pairs = self.category_codes * panel.col.size + panel.groups
        self.fields = np.unique(pairs, return_inverse=True)[1]
        self.flagged: Array | None = None
        if contest.flagged is not None:
            self.flagged = np.isin(cell_keys(marks), contest.flagged) * written
            check_testable(panel, self.flagged)

        self.ranks, self.leaders = ranks_within(panel.col, self.fields, panel.tie)
        self.raw_means = means = panel.entry_means(panel.cells.values)
        tie = TIE * np.ptp(panel.cells.values) + 8 * np.spacing(np.abs(means).max())
        self.raw_ranks = ranks_within(means, self.fields, tie)[0]

    @cached_property
    def biases(self) -> Table | None:
        return None if self.flagged is None else bias_table(self.panel, self.flagged)

    def splits_a_category(self, sides: Array) -> bool:
        """Whether entries that compete lie on different sides."""
        some = np.empty(self.category_codes.max() + 1, sides.dtype)
        some[self.category_codes] = sides
        return bool((some[self.category_codes] != sides).any())


def _total(contest: Contest, method: Method, weights: Any, categories: Array) -> Total:
    only: Ratings | None = contest.marks.get(None)
    if only is None:
        return total_marks(contest.marks, weights, method, categories)
    if weights is not None:
        raise InputError("weights go with criteria (--criteria on the command line): name those")
    return Total(only, [], np.ones(np.count_nonzero(only.by_user.column_counts)), 1.0)
