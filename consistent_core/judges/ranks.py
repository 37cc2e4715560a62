"""Ranks within fields, and how far they could move. A field is the entries that compete."""

from typing import NamedTuple

import numpy as np

from consistent_core.judges.panel import Panel
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import even_slices, run_tasks

_TAIL = 20  # one draw in this many falls outside each bound
_MOST_DRAWS, _FEWEST_DRAWS = 1999, 79  # one short of a multiple of _TAIL, for exact coverage
_DRAWN_MARKS = 200_000_000  # over all the draws
_BATCH = 4_000_000  # coefficients drawn at once
_SORTED = 500_000  # values that a thread sorts at once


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
    ranker, extremes = _Ranker(col, doubt, fields), np.empty((col.size, 0), np.int32)
    noise = max(panel.noise, panel.tie)  # even without noise, ties fall either way
    for done in range(0, total, batch):
        report("rank intervals", done, total)
        count = min(batch, total - done)
        # The noise is itself an estimate, which matters in a small contest.
        freedom = panel.freedom or panel.cells.nnz - col.size
        scales = noise * np.sqrt(freedom / rng.chisquare(freedom, count))
        ranks = ranker(panel.ridge.entry_draws(count, rng), scales)
        within_top += np.count_nonzero(ranks <= top, axis=0)
        extremes = np.hstack([extremes, ranks.T])
        extremes.sort(axis=1)
        if extremes.shape[1] > 2 * tail:
            extremes = np.hstack([extremes[:, :tail], extremes[:, -tail:]])
    report("rank intervals", total, total)
    return RankRanges(extremes[:, tail - 1], extremes[:, -tail], within_top / total)


class _Ranker:
    """Ranks `col` plus each draw of its errors, a few draws at a time."""

    def __init__(self, col: Array, doubt: Array, fields: Array) -> None:
        self.col, self.doubt, in_order = col, doubt, np.sort(fields)
        self.places = (np.arange(col.size) - in_order.searchsorted(in_order) + 1).astype(np.int32)
        self.labels = fields.astype(np.min_scalar_type(in_order[-1]))  # short ones sort by radix
        self.has_fields = bool(in_order[-1])

    def __call__(self, errors: Array, scales: Array) -> Array:
        """`errors` has a column for each draw, and the result a row."""
        ranks = np.empty(errors.T.shape, np.int32)

        def rank(draws: slice) -> None:
            values = np.multiply(errors.T[draws], -scales[draws, None], order="C")
            values *= self.doubt
            values -= self.col
            for out, order in zip(ranks[draws], np.argsort(values, axis=1), strict=True):
                if self.has_fields:
                    order = order[np.argsort(self.labels[order], kind="stable")]
                out[order] = self.places

        run_tasks(rank, even_slices(scales.size, min(ranks.size // _SORTED + 1, scales.size)))
        return ranks
