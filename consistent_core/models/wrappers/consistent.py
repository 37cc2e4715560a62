"""The wrapper that makes any model consistent."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.canonical.form import Form, canonicalize
from consistent_core.canonical.kind import kind_named
from consistent_core.data.blocks import Blocks
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.data.tables import Table
from consistent_core.errors import check_number
from consistent_core.lists.ranking import ListTerms
from consistent_core.models.base import Model, model_of, unfitted_copy
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.models.wrappers.foreign import as_model
from consistent_core.runtime.arrays import Array

_TOL = 1e-12  # a step or two more than the form's default, so that ties in C stay ties


@dataclass(frozen=True, eq=False)
class Wrapped:
    form: Form
    inner: Scorer[Any, Any]


class ConsistentScorer(Scorer["Consistent", Wrapped]):
    state_type = Wrapped

    def fold_in_state(self, ratings: Ratings) -> Wrapped:
        form = self.state.form.fold_in(ratings)
        return Wrapped(form, self.state.inner.serving(form.ratings))

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        return self._restore(rows, columns, self.state.inner.score_pairs(rows, columns))

    def score_users(self, rows: Array) -> Array:
        columns = np.arange(self.ratings.shape[1])
        return self._restore(rows[:, None], columns, self.state.inner.score_users(rows))

    @property
    def fallback(self) -> Fallback:
        if not self.predicts_ratings:
            return self.state.inner.fallback
        form, unknown = self.state.form, np.full(1, -1)
        return Fallback(
            lambda columns: form.restore_positions(unknown, columns, form.neutral),
            lambda rows: form.restore_positions(rows, unknown, form.neutral),
            lambda: form.restore_positions(unknown, unknown, form.neutral).item(),
        )

    def parts(self, rows: Array, columns: Array, predictions: Array) -> dict[str, Array]:
        if not self.predicts_ratings:
            return {}
        form, known = self.state.form, (rows >= 0) & (columns >= 0)
        canonical = np.where(known, self.state.inner.predict(rows, columns), form.neutral)
        return {**form.parts(rows, columns), "canonical": canonical}

    def list_terms(self, familiarity: float) -> ListTerms:
        form, inner = self.state.form, self.state.inner
        if not self.predicts_ratings:
            return inner.list_terms(familiarity)
        gain, offset = form.rules.item_part(form.col)
        return ListTerms(
            inner.factors,
            inner.score_pairs,
            inner.score_users,
            self._restore,
            newcomer=lambda: form.col - form.neutral,
            spread=inner.training.spread,
            gain=gain,
            offset=offset,
        )

    def _restore(self, rows: Array, columns: Array, scores: Array) -> Array:
        if not self.predicts_ratings:
            return scores
        return self.state.form.restore_positions(rows, columns, scores)


@dataclass(eq=False)
class Consistent(Model[Wrapped]):
    """Fit a deep copy of `model` to the canonical form of the ratings, and restore its predictions.

    `model` is one of this package's, or any object with fit(ratings) and predict(users, items).
    `kind` and `item_shrinkage` are as in `canonicalize`. Scores that only rank are not restored.
    """

    model: Any
    kind: str = "shift"
    item_shrinkage: float = 5.0

    scorer_type = ConsistentScorer
    fits_by_blocks = True

    def check_settings(self) -> None:
        as_model(self.model)
        kind_named(self.kind)
        check_number("item_shrinkage", self.item_shrinkage)

    @property
    def form(self) -> Form:
        """The canonical form of the ratings."""
        return self.state.form

    @property
    def inner(self) -> Model[Any]:
        """The copy of `model` that was fitted to the canonical ratings."""
        return model_of(self.state.inner)

    @property
    def predicts_ratings(self) -> bool:
        return bool(getattr(self.settings.model, "predicts_ratings", True))

    @property
    def claims(self) -> frozenset[str]:
        settings = self.settings
        kind = kind_named(settings.kind)
        return kind.user_claims if settings.item_shrinkage else kind.user_claims | kind.item_claims

    def links(self, blocks: Blocks) -> Blocks:
        return kind_named(self.kind).links(blocks)

    def similar_items(self, items: Any, n: int = 10) -> Table:
        return self.inner.similar_items(items, n)

    def learn(self, training: TrainingStatistics) -> Wrapped:
        form = canonicalize(training.ratings, self.kind, self.item_shrinkage, _TOL)
        return Wrapped(form, unfitted_copy(as_model(self.model)).fit(form.ratings).scorer)
