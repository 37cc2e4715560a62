"""The wrapper that makes any model consistent."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from consistent_core.canonical.form import Form
from consistent_core.canonical.kind import kind_named
from consistent_core.canonical.typos import robust_fold_in, robust_form
from consistent_core.data.blocks import Blocks
from consistent_core.data.catalogue import Catalogue
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import check_number
from consistent_core.kernels.offsets import subtract_columns
from consistent_core.lists.source import ListTerms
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
    floor: float | None = None  # of canonical scores
    typo_limit: float | None = None  # see `robust_form`
    sees_col: bool = False  # whether `inner` is given, and so predicts, col + C


class ConsistentScorer(Scorer["Consistent", Wrapped]):
    state_type = Wrapped

    def fold_in_state(self, ratings: Ratings) -> Wrapped:
        state = self.state
        form = robust_fold_in(state.form, state.typo_limit, ratings)
        return replace(state, form=form, inner=state.inner.serving(_shown(form, state.sees_col)))

    @property
    def needs_ratings(self) -> bool:
        return self.state.inner.needs_ratings

    def state_without_others(self) -> Wrapped:
        return replace(self.state, inner=self.state.inner.without_others())

    @property
    def catalogue(self) -> Catalogue:
        return _catalogue(self.training, self.state)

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

        def unknown_user(columns: Array) -> Array:
            values = form.neutral + _new_item_parts(self.training, self.state)[columns]
            return form.restore_positions(unknown, self.catalogue.in_matrix(columns), values)

        return Fallback(
            unknown_user,
            lambda rows: form.restore_positions(rows, unknown, form.neutral),
            lambda: form.restore_positions(unknown, unknown, form.neutral).item(),
        )

    def parts(self, rows: Array, columns: Array, predictions: Array) -> dict[str, Array]:
        if not self.predicts_ratings:
            return {}
        form, known = self.state.form, (rows >= 0) & (columns >= 0)
        scores = self._canonical(columns, self.state.inner.predict(rows, columns))
        canonical = np.where(known, scores, form.neutral)
        return {**form.parts(rows, self.catalogue.in_matrix(columns)), "canonical": canonical}

    def list_terms(self) -> ListTerms:
        form, inner = self.state.form, self.state.inner
        if not self.predicts_ratings:
            return inner.list_terms()
        col = self.catalogue.padded(form.col, form.neutral)
        gain, offset = (None, 0.0) if self.state.sees_col else form.rules.item_part(col)
        return ListTerms(
            inner.factors,
            inner.score_pairs,
            inner.score_users,
            self._restore,
            newcomer=lambda: col - form.neutral + _new_item_parts(self.training, self.state),
            spread=inner.training.spread,
            gain=gain,
            offset=offset,
        )

    @property
    def uses_learned_lists(self) -> bool:
        return self.predicts_ratings or self.state.inner.uses_learned_lists

    @property
    def list_ratings(self) -> Ratings:
        return self.ratings if self.predicts_ratings else self.state.inner.list_ratings

    def _restore(self, rows: Array, columns: Array, scores: Array) -> Array:
        if not self.predicts_ratings:
            return scores
        canonical = self._canonical(columns, scores)
        return self.state.form.restore_positions(rows, self.catalogue.in_matrix(columns), canonical)

    def _canonical(self, columns: Array, scores: Array) -> Array:
        state = self.state
        if state.sees_col:
            return scores - self.catalogue.padded(state.form.col, state.form.neutral)[columns]
        return scores if state.floor is None else np.maximum(scores, state.floor)


@dataclass(eq=False)
class Consistent(Model[Wrapped]):
    """Fit a deep copy of `model` to the canonical form of the ratings, and restore its predictions.

    A rating that is far out of line, such as 55 stars, is kept from bending the form. Under "unit"
    no prediction is negative. Scores that only rank are not restored.

    Parameters
    ----------
    model : one of this package's, or any object with fit(ratings) and predict(users, items)
    kind : {"shift", "unit", "affine", "order"}, default="shift"
        What a user may do to their ratings without moving anybody else: add a constant, multiply
        by one, both, or anything that keeps their order.
    item_shrinkage : float, default=5.0
        Draws each item's offset toward neutral, as that many neutral ratings would. 0 is the
        published method, which under "shift" and "unit" is consistent for items too.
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

    def scorer_for(
        self, training: TrainingStatistics, state: Wrapped, ratings: Ratings | None = None
    ) -> Scorer[Any, Wrapped]:
        """If the scores are the inner model's as they are, so are the lists."""
        scorer = super().scorer_for(training, state, ratings)
        return scorer if self.predicts_ratings else replace(scorer, lists=state.inner.lists)

    def links(self, blocks: Blocks) -> Blocks:
        return kind_named(self.kind).links(blocks)

    def learn(self, training: TrainingStatistics) -> Wrapped:
        form, typo_limit = robust_form(training.ratings, self.kind, self.item_shrinkage, _TOL)
        model, rules = unfitted_copy(as_model(self.model)), form.rules
        # A model that finds the users' levels by itself also weighs the items' offsets better than
        # least squares do. They are left in for it, unless the guarantee for items needs them out.
        finds_levels = model.predicts_ratings and "user_shift" in model.claims & rules.user_claims
        sees_col = finds_levels and not self.claims & rules.item_claims
        inner = model.fit(_shown(form, sees_col)).scorer
        return Wrapped(form, inner, rules.floor, typo_limit, sees_col)


@per_fit
def _catalogue(training: TrainingStatistics, state: Wrapped) -> Catalogue:
    """The form knows every rated item, even one that the inner model was fitted without."""
    inner = state.inner.catalogue
    return Catalogue(inner.columns, training.counts, inner.ids[inner.is_new])


@per_fit
def _new_item_parts(training: TrainingStatistics, state: Wrapped) -> Array:
    """How far above neutral the average user puts each new item, whose `col` is neutral."""
    catalogue = _catalogue(training, state)
    if not catalogue.has_new:
        return np.zeros(len(catalogue))
    centre = np.average(state.form.col, weights=training.counts) if state.sees_col else 0.0
    return catalogue.is_new * (state.inner.list_terms().newcomer() + centre)


def _shown(form: Form, with_col: bool) -> Ratings:
    """The ratings that the inner model is given."""
    if not with_col:
        return form.ratings
    cells = form.ratings.blocks.map(subtract_columns, -form.col, 1.0)
    return replace(form.ratings, blocks=cells, canonical=None)
