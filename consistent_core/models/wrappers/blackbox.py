"""Anybody's dense completion function as a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError, InputTypeError, check_choice
from consistent_core.models.base import Model
from consistent_core.models.scorer import Scorer
from consistent_core.models.wrappers.foreign import checked_output
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory


class TableScorer(Scorer["Blackbox", Array]):
    def fold_in_state(self, ratings: Ratings) -> Array:
        function = self.settings.function
        if not hasattr(function, "fold_in"):
            raise InputError("this blackbox cannot serve new users: its function has no fold_in")
        return self.settings.completed(function.fold_in, ratings, self.training)

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        return self.state[rows, columns]

    def score_users(self, rows: Array) -> Array:
        return self.state[rows]


@dataclass(eq=False)
class Blackbox(Model[Array]):
    """Hand a dense array, without empty rows or columns, to `function`, and take one back.

    Missing cells are NaN, or with missing="fill" what `Fill` predicts. To serve new users,
    `function` needs a method `fold_in`, which completes their rows of the same columns.

    Parameters
    ----------
    function : callable
        From a dense array to one of the same shape.
    missing : {"nan", "fill"}, default="nan"
    """

    function: Callable[[Array], Any]
    missing: str = "nan"

    scorer_type = TableScorer

    def check_settings(self) -> None:
        if not callable(self.function):
            raise InputTypeError(f"Blackbox needs a function, not {type(self.function).__name__}")
        check_choice("missing", self.missing, ("nan", "fill"))

    @property
    def is_callers_own(self) -> bool:
        return True

    def learn(self, training: TrainingStatistics) -> Array:
        return self.completed(self.function, training.ratings, training)

    def completed(
        self, function: Callable[[Array], Any], ratings: Ratings, training: TrainingStatistics
    ) -> Array:
        cells, (height, width) = ratings.by_user, ratings.shape
        require_memory(24 * height * width, f"a blackbox on a dense {height:,} x {width:,} matrix")
        full = np.empty((height, width))
        full[:] = np.nan if self.missing == "nan" else training.fill
        full[cells.row_positions(), cells.indices] = cells.values
        rows, columns = np.flatnonzero(cells.row_counts), np.flatnonzero(training.counts)
        shown = full[np.ix_(rows, columns)]
        full[:] = 0

        def describe(row: int, column: int) -> str:
            return f"{ratings.users.name(rows[row])}, {ratings.items.name(columns[column])}"

        if rows.size:
            full[np.ix_(rows, columns)] = checked_output(function(shown), shown.shape, describe)
        return full
