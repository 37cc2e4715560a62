"""The lists that a fit learns: candidates from item-to-item signals, ordered by a ranker."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.lists.candidates import Retriever
from consistent_core.lists.examples import cut, examples_of
from consistent_core.lists.histories import Histories
from consistent_core.lists.ranker import Examples, Ranker
from consistent_core.lists.signals.features import ANCHORS, POPULARITY, Signals
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks, serial_blas

MOST_RATINGS = 25_000_000  # beyond that, the item side is learned from a sample of the users
# If so small a share of the ratings is enough for the ranker, the signals do without it for good.
_SMALL_CUT, _ENOUGH_HELD_OUT = 0.01, 40_000
_CUT_RATINGS, _MOST_CUTS = 170_000, 4  # small data give few examples, and are cheap to cut again
_FEWEST_RATINGS = 1000  # with fewer, the ranker keeps its fixed weights
_SHORT_SHARE = 0.1  # of the training users, whose histories count as short
_POPULARITY_DISCOUNT = 1.5  # taken off the weight of popularity, for the shortest history
_NEWCOMER_LIKING = 1.0  # the weight of an item's liking beside its log popularity
_FLOOR = -30.0  # the score of an item without ratings


@dataclass(frozen=True, eq=False)
class LearnedLists:
    signals: Signals
    ranker: Ranker
    short_history: float  # few training users have fewer ratings

    def __post_init__(self) -> None:
        if self.ranker.linear.size != self.signals.width:
            raise ValueError("the ranker does not go with its signals")
        if not _is_finite(self):  # a NaN would empty the lists in silence
            raise ValueError("the lists hold a number that is not finite")

    @classmethod
    def learn(cls, whole: Histories) -> "LearnedLists":
        ratings, examples = whole.cells.nnz, list[Examples]()
        cuts = 0 if ratings < _FEWEST_RATINGS else min(max(_CUT_RATINGS // ratings, 1), _MOST_CUTS)
        is_large = _SMALL_CUT * ratings >= _ENOUGH_HELD_OUT
        with serial_blas():
            for seed in range(cuts):
                trial = cut(whole, int(_SMALL_CUT * ratings) if is_large else ratings, seed)
                signals = Signals.learn(trial.rest)
                examples.append(examples_of(trial, signals, seed))
            jobs: list[Callable[[], Any]] = [
                lambda: signals if is_large else Signals.learn(whole),
                lambda: Ranker.learn(examples, Signals.width_for(whole.times is not None)),
            ]
            signals, ranker = run_tasks(lambda job: job(), jobs)
        return cls(signals, ranker, float(np.quantile(whole.lengths, _SHORT_SHARE)))

    @cached_property
    def retriever(self) -> Retriever:
        return Retriever(self.signals)

    def scores(self, histories: Histories, candidates: Array) -> Array:
        """The ranker's log odds of each candidate against the anchors, which come first."""
        columns = np.maximum(candidates, 0)
        features = self.signals.features(histories, columns)
        scores = self.ranker(features)
        # The ranker has seen few histories this short, and would give them only popular items.
        shortfall = (1 - histories.lengths / max(self.short_history, 1)).clip(0).astype(np.float32)
        scores -= _POPULARITY_DISCOUNT * shortfall[:, None] * features[:, :, POPULARITY].clip(0)
        scores -= scores[:, :ANCHORS].mean(axis=1, keepdims=True)
        return np.where(
            self.signals.counts[columns] > 0, scores.clip(_FLOOR + 1), np.float32(_FLOOR)
        )

    @cached_property
    def newcomer_scores(self) -> Array:
        """For a user without ratings: popular items, the more so if their raters liked them."""
        popularity = np.maximum(self.retriever.popularity, np.float32(np.exp(_FLOOR)))
        return np.log(popularity) + np.float32(_NEWCOMER_LIKING) * self.signals.liking


class LazyLists:
    """A fit's lists, learned on first use and once. Folded-in models share them."""

    def __init__(self, training: TrainingStatistics, ready: LearnedLists | None = None) -> None:
        self.training, self.ready = training, ready
        self._locks: dict[int, threading.Lock] = {}  # by process: a fork may inherit one held

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyLists, (self.training, self.ready)

    @property
    def learned(self) -> LearnedLists:
        if self.ready is None:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                self.ready = self.ready or LearnedLists.learn(_sample(self.training.ratings))
        return self.ready


@per_fit
def lists_of(training: TrainingStatistics) -> LazyLists:
    return LazyLists(training)


def _is_finite(part: Any) -> bool:
    if is_dataclass(part):
        return all(_is_finite(getattr(part, field.name)) for field in fields(part))
    # The extremes show a NaN too, and need no second array of that size.
    return part is None or bool(np.isfinite([f(part, initial=0) for f in (np.min, np.max)]).all())


def _sample(ratings: Ratings) -> Histories:
    """Everybody who has ratings, or random users with about MOST_RATINGS between them."""
    counts = ratings.blocks.row_counts
    users = np.flatnonzero(counts)
    if ratings.nnz > MOST_RATINGS:
        users = np.random.default_rng(0).permutation(users)
        users = np.sort(users[: 1 + counts[users].cumsum().searchsorted(MOST_RATINGS)])
    return Histories.of(ratings, users)
