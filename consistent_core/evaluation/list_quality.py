"""How good and how varied a model's top-N lists are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from consistent_core.data.ids import Ids, id_array
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_count
from consistent_core.evaluation.averages import Average
from consistent_core.kernels.list_measures import count_hits, mean_distances
from consistent_core.models.base import Model
from consistent_core.models.facts import default_threshold, diversity_vectors, training_threshold
from consistent_core.runtime.arrays import Array


@dataclass(frozen=True)
class ListRules:
    """What is asked of every model: n of the candidate `items`, judged by `threshold`."""

    n: int
    threshold: float
    items: Array | None

    @classmethod
    def checked(
        cls, n: int | None, threshold: Any, items: Any, train: TrainingStatistics, test: Ratings
    ) -> "ListRules | None":
        """The rules for these ratings, or None if no lists are wanted."""
        if n is None:
            if threshold is not None or items is not None:
                raise InputError("threshold and items concern lists: ask for those with n=10")
            return None
        n = check_count("n", n)
        if threshold is None:
            threshold = None if test.are_events else training_threshold(train)
            threshold = default_threshold(test) if threshold is None else threshold
        elif not isinstance(threshold, Real) or not math.isfinite(threshold):
            raise InputError(f"threshold must be a finite number, not {threshold!r}")
        elif test.extremes[1] < float(threshold):
            raise InputError(
                f"no test rating reaches threshold={threshold}: the highest is {test.extremes[1]:g}"
            )
        return cls(n, float(threshold), None if items is None else id_array(items, "item"))


class ListEvaluator:
    """Measures the lists of any model that was fitted to `train`, against the `test` ratings."""

    def __init__(
        self, train: TrainingStatistics, items: Ids, test: Ratings, rules: ListRules
    ) -> None:
        self.rules, self.items = rules, items
        self.tested = test.user_ids[test.blocks.row_counts > 0]
        liked = test.subset(test.by_user.values >= rules.threshold)
        self.liked_counts = liked.blocks.row_counts  # with items that no list can hold
        self.liked = liked.on_items(items)
        self.candidates = len(self.items)
        if rules.items is not None:
            self.candidates = int(
                np.count_nonzero(np.unique(self.items.positions(rules.items)) >= 0)
            )
        if not self.candidates:
            raise InputError("there are no candidates: none of `items` is in the training ratings")
        self.vectors = diversity_vectors(train)

    def measure(
        self, model: Model[Any], familiarity: float, all_users: bool = False
    ) -> dict[str, Average]:
        """Precision, recall and NDCG, by test user, and the two diversities."""
        if model.is_callers_own:  # our lists would take the credit, or the blame
            familiarity = 0.0
        found = np.zeros((self.liked_counts.size, 2))
        is_listed, distance, lists = np.zeros(len(self.items), bool), 0.0, 0
        for top in self._lists(model, familiarity, all_users):
            starts = np.append(np.flatnonzero(top.rank == 1), len(top))
            listed = self.items.positions(top.item).astype(np.uint32)
            rows = self.liked.users.positions(top.user[starts[:-1]])
            hits, distances = np.empty((rows.size, 2)), np.empty(rows.size)
            cells = self.liked.by_user
            count_hits(starts, listed, rows, cells.indptr, cells.indices, hits)
            mean_distances(starts, listed, self.vectors, distances)
            found[rows[rows >= 0]] = hits[rows >= 0]
            is_listed[listed] = True
            distance += distances.sum()
            lists += int(np.count_nonzero(np.diff(starts) > 1))
        return {
            **self._accuracy(*found.T),
            "aggregate_diversity": Average(
                np.array([is_listed.sum()]), np.array([self.candidates])
            ),
            "individual_diversity": Average(np.array([distance]), np.array([lists])),
        }

    def _lists(self, model: Model[Any], familiarity: float, all_users: bool) -> Iterator[Table]:
        """For the tested users, and with `all_users` for the others whom the model serves."""
        groups = [self.tested]
        if all_users:
            others, rows = (
                model.ratings.blocks.row_counts > 0,
                model.ratings.users.find(self.tested),
            )
            others[rows[rows >= 0]] = False
            groups.append(model.ratings.user_ids[others])
        items = self.rules.items
        if len(model.scorer.catalogue.further):  # items outside the matrix are no candidates
            items = self.items.values if items is None else items[self.items.find(items) >= 0]
        for users in groups:
            if users.size:
                yield from model.recommend_batches(
                    users, self.rules.n, items, familiarity=familiarity
                )

    def _accuracy(self, hits: Array, gains: Array) -> dict[str, Average]:
        counts, judged = np.maximum(self.liked_counts, 1), (self.liked_counts > 0).astype(np.int64)
        longest = min(self.rules.n, int(counts.max()))
        ideal = np.cumsum(1 / np.log2(2 + np.arange(longest)))[np.minimum(counts, longest) - 1]
        return {
            "precision": Average(hits / float(self.rules.n), judged),
            "recall": Average(hits / counts, judged),
            "ndcg": Average(gains / ideal, judged),
        }
