"""How well a fitted model predicts, and ranks, held-out ratings."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError, InputTypeError
from consistent_core.evaluation.averages import Average
from consistent_core.evaluation.list_quality import ListEvaluator, ListRules
from consistent_core.models.base import Model, model_of
from consistent_core.models.scorer import Scorer
from consistent_core.models.wrappers.foreign import Foreign, checked_output
from consistent_core.runtime.arrays import Array


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A figure is None if it was not asked for or does not exist."""

    ratings: int
    fallbacks: int | None = None  # test ratings of a user or an item without training ratings
    rmse: float | None = None
    mae: float | None = None
    n: int | None = None
    threshold: float | None = None
    users: int | None = None  # with a relevant test rating
    precision: float | None = None
    recall: float | None = None
    ndcg: float | None = None
    aggregate_diversity: float | None = None
    individual_diversity: float | None = None

    def to_dict(self) -> dict[str, Any]:
        """The figures that exist, ready for JSON."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __repr__(self) -> str:
        lines = []
        if self.rmse is not None:
            fallbacks = "" if self.fallbacks is None else f" ({self.fallbacks:,} fallbacks)"
            errors = f"RMSE {self.rmse:#.4g}, MAE {self.mae:#.4g}"
            lines.append(f"{errors} on {self.ratings:,} ratings{fallbacks}")
        if self.n is not None:
            lines += [
                f"Top {self.n:,}: precision {_shown(self.precision)}, "
                f"recall {_shown(self.recall)}, NDCG {_shown(self.ndcg)} "
                f"for {self.users:,} users (relevance threshold {self.threshold:g})",
                f"Diversity: aggregate {_shown(self.aggregate_diversity)}, "
                f"individual {_shown(self.individual_diversity)}",
            ]
        return "\n".join(lines)


def evaluate(
    model: Any,
    test: Any,
    n: int | None = None,
    *,
    threshold: float | None = None,
    familiarity: float = 1.0,
    items: Any = None,
    train: Any = None,
    all_users: bool = False,
) -> Evaluation:
    """The errors of a fitted model's clipped predictions, and with `n` the quality of its lists.

    Parameters
    ----------
    model : a fitted model, or your own object with `predict(users, items)`
    test : Ratings, or anything that `fit` takes
        Held-out ratings, as from `split`, at random or by time.
    n : int, default=None
        The length of the lists to judge; None judges no lists.
    threshold : float, default=None
        The least test rating that is relevant: by default 4 on five stars, and any event.
    familiarity : float, default=1.0
        As in `recommend`. An object of your own is ranked by its own scores alone.
    items : sequence of ids, default=None
        The candidates; by default all the training items.
    train : Ratings, default=None
        What your own object was fitted to. Without it there is no clipping, fallback or list.
    all_users : bool, default=False
        Whether the diversities also cover the lists of users who have no test rating.
    """
    test = as_test_ratings(test)
    if n is None and not getattr(model, "predicts_ratings", True):
        raise InputError(
            f"{model!r} only ranks items, so it has no RMSE; ask for ranking metrics with n=10"
        )
    if not isinstance(model, Model):
        if train is None:
            return _evaluate_unaided(model, test, n)
        model = _adopted(model, as_ratings(train))
    scorer = model.scorer
    rules = ListRules.checked(n, threshold, items, scorer.training, test)
    fallbacks, averages = measure_errors(scorer, test)
    facts: dict[str, Any] = {}
    if rules is not None:
        averages |= ListEvaluator(scorer.training, scorer.ratings.items, test, rules).measure(
            model_of(scorer), familiarity, all_users
        )
        users = int(averages["precision"].counts.sum())
        facts = {"n": rules.n, "threshold": rules.threshold, "users": users}
    return Evaluation(test.nnz, fallbacks, **facts, **_values(averages))


def measure_errors(scorer: Scorer[Any, Any], test: Ratings) -> tuple[int, dict[str, Average]]:
    """The count of fallbacks, and RMSE and MAE by test user unless the model only ranks."""
    cells, served = test.by_user, scorer.ratings
    rows, columns = scorer.known(
        served.users.positions(test.user_ids), scorer.catalogue.positions(test.item_ids)
    )
    rows, columns = rows.repeat(cells.row_counts), columns[cells.indices]
    fallbacks = int(np.count_nonzero((rows | columns) < 0))
    if not scorer.predicts_ratings:
        return fallbacks, {}
    predictions = scorer.predict(rows, columns)
    return fallbacks, _errors(predictions.clip(*scorer.training.extremes, out=predictions), test)


def as_test_ratings(data: Any) -> Ratings:
    if not (test := as_ratings(data)).nnz:
        raise InputError("there are no test ratings")
    return test


def _errors(predictions: Array, test: Ratings) -> dict[str, Average]:
    cells = test.by_user
    counts, errors = cells.row_counts, np.abs(predictions - cells.values)
    tested, totals = counts > 0, np.zeros((2, counts.size))
    totals[0, tested] = np.add.reduceat(errors, cells.indptr[:-1][tested])
    totals[1, tested] = np.add.reduceat(np.square(errors, out=errors), cells.indptr[:-1][tested])
    return {"rmse": Average(totals[1], counts, root=True), "mae": Average(totals[0], counts)}


def _values(averages: dict[str, Average]) -> dict[str, Any]:
    return {name: average.value for name, average in averages.items()}


def _evaluate_unaided(model: Any, test: Ratings, n: int | None) -> Evaluation:
    if isinstance(model, type) or not callable(getattr(model, "predict", None)):
        raise InputTypeError(f"expected a fitted model with predict(users, items), not {model!r}")
    if n is not None:
        raise InputError(
            f"lists for a {type(model).__name__} need train=, the ratings it was fitted to"
        )
    users, items, values = test.to_triples()
    predictions = checked_output(model.predict(users, items), values.shape, test.describe_cell)
    return Evaluation(test.nnz, **_values(_errors(predictions, test)))


def _adopted(estimator: Any, train: Ratings) -> Model[Any]:
    """The caller's fitted object as a model, without a copy or a refit."""
    settings = Foreign(estimator, show_ids=True)
    return model_of(settings.scorer_for(TrainingStatistics(train), estimator))


def _shown(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:.4f}"
