"""How good and how varied a model's top-N lists are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from consistent_core.data.ids import id_array
from consistent_core.data.ratings import Ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_count
from consistent_core.evaluation.averages import Average
from consistent_core.kernels.list_measures import count_hits, mean_distances
from consistent_core.linalg.matrices import Sparse, power_of_two_scale
from consistent_core.linalg.svd import leading_right_vectors
from consistent_core.models.base import Model
from consistent_core.runtime.arrays import Array

_DIVERSITY_RANK = 7
_LONG_TAIL = 0.01  # if a smaller share of ratings is near the top, the range says little


@dataclass(frozen=True)
class ListRules:
    """What is asked of every model: n of the candidate `items`, judged by `threshold`."""

    n: int
    threshold: float
    items: Array | None

    @classmethod
    def checked(
        cls, n: int | None, threshold: Any, items: Any, train: Ratings, test: Ratings
    ) -> "ListRules | None":
        """The rules for these ratings, or None if no lists are wanted."""
        if n is None:
            if threshold is not None or items is not None:
                raise InputError("threshold and items concern lists: ask for those with n=10")
            return None
        n = check_count("n", n)
        if threshold is None:
            threshold = default_threshold(test if train.are_events or test.are_events else train)
        elif not isinstance(threshold, Real) or not math.isfinite(threshold):
            raise InputError(f"threshold must be a finite number, not {threshold!r}")
        elif test.extremes[1] < float(threshold):
            raise InputError(
                f"no test rating reaches threshold={threshold}: the highest is {test.extremes[1]:g}"
            )
        return cls(n, float(threshold), None if items is None else id_array(items, "item"))


def default_threshold(ratings: Ratings) -> float:
    """The rating nearest to three quarters of the way up the scale: 4 on 1 to 5 stars.

    If under 1% of the ratings reach that, as with play counts, it is their upper quartile.
    Every event is relevant, however seldom it was repeated.
    """
    values, (low, high) = ratings.by_user.values, ratings.extremes
    if ratings.are_events:
        return min(low, 1.0)
    mark = low + 0.75 * (high - low)
    upper = values >= mark
    above, below = values[upper].min(initial=high), values[~upper].max(initial=low)
    threshold = above if above - mark <= (mark - below) * (1 + 1e-9) else below
    if np.count_nonzero(values >= threshold) < _LONG_TAIL * values.size:
        return float(np.quantile(values, 0.75, method="higher"))
    return float(threshold)


class ListEvaluator:
    """Measures the lists of any model that was fitted to `train`, against the `test` ratings."""

    def __init__(self, train: Ratings, test: Ratings, rules: ListRules) -> None:
        self.rules, self.items = rules, train.items
        self.tested = test.user_ids[test.blocks.row_counts > 0]
        liked = test.subset(test.by_user.values >= rules.threshold)
        self.liked_counts = liked.blocks.row_counts  # with items that no list can hold
        self.liked = liked.on_items(train.items)
        self.candidates = len(self.items)
        if rules.items is not None:
            self.candidates = int(
                np.count_nonzero(np.unique(self.items.positions(rules.items)) >= 0)
            )
        if not self.candidates:
            raise InputError("there are no candidates: none of `items` is in the training ratings")
        raw = Sparse(train.blocks, np.float32, power_of_two_scale(max(map(abs, train.extremes))))
        vectors = leading_right_vectors(raw, _DIVERSITY_RANK, tol=1e-5, seed=0)[1]
        self.vectors = np.ascontiguousarray(vectors, np.float32)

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
        for users in groups:
            if users.size:
                yield from model.recommend_batches(
                    users, self.rules.n, self.rules.items, familiarity=familiarity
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
