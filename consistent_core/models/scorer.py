"""A fit as one immutable object that works on positions: the interface that a model supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from consistent_core.canonical.links import item_components, user_components
from consistent_core.data.blocks import Blocks
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.linalg.factors import Factors
from consistent_core.lists.learned import LazyLists
from consistent_core.lists.source import ListTerms
from consistent_core.models.fallback import Fallback
from consistent_core.runtime.arrays import Array


class ModelSettings(Protocol):
    """What every scorer may ask of the settings that it was fitted with."""

    @property
    def predicts_ratings(self) -> bool: ...

    def links(self, blocks: Blocks) -> Blocks: ...


Settings = TypeVar("Settings", bound=ModelSettings)
State = TypeVar("State")


@dataclass(frozen=True, eq=False)
class Scorer(ABC, Generic[Settings, State]):
    """All that a fit produces. Users and items are int64 positions, and -1 is an unknown id.

    A subclass declares `state_type` (see `storage/state.py`) and supplies:

        fold_in_state    the state for other users
        score_pairs      unless it has `factors`
        score_users      if whole rows are faster than their pairs
        fallback         if it knows more of unknown ids than the means

    Wrappers also override `parts` and `list_terms`. What is derived from the state goes in a
    cached_property or, if fold-ins can share it, in a `per_fit` function.
    """

    settings: Settings  # a private, unfitted copy of the model
    ratings: Ratings  # of the users served: the training ratings, or those folded in
    training: TrainingStatistics
    state: State
    lists: LazyLists
    ignored_ratings: int = 0

    state_type: ClassVar[Any] = Factors

    @abstractmethod
    def fold_in_state(self, ratings: Ratings) -> State:
        """The state for other users. Their `ratings` have the model's items; rows may be empty."""

    @property
    def factors(self) -> Factors | None:
        """The scores as offsets and factors, if they have that form."""
        return self.state if isinstance(self.state, Factors) else None

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        """A new float64 array of predictions for pairs of users and items that have ratings."""
        assert self.factors is not None
        return self.factors.score_pairs(rows, columns)

    def score_users(self, rows: Array) -> Array:
        """These users' predictions for every item; any finite number for an unrated item."""
        if self.factors is not None:
            return self.factors.score_users(rows)
        rated = np.flatnonzero(self.training.counts)
        scores = np.zeros((rows.size, self.ratings.shape[1]))
        pairs = self.score_pairs(rows.repeat(rated.size), np.tile(rated, rows.size))
        scores[:, rated] = pairs.reshape(rows.size, rated.size)
        return scores

    @property
    def fallback(self) -> Fallback:
        if self.predicts_ratings:
            return Fallback.of_means(self.ratings, self.training)
        return Fallback.of_popularity(self.training)

    def parts(self, rows: Array, columns: Array, predictions: Array) -> dict[str, Array]:
        """The named parts of each prediction, for `explain`."""
        if (factors := self.factors) is None or not self.predicts_ratings:
            return {}
        known = (rows >= 0) & (columns >= 0)
        row = np.where(known, factors.row[rows], np.where(columns < 0, predictions, 0))
        col = np.where(known, factors.col[columns], predictions - row)
        return {"row": row, "col": col, "interaction": predictions - row - col}

    def list_terms(self) -> ListTerms:
        """The scores as lists take them: without the user's own scale."""
        training, fallback = self.training, self.fallback
        return ListTerms(
            self.factors,
            self.score_pairs,
            self.score_users,
            restore=lambda rows, columns, scores: scores,
            newcomer=lambda: fallback.unknown_user(np.arange(training.counts.size)) - training.mean,
            spread=training.spread or float(np.ptp(training.extremes)),
            level=fallback.unknown_item,
        )

    @property
    def uses_learned_lists(self) -> bool:
        """False for a model that only ranks, whose lists are in the order of its own scores."""
        return self.predicts_ratings

    @property
    def list_ratings(self) -> Ratings:
        """The ratings whose order within each user the learned lists read."""
        return self.ratings

    # What follows is built on the above, for the callers of a scorer.

    @property
    def predicts_ratings(self) -> bool:
        return self.settings.predicts_ratings

    def serving(self, ratings: Ratings, ignored: int = 0) -> Self:
        """The scorer for other users, whose `ratings` are all of items that have ratings."""
        state = self.fold_in_state(ratings)
        return replace(self, ratings=ratings, state=state, ignored_ratings=ignored)

    def fold_in(self, given: Ratings) -> Self:
        """`serving` for ratings with items of their own. Those of unknown items are ignored."""
        ratings = given.on_items(self.ratings.items)
        if not (known := self.training.counts[ratings.by_user.indices] > 0).all():
            ratings = ratings.subset(known)
        return self.serving(ratings, given.nnz - ratings.nnz)

    def known(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The positions, with -1 also for an id that has no ratings."""
        if self._all_are_rated:
            return rows, columns
        users, items = self.ratings.blocks.row_counts, self.training.counts
        return np.where(users[rows], rows, -1), np.where(items[columns], columns, -1)

    def locate(self, users: Any, items: Any) -> tuple[Array, Array]:
        """The `known` positions of pairs of ids."""
        return self.known(*self.ratings.pair_positions(users, items))

    def predict(self, rows: Array, columns: Array) -> Array:
        """Predictions for any positions, with the fallback where it is needed."""
        rows, columns = self.known(rows, columns)
        known = (rows | columns) >= 0
        if known.size and known.all():
            return self.score_pairs(rows, columns)
        predictions = np.empty(rows.size)
        if known.any():
            predictions[known] = self.score_pairs(rows[known], columns[known])
        predictions[~known] = self.fallback(rows[~known], columns[~known])
        return predictions

    def linked(self, rows: Array, columns: Array) -> Array:
        """Whether a chain of ratings joins each user to their item."""
        item_labels = _item_components(self.training, self.settings)
        return self._user_components[rows] == item_labels[columns]

    @cached_property
    def _all_are_rated(self) -> bool:
        return bool(self.ratings.blocks.row_counts.all()) and self.training.all_items_are_rated

    @cached_property
    def _user_components(self) -> Array:
        item_labels = _item_components(self.training, self.settings)
        return user_components(self.settings.links(self.ratings.blocks), item_labels)


@per_fit
def _item_components(training: TrainingStatistics, settings: ModelSettings) -> Array:
    return item_components(settings.links(training.ratings.blocks))
