"""Ranks within fields, and how far they could move. A field is the entries that compete."""

from typing import NamedTuple

import numpy as np

from consistent_core.judges.panel import Panel
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import run_slices

_TAIL = 20  # one draw in this many falls outside each bound
_MOST_DRAWS, _FEWEST_DRAWS = 1999, 79  # one short of a multiple of _TAIL, for exact coverage
_DRAWN_MARKS = 200_000_000  # over all the draws
_BATCH = 4_000_000  # coefficients drawn at once


class RankRanges(NamedTuple):
    low: Array
    high: Array
    chance_of_top: Array


def ranks_within(values: Array, fields: Array, tie: float) -> tuple[Array, Array]:
    """Ranks such as 1, 2, 2, 4 within each field, and the highest entry that each ties with."""
    order, places = np.lexsort((-values, fields)), np.arange(values.size)
    opens_field = np.diff(fields[order], prepend=-1) > 0
    opens_rank = opens_field | (np.diff(values[order], prepend=np.inf) < -tie)
    first_of_field, first_of_rank = (
        np.maximum.accumulate(places * opens) for opens in (opens_field, opens_rank)
    )
    back = np.argsort(order)
    return (first_of_rank - first_of_field + 1)[back], order[first_of_rank][back]


def rank_ranges(panel: Panel, col: Array, doubt: Array, fields: Array, top: int) -> RankRanges:
    """90% bounds on each rank, and its chance of being `top` or better, from seeded draws.

    `col` is the panel's with ties made exact, and `doubt` multiplies each entry's errors.
    """
    sizes = np.bincount(fields)[fields]
    if not panel.has_errors or panel.ridge is None:
        return RankRanges(np.ones_like(sizes), sizes, np.where(sizes <= top, 1.0, np.nan))
    total = np.clip(_DRAWN_MARKS // panel.cells.nnz, _FEWEST_DRAWS, _MOST_DRAWS)
    tail = int(total + 1) // _TAIL
    total, batch = tail * _TAIL - 1, max(_BATCH // sum(panel.cells.shape) // 16, 1) * 16
    rng, within_top = np.random.default_rng(0), np.zeros(col.size)
    extremes = np.empty((col.size, 0), np.int32)
    noise = max(panel.noise, panel.tie)  # even without noise, ties fall either way
    for done in range(0, total, batch):
        report("rank intervals", done, total)
        count = min(batch, total - done)
        # The noise is itself an estimate, which matters in a small contest.
        freedom = panel.freedom or panel.cells.nnz - col.size
        scales = noise * np.sqrt(freedom / rng.chisquare(freedom, count))
        draws = np.multiply(panel.ridge.entry_draws(count, rng).T, -scales[:, None], order="C")
        draws *= doubt
        draws -= col
        ranks = _rising_ranks(draws, fields)
        within_top += np.count_nonzero(ranks <= top, axis=0)
        extremes = np.hstack([extremes, ranks.T])
        extremes.sort(axis=1)
        if extremes.shape[1] > 2 * tail:
            extremes = np.hstack([extremes[:, :tail], extremes[:, -tail:]])
    report("rank intervals", total, total)
    return RankRanges(extremes[:, tail - 1], extremes[:, -tail], within_top / total)


def _rising_ranks(draws: Array, fields: Array) -> Array:
    """The rank, from the lowest, of each value within its row and field."""
    in_order = np.sort(fields)
    places = (np.arange(fields.size) - in_order.searchsorted(in_order) + 1).astype(np.int32)
    labels = fields.astype(np.min_scalar_type(in_order[-1]))  # short integers sort by radix
    ranks = np.empty(draws.shape, np.int32)

    def rank(rows: slice) -> None:
        order = np.argsort(draws[rows], axis=1)
        if in_order[-1]:
            order = np.take_along_axis(order, np.argsort(labels[order], 1, kind="stable"), 1)
        np.put_along_axis(ranks[rows], order, places[None], 1)

    run_slices(rank, len(draws), cost=fields.size)
    return ranks
