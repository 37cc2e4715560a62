"""Cuts of the training data that the ranker learns from. They never depend on a value."""

import math
from dataclasses import dataclass

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.lists.candidates import Retriever, candidate_count
from consistent_core.lists.histories import Histories
from consistent_core.lists.ranker import Examples
from consistent_core.lists.runs import runs
from consistent_core.lists.signals.features import Signals
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks

_HELD_OUT = 0.12  # of a user's items
_MOST_HELD_OUT = 15  # of one user's
_MOST_USERS = 6000  # that lose items, without times
_MOST_LAST_ITEMS = 16_000  # held out in all, with times
_MOST_LAST_OF_A_USER = 4
_WITHOUT_TIMES = 16  # one example in so many, since a new user may come without them
# An example has the first candidates, a sample of the later ones, and random other items, from
# which the ranker learns to order what is not retrieved.
_HEAD, _MIDDLE, _TAIL = 32, 48, 16
_TAIL_WEIGHT = 0.25  # the tail's order matters less, and so few make a noisy sample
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
    from_last[chosen.in_time_order(rng)] = -runs(1 - chosen.lengths, chosen.lengths)
    held_out, kept = from_last < chosen.by_cell(quotas), np.ones(whole.cells.nnz, bool)
    kept[_cells_of(whole.cells, users)[held_out]] = False
    liked = (1 + chosen.liking) / 2
    is_history, is_target = ~held_out, held_out
    if timed:  # one example for each held-out item, with all that came before it
        rows = np.arange(users.size).repeat(quotas)
        cells, chosen = _cells_of(chosen.cells, rows), chosen.take(rows)
        steps = from_last[cells] - chosen.by_cell(runs(0, quotas))
        is_history, is_target, liked = steps > 0, steps == 0, liked[cells]
    targets = chosen.cells.with_values(liked).where(is_target)
    return Cut(whole.where(kept), chosen.where(is_history), targets)


def examples_of(cut: Cut, signals: Signals, seed: int) -> Examples:
    """The features and targets of a sample of each history's candidates, and of other items."""
    retriever, users = Retriever(signals), cut.histories.lengths.size
    rated = np.flatnonzero(signals.counts)
    stride = math.ceil((candidate_count(signals.counts.size) - _HEAD) / _MIDDLE)
    count, shape = _HEAD + stride * _MIDDLE, (users, _HEAD + _MIDDLE + _TAIL)
    widths = _HEAD, _MIDDLE, _TAIL
    stands_for = 1, stride, _TAIL_WEIGHT * max((rated.size - count) / _TAIL, 1)
    offsets, weights = np.log(stands_for).repeat(widths), np.repeat([1, 1, _TAIL_WEIGHT], widths)
    features = np.empty((*shape, signals.width), np.float32)
    out = Examples(features, *np.empty((2, *shape), np.float32))

    def describe(first: int) -> None:
        rows, rng = slice(first, first + _USERS_PER_TASK), np.random.default_rng([seed, first])
        histories, wanted = cut.histories.sliced(rows), cut.targets.take(np.arange(users)[rows])
        if first // _USERS_PER_TASK % _WITHOUT_TIMES == _WITHOUT_TIMES - 1:
            histories = Histories(histories.cells)
        seen = histories.cells.indptr, histories.cells.indices
        best = retriever.best(histories, retriever.everything, seen, count)
        middle = _one_of_each(best[:, _HEAD:].reshape(-1, _MIDDLE, stride), wanted, rng)
        tail = _unretrieved(rng.choice(rated, (len(best), _TAIL)), best, histories.cells, wanted)
        candidates = np.hstack([best[:, :_HEAD], middle, tail])
        candidates[signals.counts[candidates] == 0] = -1
        found = wanted.find(np.arange(len(best))[:, None], candidates)
        out.targets[rows] = weights * np.where(found >= 0, wanted.values[found], 0)
        out.offsets[rows] = np.where(candidates < 0, -np.inf, offsets)
        out.features[rows] = signals.features(histories, np.maximum(candidates, 0))

    cut.histories.prepare()
    run_tasks(describe, range(0, users, _USERS_PER_TASK))
    return out


def _one_of_each(groups: Array, wanted: LocalBlocks, rng: np.random.Generator) -> Array:
    """From each group of a user's candidates, a `wanted` one if it has any, and else any."""
    is_wanted = wanted.find(np.arange(len(groups))[:, None, None], groups) >= 0
    places = (is_wanted + rng.random(groups.shape)).argmax(axis=2)
    return np.take_along_axis(groups, places[:, :, None], axis=2)[:, :, 0]


def _unretrieved(drawn: Array, best: Array, seen: LocalBlocks, wanted: LocalBlocks) -> Array:
    """The items `drawn` at random, the first few replaced by `wanted` ones that the `best` miss.

    A drawn item that is among the `best`, or `seen`, becomes -1.
    """
    ordered, rows = np.sort(np.maximum(best, 0)).ravel(), np.arange(len(best))[:, None]
    retrieved = LocalBlocks(best.shape[1] * np.arange(len(best) + 1), ordered, ordered, 0)
    missed = wanted.where(retrieved.find(wanted.row_positions(), wanted.indices) < 0)
    places = runs(0, missed.row_counts)
    fits = places < _TAIL // 4
    drawn[missed.row_positions()[fits], places[fits]] = missed.indices[fits]
    return np.where((retrieved.find(rows, drawn) >= 0) | (seen.find(rows, drawn) >= 0), -1, drawn)


def _cells_of(cells: LocalBlocks, rows: Array) -> Array:
    return runs(cells.indptr[rows], cells.row_counts[rows])
