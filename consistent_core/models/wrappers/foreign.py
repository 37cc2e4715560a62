"""Anybody's object with `fit` and `predict` as a model."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError, InputTypeError
from consistent_core.models.base import Model
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array


class ForeignScorer(Scorer["Foreign", Any]):
    def fold_in_state(self, ratings: Ratings) -> Any:
        if not hasattr(self.state, "fold_in"):
            name = type(self.state).__name__
            raise InputError(f"{name} cannot serve new users: it has no fold_in method")
        return self.state.fold_in(self.settings.shown(ratings))

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        users, items = self.ratings.users, self.ratings.items
        if self.settings.show_ids:
            output = self.state.predict(users.values[rows], items.values[columns])
        else:
            output = self.state.predict(rows.copy(), columns.copy())
        return checked_output(
            output,
            rows.shape,
            lambda k: f"{users.name(int(rows[k]))}, {items.name(int(columns[k]))}",
        )


@dataclass(eq=False)
class Foreign(Model[Any]):
    """Fits a deep copy of `estimator`, and asks it about ids that have ratings only.

    It sees positions for ids unless `show_ids`, and never the arrays that kernels rely on.
    """

    estimator: Any
    show_ids: bool = False

    scorer_type = ForeignScorer

    def check_settings(self) -> None:
        methods = [getattr(self.estimator, name, None) for name in ("fit", "predict")]
        if isinstance(self.estimator, type) or not all(map(callable, methods)):
            raise InputTypeError(
                "expected a model: an instance with fit(ratings) and predict(users, items), not "
                f"{self.estimator!r}; a function of a dense array goes in Blackbox"
            )

    @property
    def predicts_ratings(self) -> bool:
        return bool(getattr(self.settings.estimator, "predicts_ratings", True))

    @property
    def is_callers_own(self) -> bool:
        return True

    def learn(self, training: TrainingStatistics) -> Any:
        fitted = copy.deepcopy(self.estimator)
        fitted.fit(self.shown(training.ratings))
        return fitted

    def shown(self, ratings: Ratings) -> Ratings:
        return ratings if self.show_ids else ratings.with_position_ids()


def as_model(model: Any, show_ids: bool = False) -> Model[Any]:
    """`model` if it is one of ours, and else a `Foreign` around it."""
    return model if isinstance(model, Model) else Foreign(model, show_ids)


def checked_output(output: Any, shape: tuple[int, ...], describe: Callable[..., str]) -> Array:
    """A float64 copy of what a blackbox returned; describe(*index) names a cell."""
    try:
        if output is None or np.iscomplexobj(output):
            raise TypeError
        values = np.ma.array(output, np.float64, copy=True, subok=False).filled(np.nan)
    except (TypeError, ValueError):
        kind = output.dtype if isinstance(output, np.ndarray) else type(output).__name__
        raise InputError(f"the blackbox returned {kind}, not a dense array of reals") from None
    if values.shape != shape:
        raise InputError(f"the blackbox returned shape {values.shape}, where {shape} is needed")
    if not (finite := np.isfinite(values)).all():
        index = np.unravel_index(finite.argmin(), shape)
        value = "NaN" if np.isnan(values[index]) else "an infinite value"
        raise InputError(f"the blackbox returned {value} for {describe(*index)}; it must be finite")
    return np.asarray(values)
