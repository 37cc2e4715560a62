"""Surprise, both ways: our models in its tools, and its algorithms as our models."""

import copy
import random
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, Self

import numpy as np

from consistent_bindings.extras import needs_extra
from consistent_bindings.settings import with_settings
from consistent_core.data.checks import DUPLICATE_RULES
from consistent_core.data.ids import factorize
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError, InputTypeError, check_choice, check_count
from consistent_core.models.base import Model, require_ratings, unfitted_copy
from consistent_core.models.scorer import Scorer
from consistent_core.models.wrappers.foreign import as_model, checked_output
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.forks import in_forked_child
from consistent_core.runtime.memory import require_memory

with needs_extra("surprise"):
    import surprise

__all__ = ["Algorithm", "wrap"]

_BYTES_PER_RATING = 400  # in the lists of tuples that make up a Trainset
_global_generators = threading.RLock()


def _renew_lock() -> None:
    global _global_generators
    _global_generators = threading.RLock()


in_forked_child(_renew_lock)


class Algorithm(surprise.AlgoBase):
    """One of our models as a Surprise algorithm. `model_` is the fitted copy, on the raw ids.

    `settings` change the model, or the one that it wraps, so that a grid can search them.
    Surprise allows a pair to be rated twice; `duplicates` is as in `Ratings.from_triples`.
    An unknown user or item gets the model's own fallback, as in Surprise's `SVD`.
    A subclass that overrides `estimate` or `predict` has it called for each pair.

    Parameters
    ----------
    model : Model
        One that predicts ratings.
    duplicates : str, default="mean"
    **settings
    """

    def __init__(self, model: Any, duplicates: str = "mean", **settings: Any) -> None:
        super().__init__()
        self.model = with_settings(model, settings)
        self.duplicates = check_choice("duplicates", duplicates, DUPLICATE_RULES)
        require_ratings(as_model(self.model), "predict ratings for Surprise")

    def fit(self, trainset: surprise.Trainset) -> Self:
        users = _Axis(list(map(trainset.to_raw_uid, trainset.all_users())), "user")
        items = _Axis(list(map(trainset.to_raw_iid, trainset.all_items())), "item")
        histories = [trainset.ur[user] for user in trainset.all_users()]
        cells = np.fromiter(chain.from_iterable(chain.from_iterable(histories)), np.float64)
        rows = users.of_inner.repeat(list(map(len, histories)))
        columns, values = items.of_inner[cells[::2].astype(np.intp)], cells[1::2].copy()
        ratings = Ratings.from_codes(users.ids, rows, items.ids, columns, values, self.duplicates)
        self.model_ = unfitted_copy(as_model(self.model, show_ids=True)).fit(ratings)
        self._users, self._items = users, items
        return super().fit(trainset)

    def estimate(self, u: Any, i: Any) -> float:
        """The unclipped prediction for inner ids."""
        row = self._users.of_inner[u] if self.trainset.knows_user(u) else -1
        column = self._items.of_inner[i] if self.trainset.knows_item(i) else -1
        return self.model_.scorer.predict(*np.array([[row], [column]], np.int64)).item()

    def predict(
        self, uid: Any, iid: Any, r_ui: Any = None, clip: bool = True, verbose: bool = False
    ) -> surprise.Prediction:
        self._require_fit()
        if self._overrides("estimate"):
            return super().predict(uid, iid, r_ui, clip, verbose)
        return self._predict_all([(uid, iid, r_ui)], clip, verbose)[0]

    def test(
        self, testset: Iterable[Any], verbose: bool = False, clip: bool = True
    ) -> list[surprise.Prediction]:
        """Predictions for (raw user, raw item, rating) triples."""
        self._require_fit()
        if self._overrides("estimate") or self._overrides("predict"):
            options = {"verbose": verbose} if clip else {"verbose": verbose, "clip": False}
            return [self.predict(*triple, **options) for triple in testset]
        return self._predict_all(testset, clip, verbose)

    def _overrides(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is not getattr(Algorithm, method)

    def _require_fit(self) -> None:
        if not hasattr(self, "model_"):
            raise InputError("this Algorithm is not fitted: call fit first")

    def _predict_all(
        self, testset: Iterable[Any], clip: bool, verbose: bool
    ) -> list[surprise.Prediction]:
        """In one call of the model."""
        triples = list(testset)
        users, items, ratings = (list(map(itemgetter(k), triples)) for k in range(3))
        scores = self.model_.scorer.predict(self._users.find(users), self._items.find(items))
        estimates = (scores.clip(*self.trainset.rating_scale) if clip else scores).tolist()
        details = map(dict.copy, repeat({"was_impossible": False}))
        records = zip(users, items, ratings, estimates, details, strict=False)
        # Prediction's own constructor is a Python call.
        predictions = list(map(tuple.__new__, repeat(surprise.Prediction), records))
        if verbose:
            for prediction in predictions:
                print(prediction)
        return predictions


class _Axis:
    """Positions of users or items. Raw ids that are not integers or strings yield to inner ids."""

    def __init__(self, raw_ids: Sequence[Any], axis: str) -> None:
        self._keeps_raw_ids = True
        try:
            self.ids, self.of_inner = factorize(raw_ids, axis)
        except InputError:
            self._keeps_raw_ids = False
            self.ids, self.of_inner = factorize(np.arange(len(raw_ids)), axis)
        self._of_raw = dict(zip(raw_ids, self.of_inner.tolist(), strict=True))

    def find(self, raw_ids: Sequence[Any]) -> Array:
        """Positions, -1 if unknown."""
        positions = np.fromiter(map(self._of_raw.get, raw_ids, repeat(-1)), np.int64, len(raw_ids))
        if self._keeps_raw_ids and (unknown := np.flatnonzero(positions < 0)).size:
            self.ids.positions(
                [raw_ids[k] for k in unknown.tolist()]
            )  # refuses 7 where "7" is meant
        return positions


def wrap(algo: surprise.AlgoBase, seed: int = 0) -> Model[Any]:
    """A Surprise algorithm as one of our models: for `Consistent`, `audit` and `compare`.

    It fits a quiet copy, which takes `seed` unless it has a `random_state`, and never clips.

    Parameters
    ----------
    algo : surprise.AlgoBase
    seed : int, default=0
    """
    return SurpriseModel(algo, seed)


class SurpriseScorer(Scorer["SurpriseModel", surprise.AlgoBase]):
    def fold_in_state(self, ratings: Ratings) -> surprise.AlgoBase:
        raise InputError("Surprise's algorithms cannot serve new users without a refit")

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        predict, users, items = self.state.predict, self.ratings.users, self.ratings.items
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        with self.settings.seeded(*rows[:1], *columns[:1]):
            estimates = [predict(row, column, clip=False).est for row, column in pairs]
        return checked_output(
            np.array(estimates),
            rows.shape,
            lambda k: f"{users.name(int(rows[k]))}, {items.name(int(columns[k]))}",
        )


@dataclass(eq=False)
class SurpriseModel(Model[surprise.AlgoBase]):
    """What `wrap` returns. Its `state` is the fitted copy, whose raw ids are our positions."""

    algo: surprise.AlgoBase
    seed: int = 0

    scorer_type = SurpriseScorer

    def check_settings(self) -> None:
        if not isinstance(self.algo, surprise.AlgoBase):
            raise InputTypeError(
                f"expected a Surprise algorithm, such as surprise.SVD(), not {self.algo!r}"
            )
        if check_count("seed", self.seed, least=0) >= 2**32:
            raise InputError(f"seed must be below 2**32, not {self.seed}")

    @property
    def is_callers_own(self) -> bool:
        return True

    def learn(self, training: TrainingStatistics) -> surprise.AlgoBase:
        ratings = training.ratings
        algo, name = copy.deepcopy(self.algo), type(self.algo).__name__
        if isinstance(algo, surprise.NMF) and ratings.extremes[0] < 0:
            raise InputError(
                f"Surprise's NMF cannot take negative values, such as {ratings.extremes[0]:g}; "
                "in Consistent, use 'unit'"
            )
        require_memory(_BYTES_PER_RATING * ratings.nnz, f"{ratings.nnz:,} ratings in Surprise")
        if hasattr(algo, "verbose"):
            algo.verbose = False
        if getattr(algo, "random_state", 0) is None:
            algo.random_state = self.seed
        columns = (column.tolist() for column in ratings.with_position_ids().to_triples())
        dataset = surprise.Dataset(surprise.Reader(rating_scale=ratings.extremes))
        trainset = dataset.construct_trainset(list(zip(*columns, repeat(None), strict=False)))
        try:
            with self.seeded():
                algo.fit(trainset)
        except ZeroDivisionError as error:
            raise InputError(f"Surprise's {name} divides by zero on these values") from error
        return algo

    @contextmanager
    def seeded(self, *salt: int) -> Iterator[None]:
        """Seed the global generators and put them back, for an algorithm that may draw on them."""
        is_surprises_own = type(self.algo).__module__.startswith("surprise.")
        if is_surprises_own and not isinstance(self.algo, surprise.NormalPredictor):
            yield
            return
        with _global_generators:
            numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
            np.random.seed([self.seed, *salt])  # noqa: NPY002
            random.seed(np.random.bytes(8))  # noqa: NPY002
            try:
                yield
            finally:
                np.random.set_state(numpy_state)  # noqa: NPY002
                random.setstate(python_state)
