"""A scikit-learn imputer. Samples are users, features are items, and NaN is missing."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from consistent_bindings.extras import needs_extra
from consistent_bindings.settings import settings_of, with_settings
from consistent_core.canonical.form import canonicalize
from consistent_core.canonical.forms import KINDS
from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError
from consistent_core.models.base import Model
from consistent_core.models.bayes.model import BayesianFactors
from consistent_core.models.scorer import Scorer
from consistent_core.models.wrappers.consistent import Consistent
from consistent_core.models.wrappers.foreign import checked_output
from consistent_core.runtime.arrays import Array

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["ConsistentImputer"]

_PREFIX = "model__"
_SAMPLE_ROWS, _SAMPLE_CELLS = (300, 2000), 1 << 20
_FEWEST_CELLS = 5  # of a column whose spread is to be believed


class ConsistentImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the NaN cells of a table with the predictions of a `Consistent` model.

    `transform` folds each row in by itself, with the columns held fixed.

    Parameters
    ----------
    model : one of our models, a scikit-learn imputer, or None, default=None
        It completes the canonical form; None is `BayesianFactors()`.
        A search reaches its settings as `model__name`.
    kind : str, default="shift"
        As in `Consistent`.
    item_shrinkage : float, default=0.0
        As in `Consistent`, but 0 here: a table's columns need not lie near one another.
    rank : int or None, default=None
        Replaces the model's rank.
    standardize : bool or "auto", default="auto"
        Whether to measure each column in its own standard deviations, which a table of mixed
        units needs. The guarantee for rows then holds in `scale_`. "auto" does so if the rows'
        offsets would swamp some column. "unit" needs no such help, and ignores this.

    Attributes
    ----------
    model_ : the fitted `Consistent`, with positions for ids
    mean_, scale_ : what the columns were standardised by, or None if they were not
    """

    def __init__(
        self,
        model: Any = None,
        kind: str = "shift",
        *,
        rank: int | None = None,
        item_shrinkage: float = 0.0,
        standardize: bool | str = "auto",
    ) -> None:
        self.model = model
        self.kind = kind
        self.rank = rank
        self.item_shrinkage = item_shrinkage
        self.standardize = standardize

    def fit(self, X: Any, y: Any = None) -> Self:
        table = self._validated(X, reset=True)
        model = Consistent(self._blackbox(), self.kind, self.item_shrinkage)
        mean, scale = _column_units(table) if self._standardizes(table) else (None, None)
        self.model_ = model.fit(Ratings.from_dense(_standardized(table, mean, scale)))
        self.mean_, self.scale_ = mean, scale
        return self

    def transform(self, X: Any) -> Array:
        """A copy of X with its NaN cells filled."""
        check_is_fitted(self, "model_")
        table = self._validated(X, reset=False)
        observed = ~np.isnan(table)
        incomplete = ~observed.all(axis=1)
        if incomplete.all():
            return self._filled(table, observed)
        out = table.copy()
        if incomplete.any():
            out[incomplete] = self._filled(table[incomplete], observed[incomplete])
        return out

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        nested = settings_of(_or_default(self.model)) if deep else {}
        return super().get_params(deep) | {_PREFIX + name: nested[name] for name in nested}

    def set_params(self, **params: Any) -> Self:
        model = _or_default(params.get("model", self.model))
        nested = [name for name in params if name.startswith(_PREFIX)]
        if nested and isinstance(model, Model):
            settings = {name.removeprefix(_PREFIX): params.pop(name) for name in nested}
            params["model"] = with_settings(model, settings)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = self._is_multiplicative()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _validated(self, X: Any, reset: bool) -> Array:
        return validate_data(
            self,
            X,
            reset=reset,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            ensure_non_negative=self._is_multiplicative(),
        )

    def _is_multiplicative(self) -> bool:
        return self.kind in KINDS and KINDS[self.kind].multiplicative

    def _blackbox(self) -> Any:
        settings = {} if self.rank is None else {"rank": self.rank}
        model = with_settings(_or_default(self.model), settings)
        return _Imputing(clone(model)) if hasattr(model, "transform") else model

    def _standardizes(self, table: Array) -> bool:
        choice = self.standardize
        if not isinstance(choice, bool | np.bool_) and choice != "auto":
            raise InputError(f"standardize must be True, False or 'auto', not {choice!r}")
        if self._is_multiplicative() or not choice:
            return False
        return choice != "auto" or _has_mixed_units(table[:: _sample_step(*table.shape)])

    def _filled(self, table: Array, observed: Array) -> Array:
        model, shown = self.model_, _standardized(table, self.mean_, self.scale_)
        known = model.scorer.training.counts > 0
        # A row with nothing to go on gets the training rows' typical level, whatever its batch.
        blank = ~(observed if known.all() else observed & known).any(axis=1)
        if blank.all():
            full = np.empty(table.shape)
        else:
            full = model.fold_in(Ratings.from_dense(shown)).complete()
        if blank.any():
            full[blank] = model.predict(-1, np.arange(known.size))
        if self.scale_ is not None and self.mean_ is not None:
            full *= self.scale_
            full += self.mean_
        if self.scale_ is not None or not known.all():
            np.copyto(full, table, where=observed)
        return full.astype(table.dtype, copy=False)


def _or_default(model: Any) -> Any:
    return BayesianFactors() if model is None else model


def _column_units(table: Array) -> tuple[Array, Array] | tuple[None, None]:
    """Each column's mean and standard deviation, unless no column varies."""
    mean, scale = Ratings.from_dense(table.T).user_moments.T
    if not (varied := scale > 0).any():
        return None, None
    # In deviations, the few other values of a nearly constant column would dominate the fit.
    low, first, third, high = np.nanquantile(table[:, varied], [0, 0.25, 0.75, 1], axis=0)
    scale[varied] = np.where(first == third, (high - low) / 2, scale[varied])
    return mean, scale


def _standardized(table: Array, mean: Array | None, scale: Array | None) -> Array:
    """A column that never varied says nothing about the others, so it becomes NaN."""
    return table if scale is None else (table - mean) / np.where(scale > 0, scale, np.nan)


def _sample_step(height: int, width: int) -> int:
    return 1 + height // int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS))


def _has_mixed_units(table: Array) -> bool:
    """Whether taking an offset from each row leaves some column far wider than it was."""
    if np.isnan(table).all():
        return False
    columns = Ratings.from_dense(table.T)  # the shift form treats both axes alike
    counts = columns.blocks.row_counts
    believed = (counts >= _FEWEST_CELLS) & (columns.user_moments[:, 1] > 0)
    if not believed.any():
        return False
    ratings = columns.subset(believed.repeat(counts))
    before, after = ratings.user_moments[:, 1], canonicalize(ratings).ratings.user_moments[:, 1]
    allowance = 1.5 + 20 / np.maximum(counts, 1)  # few cells may agree by chance
    return bool((after > allowance * before).any())


class _ImputingScorer(Scorer["_Imputing", Any]):
    def fold_in_state(self, ratings: Ratings) -> Any:
        return self.state

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        distinct, places = np.unique(rows, return_inverse=True)
        return self.score_users(distinct)[places, columns]

    def score_users(self, rows: Array) -> Array:
        table, columns = _dense(self.ratings.blocks.take(rows)), self.training.counts.nonzero()[0]
        scores = np.zeros(table.shape)
        scores[:, columns] = checked_output(
            self.state.transform(table[:, columns]),
            (rows.size, columns.size),
            lambda row, column: f"column {columns[column]}",
        )
        return scores


@dataclass(eq=False)
class _Imputing(Model[Any]):
    """Another imputer as a model. It sees no empty row or column, and imputes only when asked."""

    imputer: Any

    scorer_type = _ImputingScorer

    def learn(self, training: TrainingStatistics) -> Any:
        ratings = training.ratings
        cells = ratings.blocks.take(np.flatnonzero(ratings.blocks.row_counts))
        return clone(self.imputer).fit(_dense(cells)[:, training.counts > 0])


def _dense(cells: LocalBlocks) -> Array:
    table = np.full(cells.shape, np.nan)
    table[cells.row_positions(), cells.indices] = cells.values
    return table
