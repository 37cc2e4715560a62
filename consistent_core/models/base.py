"""The base of all models: their settings, and the public methods, which work on ids."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, Self

import numpy as np

from consistent_core.data.blocks import Blocks
from consistent_core.data.history import with_history
from consistent_core.data.ids import Ids, id_array
from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, UnknownIdError, check_choice
from consistent_core.lists.learned import lists_of
from consistent_core.lists.request import ListRequest
from consistent_core.lists.similar_items import similar_items
from consistent_core.models.completion import completed
from consistent_core.models.saving import learn_lists_to_keep, save
from consistent_core.models.scorer import Scorer, State
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import Progress, reporting_to

_STATUSES = np.array(
    ["linked", "unlinked", "unknown user", "unknown item", "unknown user and item", "new item"],
    object,
)


class Model(ABC, Generic[State]):
    """The base of all models. A subclass is a dataclass of settings.

    It supplies `learn`, which returns the fitted state, and `scorer_type`, the `Scorer` that
    serves from that state. It may override `check_settings`, `predicts_ratings`, `claims` and
    `links`. A fit keeps its own copy of the settings, so changing one takes effect at the next fit.
    """

    scorer_type: ClassVar[type[Scorer[Any, Any]]]
    default_consistency: ClassVar[str] = "shift"
    fits_by_blocks: ClassVar[bool] = False  # whether the ratings may stay on a cluster
    _scorer: Scorer[Any, State] | None = None

    def __post_init__(self) -> None:
        self.check_settings()

    def check_settings(self) -> None:
        """Raise InputError for a bad setting. Called on construction and before each fit."""

    @abstractmethod
    def learn(self, training: TrainingStatistics) -> State:
        """The state that fits `training.ratings`."""

    @property
    def predicts_ratings(self) -> bool:
        """False for a model whose scores only rank items."""
        return True

    @property
    def claims(self) -> frozenset[str]:
        """Which of user_shift, user_scale, item_shift and item_scale the model guarantees."""
        return frozenset()

    @property
    def is_callers_own(self) -> bool:
        """Whether this only adapts the caller's code, which is then judged by its own scores."""
        return False

    def links(self, blocks: Blocks) -> Blocks:
        """The cells that count as links between a user and an item."""
        return blocks

    def only_for(self, users: Ids) -> Self:
        """An unfitted copy whose settings, and a wrapped model's, name none but these users."""
        settings: Self = _snapshot(self)
        for name, value in vars(settings).items():
            if isinstance(value, Model):
                vars(settings)[name] = value.only_for(users)
        return settings

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Like its file, the pickle of a folded-in model holds nothing of other users."""
        if (scorer := self._scorer) is None or not scorer.is_folded_in:
            return vars(self)
        if not scorer.needs_ratings:
            learn_lists_to_keep(scorer)
        return vars(self.only_for(scorer.ratings.users)) | {"_scorer": scorer.without_others()}

    @property
    def scorer(self) -> Scorer[Any, State]:
        """The latest fit. A refit replaces it whole, so a call reads it once."""
        if (scorer := self._scorer) is None:
            raise InputError(f"this {type(self).__name__} is not fitted: call fit first")
        return scorer

    @property
    def settings(self) -> Self:
        """The settings in force: those of the latest fit, or before any fit the model's own."""
        scorer = self._scorer
        return self if scorer is None else scorer.settings

    @property
    def state(self) -> State:
        """The fitted arrays."""
        return self.scorer.state

    @property
    def ratings(self) -> Ratings:
        """The ratings of the users whom the model serves: the training or the folded-in ones."""
        return self.scorer.ratings

    @property
    def ignored_ratings(self) -> int:
        """How many ratings `fold_in` left out because their items are unknown."""
        return self.scorer.ignored_ratings

    def fit(self, ratings: Any, progress: Progress | None = None) -> Self:
        """Fit afresh, and return the model.

        Parameters
        ----------
        ratings : Ratings, a frame, a SciPy sparse matrix, or an array with NaN for missing
        progress : callable, default=None
            Called as `progress(stage, done, total)` at each step.
        """
        self.check_settings()
        settings, ratings = _snapshot(self), as_ratings(ratings)
        if not self.fits_by_blocks:
            _ = ratings.blocks.local  # refuses ratings on a cluster before any work
        training = TrainingStatistics(ratings)
        with reporting_to(progress):
            self._scorer = settings.scorer_for(training, settings.learn(training))
        return self

    def scorer_for(
        self, training: TrainingStatistics, state: State, ratings: Ratings | None = None
    ) -> Scorer[Any, State]:
        """The scorer that serves from `state` the users of `ratings`, or the training users."""
        ratings = ratings or training.ratings
        return self.scorer_type(self, ratings, training, state, lists_of(training))

    def fold_in(self, new_ratings: Any, add_history: bool = False) -> Self:
        """A model for the users in `new_ratings`, with the items held fixed.

        This model is unchanged. Ratings of items that had none in training tell it nothing, and
        are counted in `ignored_ratings`.

        Parameters
        ----------
        new_ratings : Ratings, or anything that `fit` takes
        add_history : bool, default=False
            Whether a known user's ratings in this model count too, with their times. A new rating
            replaces a stored one, and adds to a count of events. Otherwise `new_ratings` is each
            user's whole history.
        """
        if not isinstance(add_history, bool | np.bool_):
            raise InputError(f"add_history must be True or False, not {add_history!r}")
        scorer, given = self.scorer, as_ratings(new_ratings)
        for stored in (scorer.ratings, scorer.set_aside):
            if add_history and stored is not None:
                given = with_history(given, stored)
        return model_of(scorer.fold_in(given))

    def predict(
        self,
        users: Any,
        items: Any,
        unknown: str = "fallback",
        clip: bool | tuple[float, float] = False,
    ) -> Array:
        """Predictions, as float64, for pairs of ids.

        Parameters
        ----------
        users, items : sequences of ids, of equal length
            A single id, not in a list, goes with all of the other.
        unknown : {"fallback", "nan", "raise"}, default="fallback"
            For a pair with an id that has no ratings; the fallback uses whatever is known. An item
            that the model predicts from its features counts as known.
        clip : bool or (low, high), default=False
            True is the range of the training ratings.
        """
        check_choice("unknown", unknown, ("fallback", "nan", "raise"))
        scorer = self.scorer
        bounds = _clip_bounds(scorer, clip)
        rows, columns = scorer.positions(users, items)
        if unknown != "fallback":
            rows, columns = scorer.known(rows, columns)
        if unknown == "raise":
            _refuse_unknown(users, rows, "user")
            _refuse_unknown(items, columns, "item")
        predictions = scorer.predict(rows, columns)
        if unknown == "nan":
            predictions[(rows < 0) | (columns < 0)] = np.nan
        return predictions if bounds is None else predictions.clip(*bounds, out=predictions)

    def explain(self, users: Any, items: Any) -> Table:
        """A table of user, item, prediction, the prediction's parts, and status.

        The status is "linked", "unlinked" (no chain of ratings joins the two), "new item"
        (predicted from its features), "unknown user", "unknown item" or "unknown user and item".

        Parameters
        ----------
        users, items : sequences of ids
            As in `predict`.
        """
        scorer = self.scorer
        rows, columns = scorer.locate(users, items)
        predictions = scorer.predict(rows, columns)
        unknown = (rows < 0) + 2 * (columns < 0)
        linked = scorer.linked(rows, scorer.catalogue.in_matrix(columns))
        known = np.where(scorer.catalogue.is_new[columns], -1, ~linked)
        status = _STATUSES[np.where(unknown, 1 + unknown, known)]
        ids = {"user": id_array(users, "user"), "item": id_array(items, "item")}
        pairs = {name: np.broadcast_to(given, rows.shape).copy() for name, given in ids.items()}
        parts = scorer.parts(rows, columns, predictions)
        return Table({**pairs, "prediction": predictions, **parts, "status": status})

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        items: Any = None,
        exclude: Any = None,
        familiarity: float = 1.0,
        reasons: bool = False,
    ) -> Table:
        """Each user's best n unrated items, as a table of user, rank, item and score.

        The score is always the unclipped prediction. The table counts `unknown_users` and
        `ignored_items`.

        Parameters
        ----------
        users : sequence of ids, default=None
            By default all whom the model serves. An unknown user gets popular items.
        n : int, default=10
            The length of each list.
        items : sequence of ids, default=None
            The candidates; by default all.
        exclude : (user, item) pairs, a tuple (users, items), a frame or Ratings, default=None
            Pairs that must not be listed.
        familiarity : float, default=1.0
            Weighs who rated what against the prediction; 0 ranks by prediction alone. From 1 up,
            items without ratings come last.
        reasons : bool, default=False
            Adds the columns `because`, the item of the user's history that counted most (or None),
            and `list_score`, which ordered the list.
        """
        return ListRequest(self.scorer, users, n, items, exclude, familiarity, reasons).table()

    def recommend_batches(
        self,
        users: Any = None,
        n: int = 10,
        items: Any = None,
        exclude: Any = None,
        familiarity: float = 1.0,
        reasons: bool = False,
    ) -> Iterator[Table]:
        """Like `recommend`, as a stream of tables whose size does not grow with the users.

        Parameters
        ----------
        users, items, exclude : default=None
        n : int, default=10
        familiarity : float, default=1.0
        reasons : bool, default=False
            All as in `recommend`.
        """
        return ListRequest(self.scorer, users, n, items, exclude, familiarity, reasons).batches()

    def similar_items(self, items: Any, n: int = 10) -> Table:
        """The n items most like each of `items`, as a table of query, rank, item and score.

        Parameters
        ----------
        items : an id or a sequence of ids
            Each must have ratings.
        n : int, default=10
            The length of each list.
        """
        return similar_items(self.scorer, items, n)

    def complete(self) -> Array:
        """The dense matrix: observed cells as given, and the rest predicted."""
        scorer = self.scorer
        require_ratings(scorer.settings, "complete a matrix")
        return completed(scorer)

    def save(self, path: str | os.PathLike[str], lists: bool = True) -> None:
        """Write the model, with the ratings of the users whom it serves, to a file for `load`.

        A folded-in model holds other users' ratings only if its method predicts from them.

        Parameters
        ----------
        path : str or path-like
        lists : bool, default=True
            Learn the lists now, if need be, and save them. Otherwise the loaded model learns them
            on first use, which a folded-in one without the training ratings cannot. A folded-in
            `TopN` has nothing else, and always keeps them.
        """
        save(self.scorer, path, lists)


def model_of(scorer: Scorer[Any, Any]) -> Any:
    """A new model, with the scorer's settings, that serves from it."""
    model = _snapshot(scorer.settings)
    model._scorer = scorer
    return model


def unfitted_copy(model: Model[Any]) -> Model[Any]:
    """A deep copy of the model's settings, without what it may have been fitted to."""
    return copy.deepcopy(_snapshot(model))


def require_ratings(model: Model[Any], action: str) -> None:
    if not model.predicts_ratings:
        raise InputError(f"{model!r} only ranks items, so it cannot {action}")


def _snapshot(model: Any) -> Any:
    """An unfitted copy that no later change to the settings, or to a wrapped model's, reaches."""
    settings = copy.copy(model)
    settings._scorer = None
    for name, value in vars(settings).items():
        if isinstance(value, Model | list):
            vars(settings)[name] = _snapshot(value) if isinstance(value, Model) else value.copy()
    return settings


def _clip_bounds(scorer: Scorer[Any, Any], clip: Any) -> tuple[float, float] | None:
    if clip is None or (isinstance(clip, bool | np.bool_) and not clip):
        return None
    require_ratings(scorer.settings, "clip its scores")
    if isinstance(clip, bool | np.bool_):
        return scorer.training.extremes
    try:
        low, high = map(float, clip)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low <= high:
        raise InputError(f"clip must be True, False or (low, high) in order, not {clip!r}")
    return low, high


def _refuse_unknown(ids: Any, positions: Array, axis: str) -> None:
    if positions.size and positions.min() < 0:
        given = np.broadcast_to(id_array(ids, axis), positions.shape)
        raise UnknownIdError(
            f"unknown {axis} {given.item(positions.argmin())!r}: it has no ratings"
        )
