"""Several models on the same splits and the same candidates, in one table."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings, as_ratings
from consistent_core.data.splits import fold_splits, split
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, InputTypeError, check_choice, check_number
from consistent_core.evaluation.averages import Average
from consistent_core.evaluation.list_quality import ListEvaluator, ListRules
from consistent_core.evaluation.metrics import as_test_ratings, measure_errors
from consistent_core.evaluation.popularity import Popularity
from consistent_core.models.base import Model, unfitted_copy
from consistent_core.models.wrappers.foreign import as_model
from consistent_core.runtime.progress import Progress, report, reporting_to

_FOLDS = 5
_HELD_OUT = 0.2
_POPULARITY = "popularity"
_ERRORS = {"rmse": "RMSE", "mae": "MAE"}
_LIST_SCORES = {"precision": "precision", "recall": "recall", "ndcg": "NDCG"}
_DIVERSITIES = {"aggregate_diversity": "agg. div.", "individual_diversity": "ind. div."}


class Comparison(Table):
    """A row for each model; NaN where a figure does not exist.

    A column such as `rmse_se` is the standard error of the difference from that column's best.
    `protocol`, `ratings` (how many were tested), `n` and `threshold` say what was measured.
    """

    def to_records(self) -> list[dict[str, Any]]:
        """The rows as dicts, ready for JSON: None stands where a figure does not exist."""
        facts = {"ratings": self.ratings}
        if self.n is not None:
            facts |= {"n": self.n, "threshold": self.threshold}
        return [
            {name: _or_none(column.item(k)) for name, column in self.columns.items()} | facts
            for k in range(len(self))
        ]

    def __repr__(self) -> str:
        shown = {"model": self.model}
        for name, title in (_ERRORS | _LIST_SCORES | _DIVERSITIES).items():
            if name in self.columns and not np.isnan(self[name]).all():
                shown[title] = np.array(self._cells(name))
        shown |= {"seconds": np.char.mod("%.2f", self.seconds), "fallbacks": self.fallbacks}
        lines = [f"{self.protocol}: {self.ratings:,} test ratings"]
        if self.n is not None:
            lines[0] += f"; top {self.n:,}, relevance threshold {self.threshold:g}"
        lines.append(Table(shown).to_text())
        if len(self) > 1:
            lines.append("* is the best; (...) is the paired standard error of the gap to it")
        return "\n".join(lines)

    def _cells(self, name: str) -> list[str]:
        style = "#.4g" if name in _ERRORS else ".4f"
        cells = ["-" if np.isnan(value) else format(value, style) for value in self[name]]
        if name in _DIVERSITIES or np.count_nonzero(~np.isnan(self[name])) < 2:
            return cells
        best = _best(name, self[name])
        notes = ["" if np.isnan(error) else f"({error:.2g})" for error in self[f"{name}_se"]]
        notes[best] = "*"
        width = max(map(len, notes))
        return [f"{cell} {note:<{width}}" for cell, note in zip(cells, notes, strict=True)]


def compare(
    models: Mapping[str, Any],
    ratings: Any,
    folds: int | None = None,
    *,
    test: Any = None,
    per_user: bool = False,
    by: str = "random",
    n: int | None = 10,
    threshold: float | None = None,
    familiarity: float = 1.0,
    items: Any = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Cross-validate copies of the named models, which may be any objects with fit and predict.

    Parameters
    ----------
    models : dict of models by name
    ratings : Ratings, or anything that `fit` takes
    folds : int, default=None
        The folds of the cross-validation: 5, unless `test` or by="time" asks for one split.
    test : Ratings, float or int, default=None
        The test ratings, or the share or number that `split` holds out; 0.2 if by time.
    per_user : bool, default=False
    by : {"random", "time"}, default="random"
        Both as in `split`.
    n : int or None, default=10
        The length of the lists; None leaves them out, and with them the popularity row.
    threshold, familiarity, items
        As in `evaluate`.
    seed : int, default=0
        For the splits.
    progress : callable, default=None
        Hears of each step, as progress(stage, done, total).
    """
    entrants = _entrants(models, check_number("familiarity", familiarity), n is not None)
    ratings = as_ratings(ratings)
    protocol, parts, folds, tested = _splits(ratings, folds, test, per_user, by, seed)
    rules = ListRules.checked(n, threshold, items, TrainingStatistics(ratings), tested)
    with reporting_to(progress):
        for fold, (train, held_out) in enumerate(parts):
            training = TrainingStatistics(train)
            evaluator = ListEvaluator(training, train.items, held_out, rules) if rules else None
            for k, entrant in enumerate(entrants):
                report("comparison", fold * len(entrants) + k, folds * len(entrants))
                entrant.run(train, held_out, evaluator)
        report("comparison", folds * len(entrants), folds * len(entrants))
    return Comparison(
        _columns(entrants, [*_ERRORS, *(_LIST_SCORES | _DIVERSITIES if rules else ())]),
        protocol=protocol,
        ratings=tested.nnz,
        n=rules and rules.n,
        threshold=rules and rules.threshold,
    )


def _splits(
    ratings: Ratings, folds: int | None, test: Any, per_user: bool, by: str, seed: int
) -> tuple[str, Iterable[tuple[Ratings, Ratings]], int, Ratings]:
    """The protocol's name, each (train, test), how many there are, and all that gets tested."""
    by_time = check_choice("by", by, ("random", "time")) == "time"
    if by_time and test is None:
        if folds is not None:
            raise InputError("folds are drawn at random, so they cannot go with a split by time")
        test = _HELD_OUT
    is_amount = isinstance(test, Real)
    if is_amount:
        train, tested = split(ratings, test, seed, per_user, by)
        timed = "Each user's latest ratings" if per_user else "One split by time"
        return timed if by_time else "One held-out split", [(train, tested)], 1, tested
    if per_user or by_time:
        asked = "by='time'" if by_time else "per_user"
        raise InputError(f"{asked} needs a share or a number to hold out, such as test=0.2")
    if test is not None:
        tested = as_test_ratings(test)
        return "Given test set", [(ratings, tested)], 1, tested
    folds = _FOLDS if folds is None else folds
    return f"{folds}-fold cross-validation", fold_splits(ratings, folds, seed), folds, ratings


@dataclass
class _Entrant:
    """One model, and its results pooled over the folds so far."""

    name: str
    model: Model[Any]
    familiarity: float
    averages: dict[str, Average] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    fallbacks: int = 0

    def run(self, train: Ratings, test: Ratings, evaluator: ListEvaluator | None) -> None:
        try:
            model, started = unfitted_copy(self.model), time.perf_counter()
            fallbacks, averages = measure_errors(model.fit(train).scorer, test)
            if evaluator is not None:
                averages |= evaluator.measure(model, self.familiarity)
        except Exception as error:
            error.add_note(f"This came from the model {self.name!r}.")
            raise
        self.seconds.append(time.perf_counter() - started)
        self.fallbacks += fallbacks
        for name, average in averages.items():
            self.averages[name] = (
                average + self.averages[name] if name in self.averages else average
            )


def _entrants(models: Any, familiarity: float, with_lists: bool) -> list[_Entrant]:
    if not isinstance(models, Mapping) or not models:
        raise InputTypeError(
            f"models must be a dict of named models, such as {{'svd': SVD()}}, not {models!r}"
        )
    entrants = [
        _Entrant(str(name), unfitted_copy(as_model(model, show_ids=True)), familiarity)
        for name, model in models.items()
    ]
    for entrant in entrants:
        if not (with_lists or entrant.model.predicts_ratings):
            raise InputError(f"{entrant.name!r} only ranks items, so it needs lists: give n")
    if with_lists:
        name = _POPULARITY
        while name in models:
            name += " (built in)"
        entrants.append(_Entrant(name, Popularity(), familiarity=0.0))
    return entrants


def _columns(entrants: list[_Entrant], metrics: list[str]) -> dict[str, Any]:
    columns = {"model": np.array([entrant.name for entrant in entrants], object)}
    for name in metrics:
        averages = [entrant.averages.get(name) for entrant in entrants]
        columns[name] = np.array([average and average.value for average in averages], float)
        if name not in _DIVERSITIES:
            best = averages[_best(name, columns[name])]
            errors = [average and best and average.paired_error(best) for average in averages]
            columns[f"{name}_se"] = np.array(errors, float)
    # The median, since the first fold may include compilation.
    columns["seconds"] = np.array([np.median(entrant.seconds) for entrant in entrants])
    columns["fallbacks"] = np.array([entrant.fallbacks for entrant in entrants])
    return columns


def _best(metric: str, values: Any) -> int:
    losses = values if metric in _ERRORS else -values
    return int(np.nan_to_num(losses, nan=np.inf).argmin())


def _or_none(value: Any) -> Any:
    return None if value != value else value
