"""A result as the tables that people read, rounded, for the report and the workbook alike."""

import math

import numpy as np

from consistent_core.data.tables import Table
from consistent_core.judges.fair_scores import FairScores

_SHARES = ("chance_of_top", "agreement", "spread")
_P_VALUES = ("p_value", "uncorrected_p_value")
_RELATIVE = ("leniency", "noise", "effect", "standard_error")  # under a multiplicative kind


def decimals(scores: FairScores) -> int:
    """Enough to show a hundredth or so of the marks' spread: 2 for marks out of 10."""
    values = scores.standings.panel.cells.values
    return max(2 - math.floor(math.log10(2 * values.std() or np.abs(values).max() or 1)), 0)


def column_decimals(scores: FairScores, table: Table) -> dict[str, int]:
    """For each column of fractions, except p-values."""
    is_relative = scores.standings.panel.method.kind.multiplicative and "score" not in table.columns
    unitless, usual = _SHARES + _RELATIVE * is_relative, decimals(scores)
    return {
        name: 2 if name in unitless else usual
        for name, column in table.columns.items()
        if column.dtype.kind == "f" and name not in _P_VALUES
    }


def readable_tables(scores: FairScores, residuals: int, most_marks: int) -> dict[str, Table]:
    """The tables by title, with this many surprising marks, and about `most_marks` corrections."""
    tables = {
        "Ranking": scores,
        "Corrections": _corrections(scores, most_marks),
        "Judges": scores.judges(),
        "Surprising marks": scores.largest_residuals(residuals),
    }
    if scores.standings.biases is not None:
        tables["Bias"] = scores.standings.biases
    return {title: _rounded(scores, table) for title, table in tables.items()}


def _rounded(scores: FairScores, table: Table) -> Table:
    columns = dict(table.columns)
    for name, places in column_decimals(scores, table).items():
        columns[name] = columns[name].round(places) + 0.0  # which turns -0 into 0
    for name in columns.keys() & _P_VALUES:
        columns[name] = np.array([float(f"{p:.2g}") for p in columns[name]])
    return Table(columns)


def _corrections(scores: FairScores, most_marks: int) -> Table:
    """Each entry's marks and what is added for each judge. The largest moves come first."""
    standings, panel = scores.standings, scores.standings.panel
    cells, moves = panel.cells, np.abs(standings.ranks - standings.raw_ranks)
    order = np.lexsort((standings.ranks, standings.fields, -moves))
    shown = order[: max(cells.column_counts[order].cumsum().searchsorted(most_marks, "right"), 1)]
    places = np.full(order.size, -1)
    places[shown] = np.arange(shown.size)
    chosen = np.flatnonzero(places[cells.indices] >= 0)
    chosen = chosen[np.argsort(places[cells.indices[chosen]], kind="stable")[:most_marks]]
    (judges, entries), marks = cells.pairs_at(chosen), cells.values[chosen]
    corrected = panel.from_average_judge(panel.corrected[chosen], panel.pools[entries])
    corrected[~panel.counted[judges]] = np.nan
    return Table(
        {
            "entry": panel.marks.item_ids[entries],
            "raw_rank": standings.raw_ranks[entries],
            "rank": standings.ranks[entries],
            "judge": panel.marks.user_ids[judges],
            "mark": marks,
            "correction": corrected - marks,
            "corrected_mark": corrected,
        }
    )
