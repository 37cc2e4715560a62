"""Predicting from the most similar items that the user rated."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from consistent_core.canonical.solver import remove_offsets
from consistent_core.data.assembly import transpose
from consistent_core.data.blocks import Block, LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import check_count, check_number
from consistent_core.kernels.linked_items import sum_for_pairs, sum_for_users
from consistent_core.models.base import Model
from consistent_core.models.deviations import damped_average, noise_level
from consistent_core.models.fallback import Fallback
from consistent_core.models.neighbours.correlations import (
    Correlations,
    equal_runs,
    run_parts,
)
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes

_USER_SHRINKAGE = 3
_ITEM_SHRINKAGE = 5
_SWEEPS = 3  # more move RMSE by under 0.001


@dataclass(frozen=True, eq=False)
class LinkedItems:
    """The offsets, and for each item (as a row of `links`) its neighbours' weights."""

    row: Annotated[Array, Axes("users")]
    col: Annotated[Array, Axes("items")]
    links: Ratings

    def __post_init__(self) -> None:
        if self.links.shape[0] != self.links.shape[1]:
            raise ValueError(f"links has shape {self.links.shape}, which is not square")


class ItemKNNScorer(Scorer["ItemKNN", LinkedItems]):
    state_type = LinkedItems

    def fold_in_state(self, ratings: Ratings) -> LinkedItems:
        row = _shrunk_offsets(ratings.by_user, self.state.col, self.training.mean, _USER_SHRINKAGE)
        return replace(self.state, row=row)

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        state, (order, users, runs) = self.state, equal_runs(rows)
        given, items, sums = self._kernel_arguments, columns[order], np.empty((2, rows.size))
        run_parts(
            lambda part: sum_for_pairs(*given, users[part], runs[part.start :], items, sums),
            self.ratings.blocks.row_counts[users] + self._links_per_item * np.diff(runs),
        )
        scores = np.empty(rows.size)
        scores[order] = damped_average(sums, self.settings.damping)
        return state.row[rows] + (state.col[columns] + scores)

    def score_users(self, rows: Array) -> Array:
        state, (users, links, k) = self.state, self._kernel_arguments
        given = users, links, state.links.by_item.arrays, k
        sums = np.zeros((2, rows.size, state.col.size))
        run_parts(
            lambda part: sum_for_users(*given, rows[part], sums[0, part], sums[1, part]),
            state.col.size + 4 * self._links_per_item * self.ratings.blocks.row_counts[rows],
        )
        scores = damped_average(sums, self.settings.damping)
        scores += state.col
        return np.add(scores, state.row[rows, None], out=scores)

    @property
    def fallback(self) -> Fallback:
        return Fallback.of_offsets(self.training.mean, self.state.row, self.state.col)

    @property
    def _links_per_item(self) -> int:
        return 1 + self.state.links.nnz // self.state.col.size

    @cached_property
    def _kernel_arguments(self) -> tuple[Block, Block, int]:
        state = self.state
        residuals = _residuals(self.ratings.by_user, state.row, state.col)
        k = min(int(self.settings.k), state.col.size)
        return residuals.arrays, state.links.by_user.arrays, k


@dataclass(eq=False)
class ItemKNN(Model[LinkedItems]):
    """Offsets, plus the user's residuals on the k most similar items that they rated.

    With z the ratings less shrunk user and item offsets, and 0 where there are none, w[i, j] is
    the Pearson correlation of two whole columns of z, times n / (n + shrinkage) for their n common
    raters. Each item keeps its `stored` largest w > 0. Over the k best of those that u rated,

        prediction = row[u] + col[i] + sum of w[i, j] * z[u, j] / (sum of w + damping)

    A user with more than `reach` ratings counts in w[i, j] only if j is among the `reach` most
    rated of their items. So a fit takes at most `reach` steps for each rating, and a prediction
    `stored` steps.

    Sarwar, Karypis, Konstan and Riedl, "Item-based collaborative filtering recommendation
    algorithms", WWW 2001; the residuals and shrinkage follow Koren, KDD 2008.

    Parameters
    ----------
    k : int, default=25
        Neighbours for each prediction.
    shrinkage : float, default=25.0
        A correlation from n common raters is multiplied by n / (n + shrinkage).
    damping : float, default=0.1
        Pulls a prediction from weak neighbours toward the offsets.
    stored : int, default=200
        Neighbours kept for each item (at least `k`), at 12 bytes each.
    reach : int, default=2000
        The most items of one user that count as an item's possible neighbours.
    """

    k: int = 25
    shrinkage: float = 25.0
    damping: float = 0.1
    stored: int = 200
    reach: int = 2000

    scorer_type = ItemKNNScorer

    def check_settings(self) -> None:
        check_count("k", self.k)
        check_number("shrinkage", self.shrinkage)
        check_number("damping", self.damping)
        check_count("stored", self.stored)
        check_count("reach", self.reach)

    def learn(self, training: TrainingStatistics) -> LinkedItems:
        ratings = training.ratings
        by_user, by_item, mean = ratings.by_user, transpose(ratings.by_user), training.mean
        row = np.full(ratings.shape[0], mean)
        for _ in range(_SWEEPS):
            col = _shrunk_offsets(by_item, row, 0.0, _ITEM_SHRINKAGE)
            row = _shrunk_offsets(by_user, col, mean, _USER_SHRINKAGE)
        items = Correlations(
            _residuals(by_item, col, row),
            shrinkage=self.shrinkage,
            noise=noise_level(training),
            columns=_most_rated(_residuals(by_user, row, col), training.counts, self.reach),
        )
        links = items.nearest(max(self.stored, self.k))
        return LinkedItems(row, col, Ratings(ratings.items, ratings.items, links))


def _shrunk_offsets(rows: LocalBlocks, other: Array, centre: float, shrinkage: float) -> Array:
    """The mean of each row less the `other` axis's offsets, shrunk toward `centre`."""
    counts = rows.row_counts
    return centre + (remove_offsets(rows, other)[0] - centre) * (counts / (counts + shrinkage))


def _residuals(rows: LocalBlocks, own: Array, other: Array) -> LocalBlocks:
    values = rows.values - own.repeat(rows.row_counts)
    values -= other.take(rows.indices)
    return rows.with_values(values)


def _most_rated(users: LocalBlocks, counts: Array, most: int) -> LocalBlocks:
    """Each user's `most` cells whose items have the largest counts."""
    if users.row_counts.max() <= most:
        return users
    keep = np.ones(users.nnz, bool)
    for user in np.flatnonzero(users.row_counts > most):
        cells = slice(*users.indptr[user : user + 2])
        keep[cells][np.argsort(-counts[users.indices[cells]], kind="stable")[most:]] = False
    return users.where(keep)
