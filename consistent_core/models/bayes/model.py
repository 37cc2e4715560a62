"""Bayesian matrix factorisation that is shift consistent for users by itself."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy.special import ndtri

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.catalogue import Catalogue
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import InputError, check_count, check_number
from consistent_core.linalg.factors import Factors
from consistent_core.lists.source import ListTerms
from consistent_core.models.base import Model
from consistent_core.models.bayes.features import as_features, features_of
from consistent_core.models.bayes.new_users import NewUsers
from consistent_core.models.bayes.pooling import (
    Pool,
    UnknownUserLevel,
    less_tastes,
    user_levels,
    within_variance,
)
from consistent_core.models.bayes.posterior import Posterior, sample
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import serial_blas

# The share of a user's own noise in their level's error. With all of it, those who always give
# the top mark would hardly be shrunk.
_OWN_NOISE = 0.25
_UNSEEN_TASTE = 1.5  # times the prior variance of tastes: their part in a measured level's error


class _Items(NamedTuple):
    """The item side over the whole catalogue.

    If there are new items, a row of `item` is (factors, 0, 0), or for those (0, features, 1).
    """

    catalogue: Catalogue
    item: Array
    col: Array
    newcomer: Array
    table: Array | None = None  # see `NewItems.table`


class BayesScorer(Scorer["BayesianFactors", Posterior]):
    state_type = Posterior

    def fold_in_state(self, ratings: Ratings) -> Posterior:
        new_users = _new_users(self.training, self.state, self.settings.user_features)
        cells = ratings.by_user
        known = new_users.regressors(cells, ratings.user_ids)
        state = new_users.serve(cells, known)
        return _pooled(state, *_measured_levels(state, cells), known) if state.pool else state

    def state_without_others(self) -> Posterior:
        return replace(self.state, unknown_user=self._unknown_user)

    @property
    def catalogue(self) -> Catalogue:
        return self._items.catalogue

    @cached_property
    def factors(self) -> Factors:
        state, items = self.state, self._items
        if items.table is None or state.new_items is None:
            return state
        own, levels = state.new_items.users(items.table, self.ratings.by_user, state.scale)
        lift = (levels + state.pooling_shift - state.row) / (state.scale or 1.0)
        user = np.hstack([state.user, own, lift[:, None]], dtype=state.user.dtype)
        return Factors(state.row, items.col, user, items.item, state.scale)

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        """Only new items need the users' regressions on the features."""
        catalogue = self.catalogue
        if not (catalogue.has_new and (new := catalogue.is_new[columns]).any()):
            return self.state.score_pairs(rows, columns)
        scores = self.state.score_pairs(rows, np.where(new, 0, columns))
        scores[new] = self.factors.score_pairs(rows[new], columns[new])
        return scores

    def score_users(self, rows: Array) -> Array:
        return self.factors.score_users(rows)[:, : self.catalogue.width]

    @property
    def fallback(self) -> Fallback:
        state = self.state

        def unknown_item(rows: Array) -> Array:
            taste = np.einsum("ij,j->i", state.user[rows], state.unrated_item)
            return state.row[rows] + (state.unrated_col + state.scale * taste)

        def unknown_user(columns: Array) -> Array:
            unknown = self._unknown_user
            levels = self.catalogue.padded(unknown.level_by_item, unknown.level)
            return (levels + self._items.newcomer)[columns]

        return Fallback(unknown_user, unknown_item, lambda: self._unknown_user.level)

    def list_terms(self) -> ListTerms:
        return replace(super().list_terms(), newcomer=lambda: self._items.newcomer)

    def variances(self, rows: Array, columns: Array) -> Array:
        """Of each pair's rating around its prediction."""
        state, doubt = self.state, self.state.uncertainty
        users, user_of = np.unique(rows, return_inverse=True)
        items, item_of = np.unique(self.catalogue.in_matrix(columns), return_inverse=True)
        counts = np.where(users >= 0, self.ratings.blocks.row_counts[users], 0)
        user_noise = np.where(users >= 0, state.user_noise[users], doubt.noise)
        item_noise = np.where(items >= 0, state.item_noise[items], 1)
        of_level = (counts > 0) * (user_noise + doubt.blur) / np.maximum(counts, 1)
        if state.pool is not None:
            of_level /= 1 + of_level / state.pool.variance
        of_user = of_level + doubt.about_tastes(counts, user_noise)
        of_item = doubt.about_items((items >= 0) * self.training.counts[items], item_noise)
        total = user_noise[user_of] * item_noise[item_of] + of_user[user_of] + of_item[item_of]
        if state.new_items is not None:
            new = (columns >= 0) & self.catalogue.is_new[columns]
            unexplained = max(state.new_items.noise - doubt.noise, 0)
            total[new] = (user_noise + of_user)[user_of[new]] + unexplained
        total *= state.scale**2
        if (rows < 0).any():
            total[rows < 0] += self._unknown_user.variance
        return total

    @property
    def _unknown_user(self) -> UnknownUserLevel:
        pooled = self.settings.pool_levels
        return self.state.unknown_user or _unknown_user_level(self.training, self.state, pooled)

    @property
    def _items(self) -> _Items:
        return _items(self.training, self.state, self.ratings.items, self.settings.item_features)


@dataclass(eq=False)
class BayesianFactors(Model[Posterior]):
    """The posterior mean of a[u] + b[i] + p[u] . q[i], by Gibbs sampling.

    A rating has normal noise of precision alpha * w[u] * v[i]. The rows p and (q, b) are normal
    around regressions on who rated what, and on any features given. All priors are learned, but
    that of `a` is flat, so a user's shift moves their own predictions and nothing else.

    A sweep costs ratings * rank^2 + (users + items) * rank^3. Salakhutdinov and Mnih (2008), with
    the regression of Simm et al. (2017).

    Parameters
    ----------
    rank : int, default=None
        Factors sampled. None means 14, or 30 for 300,000 ratings or more that are not sparse.
    sweeps : int, default=None
        Gibbs sweeps. None means 300; 200 from 300,000 ratings; 100 from 3 million; 50 from
        10 million, if they are not sparse and items average 300 or more.
    pool_levels : bool, default=False
        Shrink each user's level toward the crowd's, which is more accurate if users have few
        ratings. Lists stay invariant to a user's shift, and predicted values no longer do.
    user_features, item_features : default=None
        Numbers, as {id: row}, (ids, matrix), a frame with a column or an index of ids, or a
        matrix indexed by integer id. An item with features and no ratings is predicted from
        them, and can be listed.
    seed : int, default=0
        For the sampler.
    """

    rank: int | None = None
    sweeps: int | None = None
    pool_levels: bool = False
    user_features: Any = None
    item_features: Any = None
    seed: int = 0

    scorer_type = BayesScorer

    def check_settings(self) -> None:
        for name, count in (("rank", self.rank), ("sweeps", self.sweeps)):
            if count is not None:
                check_count(name, count)
        if not isinstance(self.pool_levels, bool | np.bool_):
            raise InputError(f"pool_levels must be True or False, not {self.pool_levels!r}")
        check_count("seed", self.seed, least=0)
        self.user_features = as_features(self.user_features, "user_features")
        self.item_features = as_features(self.item_features, "item_features")

    @property
    def claims(self) -> frozenset[str]:
        return frozenset() if self.settings.pool_levels else frozenset({"user_shift"})

    def only_for(self, users: Ids) -> Self:
        settings = super().only_for(users)
        settings.user_features = features_of(
            as_features(self.user_features, "user_features"), users
        )
        return settings

    def predict_interval(self, users: Any, items: Any, level: float = 0.9) -> tuple[Array, Array]:
        """Unclipped bounds (low, high) that each pair's rating lies within.

        Parameters
        ----------
        users, items : sequences of ids
            As in `predict`.
        level : float, default=0.9
            The chance that it does.
        """
        if not check_number("level", level, positive=True) < 1:
            raise InputError(f"level must be between 0 and 1, such as 0.9, not {level!r}")
        scorer = cast(BayesScorer, self.scorer)
        rows, columns = scorer.locate(users, items)
        centres = scorer.predict(rows, columns)
        reach = ndtri(0.5 + level / 2) * np.sqrt(scorer.variances(rows, columns))
        return centres - reach, centres + reach

    def learn(self, training: TrainingStatistics) -> Posterior:
        ratings = training.ratings
        cells, features = ratings.by_user, (self.user_features, self.item_features)
        rated = cells.row_counts > 0
        unit = training.spread * math.sqrt(cells.nnz / max(cells.nnz - rated.sum(), 1))
        with serial_blas():
            users, state = sample(ratings, unit, self.rank, self.sweeps, features, self.seed)
            if users.size < rated.size:
                state = self._with_the_rest(ratings, users, state)
            if not self.pool_levels or not unit:
                return state
            known = NewUsers(state, self.user_features).regressors(cells, ratings.user_ids)
            scaled = cells.with_values(cells.values / unit)
            state = replace(state, level_noise=within_variance(scaled, state.col / unit))
            measured = *_measured_levels(state, cells), known
            state = replace(state, pool=Pool.fit(*(part[rated] for part in measured)))
            return _pooled(state, *measured)

    def _with_the_rest(self, ratings: Ratings, users: Array, state: Posterior) -> Posterior:
        """`state`, which has only these `users`, with all the others folded in."""
        rest = np.delete(np.arange(ratings.shape[0]), users)
        new, cells = NewUsers(state, self.user_features), ratings.by_user.take(rest)
        served = new.serve(cells, new.regressors(cells, ratings.user_ids[rest]))
        joined: dict[str, Any] = {}
        for name in ("row", "user", "pooling_shift", "user_noise"):
            own = getattr(state, name)
            joined[name] = full = np.empty((ratings.shape[0], *own.shape[1:]), own.dtype)
            full[users], full[rest] = own, getattr(served, name)
        return replace(state, **joined)


@per_fit
def _items(
    training: TrainingStatistics, state: Posterior, columns: Ids, features: Ratings | None
) -> _Items:
    own = state.item, state.col, state.newcomer
    if features is None or state.new_items is None:
        return _Items(Catalogue(columns, training.counts), *own)
    catalogue = Catalogue(columns, training.counts, features.user_ids)
    if not catalogue.has_new:
        return _Items(catalogue, *own)
    table, is_new = state.new_items.table(features, catalogue.ids), catalogue.is_new
    rank, size = state.item.shape[1], state.new_items.slopes.size
    item = np.zeros((len(catalogue), rank + size + 1), state.item.dtype)
    item[: catalogue.width, :rank] = state.item
    item[is_new, :rank], item[is_new, rank:-1], item[is_new, -1] = 0, table[is_new, :size], 1
    offsets = state.scale * table[:, size].astype(np.float64)
    centred = offsets - np.average(offsets, weights=catalogue.counts)
    col = np.where(is_new, offsets, catalogue.padded(state.col, 0))
    newcomer = np.where(is_new, centred, catalogue.padded(state.newcomer, 0))
    return _Items(catalogue, item, col, newcomer, table)


@per_fit
def _new_users(
    training: TrainingStatistics, state: Posterior, features: Ratings | None
) -> NewUsers:
    return NewUsers(state, features)


@per_fit
def _unknown_user_level(
    training: TrainingStatistics, state: Posterior, pooled: bool
) -> UnknownUserLevel:
    return UnknownUserLevel.of(training.ratings.by_user, state.newcomer, pooled)


def _measured_levels(state: Posterior, cells: LocalBlocks) -> tuple[Array, Array]:
    """The users' standardised levels, and the variance of each one's error."""
    counts = np.maximum(cells.row_counts, 1)
    if state.level_noise is None:  # a saved model whose pool was fitted to these measures
        errors = state.user_noise + _UNSEEN_TASTE * state.uncertainty.user_axes.sum()
        return user_levels(cells, state.col) / state.scale, errors / counts
    rest = less_tastes(cells, state.user, state.item, state.scale)
    relative = 1 + _OWN_NOISE * (state.user_noise / state.uncertainty.noise - 1)
    return user_levels(rest, state.col) / state.scale, relative * state.level_noise / counts


def _pooled(state: Posterior, levels: Array, errors: Array, known: Array) -> Posterior:
    assert state.pool is not None
    pooling_shift = state.scale * state.pool.shifts(levels, errors, known)
    if state.level_noise is not None:  # `row` leans toward the items whose ratings agree
        pooling_shift += state.scale * levels - state.row
    return replace(state, row=state.row + pooling_shift, pooling_shift=pooling_shift)
