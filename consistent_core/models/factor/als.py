"""Alternating least squares on the observed cells."""

from dataclasses import dataclass, replace

import numpy as np

from consistent_core.data.assembly import transpose
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import check_count, check_number
from consistent_core.linalg.factors import Factors
from consistent_core.models.base import Model
from consistent_core.models.factor.half_sweep import Side, packed_table, require_room, standardised
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report

_START = 0.1  # the range of the random item factors that the first sweep starts from


class ALSScorer(Scorer["ALS", Factors]):
    def fold_in_state(self, ratings: Ratings) -> Factors:
        state, mean = self.state, self.training.mean
        users = _users(ratings, mean, state.scale, state.item.shape[1])
        _refit(self.settings, users, _item_table(self.training, state))
        user, row = users.solution()
        return replace(state, row=mean + state.scale * row, user=user)


@dataclass(eq=False)
class ALS(Model[Factors]):
    """Predicts mean + a[u] + b[i] + p[u] . q[i], by exact ridge regressions on each side in turn.

    With the ratings standardised, and n the number of ratings of a user or item, it minimises

        squared error + regularization * sum of sqrt(n) * |p or q|^2
                      + offset_regularization * sum of (a or b)^2

    A sweep costs ratings * rank^2 + (users + items) * rank^3. A new user is one more regression.
    Zhou, Wilkinson, Schreiber and Pan (2008), with a penalty that grows more slowly than theirs.
    """

    rank: int = 30
    sweeps: int = 10
    regularization: float = 1.2
    offset_regularization: float = 3.0
    seed: int = 0

    scorer_type = ALSScorer

    def check_settings(self) -> None:
        check_count("rank", self.rank)
        check_count("sweeps", self.sweeps)
        check_number("regularization", self.regularization, positive=True)
        check_number("offset_regularization", self.offset_regularization)
        check_count("seed", self.seed, least=0)

    def learn(self, training: TrainingStatistics) -> Factors:
        ratings = training.ratings
        require_room(ratings.shape, self.rank, copies=3)
        rank = min(int(self.rank), *ratings.shape)
        mean, unit = training.mean, training.deviation
        users = _users(ratings, mean, unit, rank)
        items = Side(transpose(users.cells), rank)
        start = np.random.default_rng(self.seed).random((ratings.shape[1], rank), np.float32)
        items.table[:, :rank] = _START * (start - 0.5)
        items.table[:, rank] = training.item_effects / (unit or 1.0)
        for sweep in range(self.sweeps):
            _refit(self, users, items.table)
            _refit(self, items, users.table)
            report("sweeps", sweep + 1, self.sweeps)
        (user, row), (item, col) = users.solution(), items.solution()
        return Factors(mean + unit * row, unit * col, user, item, unit)


@per_fit
def _item_table(training: TrainingStatistics, state: Factors) -> Array:
    return packed_table(state.item, state.col / (state.scale or 1.0))


def _users(ratings: Ratings, mean: float, unit: float, rank: int) -> Side:
    return Side(standardised(ratings.by_user, np.full(ratings.shape[0], mean), unit), rank)


def _refit(settings: ALS, side: Side, table: Array) -> None:
    penalties = settings.regularization * np.sqrt(side.cells.row_counts)
    side.ridge(table, penalties, settings.offset_regularization)
