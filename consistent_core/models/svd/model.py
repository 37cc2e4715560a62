"""Completion by the truncated SVD of the filled matrix."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError, check_count, check_number
from consistent_core.linalg.matrices import Sparse
from consistent_core.models.base import Model
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.models.svd.fill import fill_fallback
from consistent_core.models.svd.projection import Projection, project
from consistent_core.models.svd.rank_choice import by_energy, by_validation


class SVDScorer(Scorer["SVD", Projection]):
    state_type = Projection

    def fold_in_state(self, ratings: Ratings) -> Projection:
        state = self.state
        filled = Sparse(ratings.blocks, state.item.dtype, 1 / state.scale, self.training.fill)
        user = np.ascontiguousarray(filled.sparse_part_times(state.item))
        return replace(state, row=np.zeros(len(user)), user=user)

    @property
    def fallback(self) -> Fallback:
        return fill_fallback(self.training, self.state)


@dataclass(eq=False)
class SVD(Model[Projection]):
    """The best approximation of the given rank to the matrix that `Fill` completes.

    For the filled matrix F with leading right singular vectors V, it predicts F V V'. A new
    user's filled row is projected in the same way. The rank is lowered to the matrix's own, and
    to the last gap if it would cut through tied singular values.

    Parameters
    ----------
    rank : int or "auto", default=25
        "auto" takes the rank with the least error on held-out ratings. See `chosen_rank`.
    tol : float, default=1e-6
        The relative accuracy of the singular values.
    dtype : {"float32", "float64"}, default="float32"
    seed : int, default=0
        Draws the starting vectors and the held-out ratings.
    target_rmse : float, default=None
        With "auto", take the smallest rank whose held-out RMSE is at most this.
    energy : float, default=None
        With "auto", take the smallest rank that keeps this share of the ratings' squared distance
        from the fill.
    max_rank : int, default=500
        The most that "auto" tries.
    """

    rank: int | str = 25
    tol: float = 1e-6
    dtype: Any = "float32"
    seed: int = 0
    target_rmse: float | None = None
    energy: float | None = None
    max_rank: int = 500

    scorer_type = SVDScorer
    fits_by_blocks = True

    def check_settings(self) -> None:
        if not isinstance(self.rank, str):
            check_count("rank", self.rank)
        elif self.rank != "auto":
            raise InputError(f"rank must be a whole number or 'auto', not {self.rank!r}")
        check_number("tol", self.tol, positive=True)
        check_count("seed", self.seed, least=0)
        if self.dtype not in ("float32", "float64", np.float32, np.float64):
            raise InputError(f"dtype must be 'float32' or 'float64', not {self.dtype!r}")
        self.dtype = np.dtype(self.dtype).name
        check_count("max_rank", self.max_rank)
        rules = [name for name in ("target_rmse", "energy") if getattr(self, name) is not None]
        if len(rules) > 1:
            raise InputError("give target_rmse or energy, not both")
        for name in rules:
            check_number(name, getattr(self, name), positive=True)
            if self.rank != "auto":
                raise InputError(f"{name} chooses the rank, so it needs rank='auto'")
        if self.energy is not None and self.energy > 1:
            raise InputError(f"energy is a share, at most 1, not {self.energy!r}")

    @property
    def chosen_rank(self) -> int:
        """The rank of the fit. A wrapped model has it as `inner.chosen_rank`."""
        return self.state.item.shape[1]

    def learn(self, training: TrainingStatistics) -> Projection:
        ratings = training.ratings
        if self.energy is not None:
            return by_energy(training, self._project, self.max_rank, self.energy)
        rank = self.rank
        if isinstance(rank, str):
            rank = by_validation(ratings, self._project, self.max_rank, self.seed, self.target_rmse)
        return self._project(training, rank)

    def _project(self, training: TrainingStatistics, rank: int) -> Projection:
        return project(training, rank, self.tol, self.dtype, self.seed)
