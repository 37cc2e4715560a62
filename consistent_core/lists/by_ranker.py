"""The learned lists of known users: candidates, the ranker's score, and the prediction's part."""

import math

import numpy as np

from consistent_core.data.blocks import pointers
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.kernels.lanes import LANES
from consistent_core.lists.by_prediction import Barred
from consistent_core.lists.candidates import Allowed
from consistent_core.lists.histories import Histories
from consistent_core.lists.learned import LearnedLists
from consistent_core.lists.runs import runs
from consistent_core.lists.signals.features import ANCHORS
from consistent_core.lists.source import ListSource, ListTerms, part_unit
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks, serial_blas

_CELLS_PER_TASK = 1 << 13  # candidates: their features stay in the cache
_LIKING = 2.0, 0.5  # the weight and the slope of the log chance of liking an item
_LEAN = 2.0  # the weight of the prediction itself at a familiarity of one half
_OBSCURE = -6.0  # about the ranker's score of an item with one rating
_LAST = -20.0  # below the items with ratings, and above those of which nothing is known
_PART_STEP = 2.0**-10  # so that rounding errors in a prediction break no tie


def histories_of(source: ListSource, rows: Array) -> Histories:
    """Without the items that the item side does not know."""
    histories, counts = Histories.of(source.list_ratings, rows), source.training.counts
    if source.training.all_items_are_rated:
        return histories
    return histories.where(counts[histories.cells.indices] > 0)


def scored_candidates(
    learned: LearnedLists,
    histories: Histories,
    count: int,
    limits: tuple[Allowed, Barred] | None = None,
    given: Array | None = None,
) -> tuple[Array, Array]:
    """Each user's anchors and candidates (-1 pads), and the ranker's scores of them.

    The anchors come first. They are the best of all unrated items, so no score depends on who
    else competes. Without `limits` and `given` columns they are candidates too; otherwise they
    take up LANES columns, and score minus infinity.
    """
    retriever, users = learned.retriever, histories.lengths.size
    apart = limits is not None or given is not None
    start = LANES if apart else 0
    width = start + count + (0 if given is None else given.shape[1])
    candidates, scores = np.empty((users, width), np.int64), np.empty((users, width), np.float32)
    step = 1 + _CELLS_PER_TASK // width
    allowed, barred = limits or (
        retriever.everything,
        (histories.cells.indptr, histories.cells.indices),
    )
    histories.prepare()

    def score(first: int) -> None:
        rows = slice(first, first + step)
        own, found = histories.sliced(rows), candidates[rows]
        seen = own.cells.indptr, own.cells.indices
        if apart:
            found[:, :LANES] = retriever.best(own, retriever.everything, seen, LANES)
        if count:
            own_barred = barred[0][first:], barred[1]
            found[:, start : start + count] = retriever.best(own, allowed, own_barred, count)
        if given is not None:
            found[:, start + count :] = given[rows]
        scores[rows] = learned.scores(own, found)

    with serial_blas():
        run_tasks(score, range(0, users, step))
    scores[candidates < 0] = -np.inf
    scores[:, :start] = -np.inf
    return candidates, scores


def ranker_scores(source: ListSource, rows: Array, columns: Array) -> Array:
    """The ranker's score of any pairs of known users and items."""
    order = np.argsort(rows, kind="stable")
    users, lengths = np.unique(rows, return_counts=True)
    width = LANES * min(math.ceil(rows.size / max(users.size, 1) / LANES), 64)
    lines = -(-lengths // max(width, 1))  # a user with many pairs fills several lines
    places = runs(width * pointers(lines)[:-1], lengths)
    given, users = np.full((lines.sum(), width), -1), users.repeat(lines)
    given.flat[places] = columns[order]
    found, scores, learned = np.empty(given.shape), np.empty(rows.size), source.lists.learned
    for first in range(0, users.size, _CELLS_PER_TASK):
        part = slice(first, first + _CELLS_PER_TASK)
        histories = histories_of(source, users[part])
        found[part] = scored_candidates(learned, histories, 0, given=given[part])[1][:, LANES:]
    scores[order] = found.ravel()[places]
    return scores


def new_item_score(familiarity: float) -> float:
    """It stands in for the ranker's. New items come last, unless the lists lean to predictions."""
    return _OBSCURE if familiarity < 1 else _LAST


def without_repeats(candidates: Array, scores: Array) -> None:
    """Give all but one copy of each of a user's candidates the score minus infinity."""
    competing = np.where(scores > -np.inf, candidates, -1)
    order = np.argsort(competing, axis=1, kind="stable")
    ordered = np.take_along_axis(competing, order, axis=1)
    rows, places = (ordered[:, 1:] == ordered[:, :-1]).nonzero()
    scores[rows, order[rows, places + 1]] = -np.inf


def prediction_parts(source: ListSource, terms: ListTerms, rows: Array, candidates: Array) -> Array:
    """The candidates' item parts less the anchors' mean, in units of the ratings' spread."""
    is_scored = source.catalogue.is_scored
    known = (candidates >= 0) & is_scored[candidates]
    users, items = rows.repeat(known.sum(axis=1)), candidates[known]
    parts = np.zeros(candidates.shape)
    if items.size:
        scores = terms.score_pairs(users, items)
        if terms.level is not None:
            scores -= terms.level(rows).repeat(known.sum(axis=1))
        if terms.gain is not None:
            scores *= terms.gain[items]
        parts[known] = scores + np.broadcast_to(terms.offset, is_scored.shape)[items]
    anchors = np.maximum(known[:, :ANCHORS].sum(axis=1, keepdims=True), 1)
    parts -= parts[:, :ANCHORS].sum(axis=1, keepdims=True) / anchors
    return in_steps(source.training, terms, parts)


def in_steps(training: TrainingStatistics, terms: ListTerms, parts: Array) -> Array:
    steps = np.rint(parts / (_PART_STEP * _rating_unit(training, terms)))
    return (_PART_STEP * steps.clip(-1e30, 1e30)).astype(np.float32)


def with_predictions(scores: Array, parts: Array, familiarity: float) -> Array:
    """The list scores. The log chance of liking an item levels off, so that a wild prediction
    cannot outweigh who rated what; a familiarity below 1 adds the prediction as it is."""
    weight, slope = _LIKING
    x = slope * parts
    liking = weight * (np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x))) + math.log(2))
    if familiarity >= 1:
        return scores + liking / familiarity
    return scores + liking + _LEAN * (1 / max(familiarity, 1e-9) - 1) * parts.astype(np.float64)


def best_of(candidates: Array, scores: Array, n: int) -> tuple[Array, Array]:
    """The n best of each row (-1 pads), and their scores. A tie goes to the earlier candidate."""
    places = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    rows = np.arange(len(places))[:, None]
    best = scores[rows, places]
    return np.where(best > -np.inf, candidates[rows, places], -1), best


@per_fit
def _rating_unit(training: TrainingStatistics, terms: ListTerms) -> float:
    """The spread about a user's mean is too small where users have few ratings."""
    ratings = int(training.counts.sum())
    return part_unit(training, terms) * math.sqrt(ratings / max(ratings - training.users, 1))
