"""Cuts of the training data that the ranker learns from. They never depend on a value."""

from dataclasses import dataclass

import numpy as np

from consistent_core.data.blocks import LocalBlocks, pointers
from consistent_core.lists.candidates import Retriever, candidate_count
from consistent_core.lists.histories import Histories
from consistent_core.lists.ranker import Examples
from consistent_core.lists.signals.features import Signals
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks

_HELD_OUT = 0.12  # of a user's items
_MOST_HELD_OUT = 15  # of one user's
_MOST_USERS = 6000
_MOST_LAST_ITEMS = 12_500
_MOST_LAST_OF_A_USER = 4
_WITHOUT_TIMES = 16  # one example in so many, since a new user may come without them
_TAIL = 16  # random other items, from which the ranker learns to order what is not retrieved
_TAIL_WEIGHT = 0.25  # their order matters less, and so few of them make a noisy sample
_USERS_PER_TASK = 64


@dataclass(frozen=True)
class Cut:
    """What is left for the signals, and pairs of a history and the items that complete it."""

    rest: Histories
    histories: Histories
    targets: LocalBlocks  # their values are how well each was liked, from 0 to 1


def cut(whole: Histories, most: int, seed: int) -> Cut:
    """Hold out up to `most` cells: a random part of some users' or, with times, their last few."""
    rng = np.random.default_rng(seed)
    timed = whole.times is not None
    # Rounded at random, so that short histories lose no larger a share than long ones.
    wanted = (_HELD_OUT * whole.lengths + rng.random(whole.lengths.size)).astype(np.int64)
    users = rng.permutation(np.flatnonzero((wanted > 0) & (whole.lengths > 1)))
    users = users[: _MOST_LAST_ITEMS if timed else _MOST_USERS]
    longest = _MOST_HELD_OUT
    if timed:
        longest = min(_MOST_LAST_ITEMS // max(users.size, 1), _MOST_LAST_OF_A_USER)
    wanted = np.minimum(wanted, longest)
    users = np.sort(users[wanted[users].cumsum() <= most])
    chosen, quotas = whole.take(users), wanted[users]
    # Without times all cells are tied, so this order is a shuffle.
    from_last = np.empty(chosen.cells.nnz, np.int64)
    from_last[chosen.in_time_order(rng)] = chosen.by_cell(chosen.cells.indptr[1:]) - np.arange(
        1, from_last.size + 1
    )
    held_out, kept = from_last < chosen.by_cell(quotas), np.ones(whole.cells.nnz, bool)
    kept[_cells_of(whole.cells, users)[held_out]] = False
    liked = (1 + chosen.liking) / 2
    is_history, is_target = ~held_out, held_out
    if timed:  # one example for each held-out item, with all that came before it
        rows = np.arange(users.size).repeat(quotas)
        cells, chosen = _cells_of(chosen.cells, rows), chosen.take(rows)
        steps = from_last[cells] - chosen.by_cell(_places_in_runs(quotas))
        is_history, is_target, liked = steps > 0, steps == 0, liked[cells]
    targets = Histories(chosen.cells.with_values(liked)).where(is_target).cells
    return Cut(whole.where(kept), chosen.where(is_history), targets)


def examples_of(cut: Cut, signals: Signals, seed: int) -> Examples:
    """The features and targets of each history's candidates, and of some other items."""
    retriever, users = Retriever(signals), cut.histories.lengths.size
    rated = np.flatnonzero(signals.counts)

    count = candidate_count(signals.counts.size)
    shape = users, count + _TAIL
    out = Examples(
        np.empty((*shape, signals.width), np.float32), *np.empty((2, *shape), np.float32)
    )

    def describe(first: int) -> None:
        rows = np.arange(first, min(first + _USERS_PER_TASK, users))
        histories, wanted = cut.histories.take(rows), cut.targets.take(rows)
        if first // _USERS_PER_TASK % _WITHOUT_TIMES == _WITHOUT_TIMES - 1:
            histories = histories.without_times()
        seen = histories.cells.indptr, histories.cells.indices
        best = retriever.best(histories, retriever.everything, seen, count)
        tail = np.random.default_rng([seed, first]).choice(rated, (rows.size, _TAIL))
        ordered = np.sort(np.maximum(best, 0)).astype(np.uint32).ravel()
        retrieved = LocalBlocks(
            count * np.arange(rows.size + 1), ordered, ordered, signals.counts.size
        )
        is_missed = retrieved.find(wanted.row_positions(), wanted.indices) < 0
        is_missed &= signals.counts[wanted.indices] > 0
        missed = Histories(wanted).where(is_missed).cells
        places = _places_in_runs(missed.row_counts)
        room = places < _TAIL // 4
        tail[missed.row_positions()[room], places[room]] = missed.indices[room]
        lines = np.arange(rows.size)[:, None]
        tail[(retrieved.find(lines, tail) >= 0) | (histories.cells.find(lines, tail) >= 0)] = -1
        candidates = np.hstack([best, tail])
        found = wanted.find(lines, candidates)
        targets = np.where(found >= 0, wanted.values[found], 0)
        offsets = np.where(candidates < 0, -np.inf, 0).astype(np.float32)
        offsets[:, count:] += np.log(
            np.float32(max((rated.size - count) / _TAIL, 1) * _TAIL_WEIGHT)
        )
        targets[:, count:] *= _TAIL_WEIGHT
        part = slice(first, first + rows.size)
        out.features[part] = signals.features(histories, np.maximum(candidates, 0))
        out.offsets[part], out.targets[part] = offsets, targets

    run_tasks(describe, range(0, users, _USERS_PER_TASK))
    return out


def _cells_of(cells: LocalBlocks, rows: Array) -> Array:
    lengths = cells.row_counts[rows]
    return cells.indptr[rows].repeat(lengths) + _places_in_runs(lengths)


def _places_in_runs(lengths: Array) -> Array:
    indptr = pointers(lengths)
    return np.arange(indptr[-1]) - indptr[:-1].repeat(lengths)
