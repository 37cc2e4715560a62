"""The filled matrix projected on its leading singular vectors, and what each rank achieves."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from consistent_core.canonical.form import Form
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.kernels.ranks import sum_errors_by_rank
from consistent_core.linalg.factors import Factors
from consistent_core.linalg.matrices import Sparse, power_of_two_scale
from consistent_core.linalg.svd import determined_rank, leading_right_vectors
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_slices
from consistent_core.storage.state import Axes

_FLOAT32_LEVEL = 100  # ratings further from 0 than this many times their range need float64


@dataclass(frozen=True, eq=False)
class Projection(Factors):
    """F V V' for the filled matrix F, where V is `item`.

    The fill's share is `col`, which float64 keeps exact; `fill_factors` is the fill times V.
    """

    fill_factors: Annotated[Array, Axes("rank")]
    singular_values: Annotated[Array, Axes("rank")]

    def leading(self, rank: int) -> "Projection":
        """The projection on the first `rank` vectors only."""
        user, item = (np.ascontiguousarray(side[:, :rank]) for side in (self.user, self.item))
        fill_factors, values = self.fill_factors[:rank], self.singular_values[:rank]
        return Projection(
            self.row, item @ fill_factors, user, item, self.scale, fill_factors, values
        )

    def ranks(self) -> Array:
        """The ranks, up to this one, that do not cut through tied singular values."""
        values, dtype = self.singular_values, self.item.dtype
        every = range(1, values.size + 1)
        return np.array([k for k in every if determined_rank(values, k, dtype) == k], np.int64)

    def error_sums(
        self,
        pairs: tuple[Array, Array],
        actual: Array,
        form: Form | None,
        mean: float,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> Array:
        """The sums of squared and of absolute errors at ranks 1, 2, ..., as two rows.

        Predictions are restored by `form`, if there is one, and clipped. In the `pairs`, -1 is
        unknown; without a form, an unknown item is predicted at the `mean`.
        """
        rows, columns = pairs
        if form is None:
            bases, gains = np.where(columns < 0, mean, 0.0), (columns >= 0).astype(np.float64)
        else:
            bases, gains = form.restoring_line(rows, columns)
        factors = self.user, self.item, self.fill_factors, float(self.scale)
        cells = rows, np.maximum(columns, 0), bases, gains, actual
        parts = run_slices(
            lambda part: sum_errors_by_rank(factors, *(a[part] for a in cells), bounds),
            actual.size,
            cost=1 + self.fill_factors.size,
        )
        return np.sum(parts, axis=0)

    def energies(self, training: TrainingStatistics) -> Array:
        """1 - |F - its approximation|^2 / |F - the fill|^2 at ranks 1, 2, ...

        With F = R + 1 f', the parts are taken one by one, since f may dwarf R.
        """
        cells, fill = training.ratings.by_user, training.fill
        residuals = cells.values - fill[cells.indices]
        total = residuals @ residuals
        if total == 0:
            return np.ones(self.fill_factors.size)
        sums = np.bincount(cells.indices, residuals, fill.size)
        kept = (
            self.scale**2 * np.einsum("uk,uk->k", self.user, self.user, dtype=np.float64).cumsum()
        )
        missed = fill.copy()
        for k, vector in enumerate(self.item.T):
            missed -= self.fill_factors[k] * vector.astype(np.float64)
            kept[k] -= missed @ (2 * sums + cells.shape[0] * missed)
        return kept / total


def project(
    training: TrainingStatistics, rank: int, tol: float, dtype: Any, seed: int
) -> Projection:
    """The best approximation within `rank` to the matrix that `Fill` completes."""
    fill, (low, high) = training.fill, training.extremes
    level, span = np.abs(fill).max(), max(high, fill.max()) - min(low, fill.min())
    precision = np.float64 if level > _FLOAT32_LEVEL * span else np.dtype(dtype).type
    scale = power_of_two_scale(max(span, 1e-6 * level))
    filled = Sparse(training.ratings.blocks, precision, scale, fill if level else None)
    values, vectors = leading_right_vectors(filled, rank, tol, seed)
    item = np.ascontiguousarray(vectors, precision)
    user, fill_factors = np.ascontiguousarray(filled.sparse_part_times(item)), fill @ item
    return Projection(
        np.zeros(len(user)),
        item @ fill_factors,
        user,
        item,
        1 / scale,
        fill_factors,
        values / scale,
    )
