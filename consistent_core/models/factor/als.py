"""Alternating least squares on the observed cells."""

from dataclasses import dataclass, replace

import numpy as np

from consistent_core.data.assembly import transpose
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import check_count, check_number
from consistent_core.linalg.factors import Factors
from consistent_core.models.base import Model
from consistent_core.models.factor.half_sweep import (
    MOST_EXACT,
    Side,
    packed_table,
    require_room,
    standardised,
)
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report

_START = 0.1  # the range of the random item factors that the first sweep starts from
_STEPS = 3  # of conjugate gradients, for each row in each sweep
_HEAVIEST = 2.0**36  # as good as an infinite penalty, and its square stays within float32


class ALSScorer(Scorer["ALS", Factors]):
    def fold_in_state(self, ratings: Ratings) -> Factors:
        state, mean = self.state, self.training.mean
        users = _users(ratings, mean, state.scale, state.item.shape[1])
        _refit(self.settings, users, _item_table(self.training, state), exactly=True)
        user, row = users.solution()
        return replace(state, row=mean + state.scale * row, user=user)


@dataclass(eq=False)
class ALS(Model[Factors]):
    """Predicts mean + a[u] + b[i] + p[u] . q[i], by ridge regressions on each side in turn.

    With the ratings standardised, and n the number of ratings of a user or item, it minimises::

        squared error + regularization * sum of sqrt(n) * |p or q|^2
                      + offset_regularization * sum of (a or b)^2

    Up to rank 30 the regressions are exact, and a sweep costs ratings * rank^2 + (users + items) *
    rank^3. Above it each takes a few steps of conjugate gradients from its last result, and a sweep
    costs ratings * rank. A new user is one more regression, which is always exact.
    Zhou, Wilkinson, Schreiber and Pan (2008), with a penalty that grows more slowly than theirs.

    Parameters
    ----------
    rank : int, default=30
        Factors for each user and item. It is lowered to the smaller side of the matrix.
    sweeps : int, default=10
        How many times the users, and then the items, are refitted.
    regularization : float, default=1.2
        The penalty on the factors. It must be positive, and does not depend on the rating scale.
    offset_regularization : float, default=3.0
        The penalty on the offsets `a` and `b`.
    seed : int, default=0
        For the random item factors that the first sweep starts from.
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
            _refit(self, users, items.table, exactly=rank <= MOST_EXACT)
            _refit(self, items, users.table, exactly=rank <= MOST_EXACT)
            report("sweeps", sweep + 1, self.sweeps)
        (user, row), (item, col) = users.solution(), items.solution()
        return Factors(mean + unit * row, unit * col, user, item, unit)


@per_fit
def _item_table(training: TrainingStatistics, state: Factors) -> Array:
    return packed_table(state.item, state.col / (state.scale or 1.0))


def _users(ratings: Ratings, mean: float, unit: float, rank: int) -> Side:
    return Side(standardised(ratings.by_user, np.full(ratings.shape[0], mean), unit), rank)


def _refit(settings: ALS, side: Side, table: Array, exactly: bool) -> None:
    penalties = min(settings.regularization, _HEAVIEST) * np.sqrt(side.cells.row_counts)
    offset_penalty = min(settings.offset_regularization, _HEAVIEST)
    if exactly:
        side.ridge(table, penalties, offset_penalty)
    else:
        side.descend(table, penalties, offset_penalty, _STEPS)
