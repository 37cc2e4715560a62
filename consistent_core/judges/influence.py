"""Would a winner lose if one judge were left out?"""

from typing import NamedTuple

import numpy as np

from consistent_core.judges.panel import Panel
from consistent_core.judges.ranks import ranks_within
from consistent_core.judges.ridge import ENTRIES
from consistent_core.runtime.arrays import Array

_MOST_REFITS = 40
_REFITTED_MARKS = 400_000  # over all the refits
_STEADY = 5_000  # marks: with more, one judge hardly moves the variances


class Upset(NamedTuple):
    """Positions: without this judge, the rival would beat the winner."""

    judge: int
    winner: int
    rival: int


def upsets(panel: Panel, fields: Array, ranks: Array) -> list[Upset]:
    """Refit without each judge, or in a large contest without those who matter most."""
    cells = panel.cells
    if cells.shape[0] == 1 or not (ranks > 1).any():
        return []
    refits = int(np.clip(_REFITTED_MARKS // cells.nnz, 1, _MOST_REFITS))
    suspects = np.argsort(-_threats(panel, fields, ranks), kind="stable")[:refits]
    penalties = panel.penalties if cells.nnz > _STEADY else None
    winners, judge_of, found = np.flatnonzero(ranks == 1), cells.row_positions(), []
    for judge in np.sort(suspects).tolist():
        rest = Panel(panel.marks.subset(judge_of != judge), panel.method, penalties)
        kept = panel.marks.items.positions(rest.marks.item_ids)
        # Least squares may now have more groups, whose levels only the scores carry.
        values = rest.col if panel.method.pooled else rest.scores / np.abs(panel.slopes).max()
        leaders = kept[ranks_within(values, fields[kept], rest.tie)[0] == 1]
        rivals = np.full(fields.max() + 1, -1)
        rivals[fields[leaders]] = leaders
        rivals[fields[np.intersect1d(leaders, winners)]] = -1
        beaten = winners[rivals[fields[winners]] >= 0]
        found += [Upset(judge, winner, rivals[fields[winner]]) for winner in beaten.tolist()]
    return found


def _threats(panel: Panel, fields: Array, ranks: Array) -> Array:
    """The largest share of a winner's lead that each judge's absence would directly take away."""
    cells, col = panel.cells, panel.col
    best, second = np.full((2, fields.max() + 1), -np.inf)
    np.maximum.at(best, fields, col)
    np.maximum.at(second, fields[ranks > 1], col[ranks > 1])
    gaps = np.where(ranks == 1, second[fields], best[fields]) - col  # negative for a winner
    shrinkage = panel.method.shrinkage if panel.penalties is None else panel.penalties[ENTRIES]
    left = np.maximum(cells.column_counts - 1 + shrinkage, 1)
    shares = -panel.residuals / (left * gaps)[cells.indices]
    shares[((cells.column_counts == 1) & (ranks == 1) & np.isfinite(gaps))[cells.indices]] = 1
    on_winner, starts = (ranks == 1)[cells.indices], cells.indptr[:-1]
    lost, gained = (np.maximum(shares, 0) * part for part in (on_winner, ~on_winner))
    return np.maximum.reduceat(lost, starts) + np.maximum.reduceat(gained, starts)
