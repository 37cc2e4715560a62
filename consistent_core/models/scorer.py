"""A fit as one immutable object that works on positions: the interface that a model supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from consistent_core.canonical.links import user_components
from consistent_core.data.blocks import Blocks
from consistent_core.data.catalogue import Catalogue
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.linalg.factors import Factors
from consistent_core.lists.learned import LazyLists, lists_of
from consistent_core.lists.source import ListTerms
from consistent_core.models.facts import KeptStatistics, kept_statistics, linked_items
from consistent_core.models.fallback import Fallback
from consistent_core.runtime.arrays import Array


class ModelSettings(Protocol):
    """What every scorer may ask of the settings that it was fitted with."""

    @property
    def predicts_ratings(self) -> bool: ...

    def links(self, blocks: Blocks) -> Blocks: ...

    def only_for(self, users: Ids) -> Self: ...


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
        catalogue        if it scores items without ratings
        needs_ratings    if it reads `training.ratings` after the fit

    Wrappers also override `parts`, `list_terms` and `state_without_others`. What is derived from
    the state goes in a cached_property or, if fold-ins can share it, in a `per_fit` function.
    """

    settings: Settings  # a private, unfitted copy of the model
    ratings: Ratings  # of the users served: the training ratings, or those folded in
    training: TrainingStatistics
    state: State
    lists: LazyLists
    ignored_ratings: int = 0
    set_aside: Ratings | None = None  # the ignored ratings of new items, which lists leave out

    state_type: ClassVar[Any] = Factors

    @abstractmethod
    def fold_in_state(self, ratings: Ratings) -> State:
        """The state for other users. Their `ratings` have the model's items; rows may be empty."""

    @property
    def needs_ratings(self) -> bool:
        """Whether the method predicts from the training ratings, so that a fold-in keeps them."""
        return False

    def state_without_others(self) -> State:
        """The state for `without_others`."""
        return self.state

    @property
    def catalogue(self) -> Catalogue:
        """The items. `score_pairs`, `fallback` and `list_terms` cover its new items too."""
        return _rated_items(self.training, self.ratings.items)

    @property
    def factors(self) -> Factors | None:
        """The scores as offsets and factors, if they have that form."""
        return self.state if isinstance(self.state, Factors) else None

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        """A new float64 array of predictions for pairs of users with ratings and scored items."""
        assert self.factors is not None
        return self.factors.score_pairs(rows, columns)

    def score_users(self, rows: Array) -> Array:
        """These users' predictions for every column; any finite number if it has no scores."""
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

    @property
    def is_folded_in(self) -> bool:
        training = self.training
        return isinstance(training, KeptStatistics) or self.ratings is not training.ratings

    def serving(self, ratings: Ratings) -> Self:
        """The scorer for other users, whose `ratings` are all of items that have ratings."""
        state = self.fold_in_state(ratings)
        return replace(self, ratings=ratings, state=state, ignored_ratings=0, set_aside=None)

    def fold_in(self, given: Ratings) -> Self:
        """`serving` for ratings with items of their own. Those of unrated items are ignored."""
        ratings, catalogue = given.on_items(self.ratings.items), self.catalogue
        if not (known := self.training.counts[ratings.by_user.indices] > 0).all():
            ratings = ratings.subset(known)
        served, ignored, aside = self.serving(ratings), given.nnz - ratings.nnz, None
        if ignored and catalogue.has_new:
            columns = catalogue.positions(given.item_ids)
            if (is_new := (columns >= 0) & catalogue.is_new[columns]).any():
                aside = given.on_items(Ids(given.item_ids[is_new], "item"))
        return replace(served, ignored_ratings=ignored, set_aside=aside) if ignored else served

    def without_others(self) -> Self:
        """If folded in, the same scorer with nothing of other users but what the method needs.

        Without the training ratings it cannot learn lists, so it has them only if this one has.
        """
        if not self.is_folded_in:
            return self
        training, lists = self.training, self.lists
        if not self.needs_ratings:
            training = kept_statistics(training, self.settings.links)
            lists = lists_of(training)
            lists.ready = self.lists.ready
        settings, state = self.settings.only_for(self.ratings.users), self.state_without_others()
        return replace(self, settings=settings, training=training, state=state, lists=lists)

    def known(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """The positions, with -1 also for a user without ratings or an item without scores."""
        if self._all_are_rated:
            return rows, columns
        users, items = self.ratings.blocks.row_counts, self.catalogue.is_scored
        return np.where(users[rows], rows, -1), np.where(items[columns], columns, -1)

    def positions(self, users: Any, items: Any) -> tuple[Array, Array]:
        """The positions of pairs of ids, in `ratings` and in the `catalogue`."""
        rows, columns = self.ratings.pair_positions(users, items)
        if len(self.catalogue.further) and (columns < 0).any():
            columns[:] = self.catalogue.positions(items)
        return rows, columns

    def locate(self, users: Any, items: Any) -> tuple[Array, Array]:
        """The `known` positions of pairs of ids."""
        return self.known(*self.positions(users, items))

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
        item_labels = linked_items(self.training, self.settings.links)
        return self._user_components[rows] == item_labels[columns]

    @cached_property
    def _all_are_rated(self) -> bool:
        return bool(self.ratings.blocks.row_counts.all()) and self.training.all_items_are_rated

    @cached_property
    def _user_components(self) -> Array:
        item_labels = linked_items(self.training, self.settings.links)
        return user_components(self.settings.links(self.ratings.blocks), item_labels)


@per_fit
def _rated_items(training: TrainingStatistics, items: Ids) -> Catalogue:
    return Catalogue(items, training.counts)
