"""A model that serves some users without learning from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from consistent_core.data.blocks import Blocks
from consistent_core.data.catalogue import Catalogue
from consistent_core.data.ids import Ids, id_array
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError
from consistent_core.linalg.factors import Factors
from consistent_core.lists.source import ListTerms
from consistent_core.models.base import Model, model_of, unfitted_copy
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.models.wrappers.foreign import as_model
from consistent_core.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Served:
    """Two fits with the same ids. A user is served by `folded` if it has their ratings."""

    fitted: Scorer[Any, Any]
    folded: Scorer[Any, Any]

    @cached_property
    def is_folded(self) -> Array:
        return self.folded.ratings.blocks.row_counts > 0

    def route(
        self, first: Callable[..., Array], second: Callable[..., Array]
    ) -> Callable[..., Array]:
        """A function of (rows, *columns) that asks `second` for folded users, else `first`."""

        def answer(rows: Array, *columns: Array) -> Array:
            folded = self.is_folded[rows] & (rows >= 0)
            if folded.all() or not folded.any():
                return (second if folded.any() else first)(rows, *columns)
            own = first(rows[~folded], *(column[~folded] for column in columns))
            joined = np.empty((rows.size, *own.shape[1:]), own.dtype)
            joined[~folded] = own
            joined[folded] = second(rows[folded], *(column[folded] for column in columns))
            return joined

        return answer


class RoutingScorer(Scorer["WithoutUsers", Served]):
    state_type = Served

    def fold_in_state(self, ratings: Ratings) -> Served:
        folded = self.state.fitted.serving(ratings)
        return Served(folded, folded)

    @property
    def is_folded_in(self) -> bool:
        return self.state.fitted.is_folded_in

    @property
    def needs_ratings(self) -> bool:
        return self.state.fitted.needs_ratings

    def state_without_others(self) -> Served:
        folded = self.state.folded.without_others()
        return Served(folded, folded)

    @property
    def catalogue(self) -> Catalogue:
        return self.state.fitted.catalogue

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        state = self.state
        return state.route(state.fitted.predict, state.folded.predict)(rows, columns)

    def score_users(self, rows: Array) -> Array:
        """Unknown users and items get their fallback here, since a wrapper takes them as known."""
        state, items = self.state, np.arange(self.ratings.shape[1])
        (rows, columns), scores = self.known(rows, items), np.empty((rows.size, items.size))
        if (known := rows >= 0).any():
            score_users = state.route(state.fitted.score_users, state.folded.score_users)
            scores[known] = score_users(rows[known])
        if (columns < 0).any():
            scores[:, columns < 0] = self.fallback(rows, np.full(rows.size, -1))[:, None]
        if not known.all():
            scores[~known] = self.fallback(np.full(items.size, -1), columns)
        return scores

    @property
    def fallback(self) -> Fallback:
        own, folded = self.state.fitted.fallback, self.state.folded.fallback
        return replace(own, unknown_item=self.state.route(own.unknown_item, folded.unknown_item))

    @property
    def uses_learned_lists(self) -> bool:
        inner = self.state.fitted
        return inner.uses_learned_lists and inner.list_ratings is inner.ratings

    def known(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """A left-out user who rated only unknown items is unknown too."""
        state = self.state
        rated = state.is_folded[rows] | (state.fitted.ratings.blocks.row_counts[rows] > 0)
        return super().known(np.where(rated, rows, -1), columns)

    def parts(self, rows: Array, columns: Array, predictions: Array) -> dict[str, Array]:
        state = self.state
        own, folded = (
            fit.parts(*fit.known(rows, columns), predictions)
            for fit in (state.fitted, state.folded)
        )
        return {name: np.where(state.is_folded[rows], folded[name], own[name]) for name in own}

    def linked(self, rows: Array, columns: Array) -> Array:
        state = self.state
        return state.route(state.fitted.linked, state.folded.linked)(rows, columns)

    def list_terms(self) -> ListTerms:
        state = self.state
        own, folded = state.fitted.list_terms(), state.folded.list_terms()
        return replace(
            own,
            factors=self._list_factors,
            score_pairs=state.route(own.score_pairs, folded.score_pairs),
            score_users=state.route(own.score_users, folded.score_users),
            restore=state.route(own.restore, folded.restore),
            level=own.level and folded.level and state.route(own.level, folded.level),
        )

    @cached_property
    def _list_factors(self) -> Factors | None:
        state = self.state
        own, folded = (fit.list_terms().factors for fit in (state.fitted, state.folded))
        return _merged(own, folded, state.is_folded)


@dataclass(eq=False)
class WithoutUsers(Model[Served]):
    """Fit a deep copy of `model` without the ratings of `users`, and serve those by fold-in.

    They move nobody else's predictions or lists, and an item that only they rated is unknown.

    Parameters
    ----------
    model : Model, or an object with fit, predict and fold_in
    users : ids, default=()
        Those to leave out.
    """

    model: Any
    users: Any = ()

    scorer_type = RoutingScorer

    def check_settings(self) -> None:
        as_model(self.model)
        self.users = id_array(self.users, "user").tolist()

    @property
    def inner(self) -> Model[Any]:
        """The copy of `model` that was fitted to everybody else."""
        return model_of(self.state.fitted)

    @property
    def predicts_ratings(self) -> bool:
        return bool(getattr(self.settings.model, "predicts_ratings", True))

    @property
    def claims(self) -> frozenset[str]:
        return frozenset(c for c in as_model(self.settings.model).claims if c.startswith("user"))

    def learn(self, training: TrainingStatistics) -> Served:
        ratings = training.ratings
        rows, apart = ratings.users.positions(self.users), np.zeros(ratings.shape[0], bool)
        apart[rows[rows >= 0]] = True
        theirs = apart.repeat(ratings.blocks.row_counts)
        if theirs.all():
            raise InputError("every user is left out, so there are no ratings to fit")
        fitted = unfitted_copy(as_model(self.model, show_ids=True)).fit(ratings.subset(~theirs))
        return Served(fitted.scorer, fitted.scorer.fold_in(ratings.subset(theirs)))

    @property
    def is_callers_own(self) -> bool:
        return as_model(self.model).is_callers_own

    def scorer_for(
        self, training: TrainingStatistics, state: Served, ratings: Ratings | None = None
    ) -> Scorer[Any, Served]:
        """The item side is that of the fit without them."""
        inner, ratings = state.fitted, ratings or training.ratings
        return self.scorer_type(self, ratings, inner.training, state, inner.lists)

    def only_for(self, users: Ids) -> Self:
        settings, listed = super().only_for(users), id_array(self.users, "user")
        settings.users = listed[users.find(listed) >= 0].tolist()
        return settings

    def links(self, blocks: Blocks) -> Blocks:
        return as_model(self.model).links(blocks)


def _merged(own: Factors | None, folded: Factors | None, is_folded: Array) -> Factors | None:
    if own is None or folded is None or own.item is not folded.item:
        return None
    row = np.where(is_folded, folded.row, own.row)
    user = np.where(is_folded[:, None], folded.user, own.user)
    return Factors(row, own.col, user, own.item, own.scale)
