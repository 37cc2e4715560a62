"""What FunkSVD and NMF share: their settings, their penalty and the loop over sweeps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.statistics import TrainingStatistics, spread_unit
from consistent_core.errors import ConvergenceError, check_count, check_number
from consistent_core.kernels.gradient import OFFSET, OFFSET_PENALTY, PENALTY
from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.offsets import subtract_columns
from consistent_core.linalg.factors import Factors
from consistent_core.models.base import Model
from consistent_core.models.factor.half_sweep import require_room
from consistent_core.models.factor.tiles import Tiles
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.progress import report

OFFSET_SHRINKAGE = 3.0

# In standard deviations of the ratings.
_START = 0.3  # the length of a row's random start
_USUAL_PEAK = 6  # steps that suit ratings up to this size would overshoot on larger ones
_OUTLIERS = 1e-3  # the share of the ratings that may be capped
_LEAST_NOISE = 0.01
_DIVERGED = 5

_FOLD_IN_PENALTIES = 1e-3, 1e20  # a new user's factors stay unique, and within float32


@dataclass(frozen=True, eq=False)
class GradientFactors(Factors):
    """Factors, and what fold-in needs: a user with n ratings has `penalty` * sqrt(n)."""

    penalty: float


@dataclass(eq=False)
class GradientModel(Model[GradientFactors]):
    """Factors by stochastic gradient descent on ratings in units of their standard deviation.

    The step falls from `learning_rate` to 0 along a parabola. The factors of a row with n ratings,
    on a side whose rows have m on average, bear a penalty of weight

        regularization * noise * sqrt(n m) * (1 / sqrt(m for users) + 1 / sqrt(m for items))

    and less with a low rank, few sweeps or a narrow table, which restrain a fit by themselves.
    That follows the singular values of pure noise, and `noise` is the last sweep's RMSE, so one
    setting suits clean, noisy, dense and sparse data.
    """

    rank: int = 32
    sweeps: int = 20
    learning_rate: float = 0.09
    regularization: float = 0.95
    seed: int = 0

    def check_settings(self) -> None:
        check_count("rank", self.rank)
        check_count("sweeps", self.sweeps)
        check_number("learning_rate", self.learning_rate, positive=True)
        check_number("regularization", self.regularization)
        check_count("seed", self.seed, least=0)

    def _penalty_weight(self, user_root: float, item_root: float) -> float:
        """From the square roots of the mean counts. The reliefs were fitted on validation data."""
        balance = 2 * math.sqrt(user_root * item_root) / (user_root + item_root)
        relief = math.sqrt(self.rank / (self.rank + 2)) * (self.sweeps + 15) / (self.sweeps + 30)
        return self.regularization * relief * balance**0.25 * (1 / user_root + 1 / item_root)

    def _descend(
        self,
        training: TrainingStatistics,
        origin: float,
        unit: float,
        step: Callable[..., float],
        centre: float | None = None,
    ) -> GradientFactors:
        """Fit (ratings - origin) / unit by the kernel `step`, which may take a `centre`."""
        cells, rank = training.ratings.by_user, self.rank
        width = LANES * math.ceil(rank / LANES)
        require_room(cells.shape, rank, copies=3)
        rng, (low, high) = np.random.default_rng(self.seed), training.extremes
        scaled = in_units(cells, np.full(cells.shape[1], origin), unit, np.float32)
        peak = max(high - origin, origin - low) / unit
        if peak > _USUAL_PEAK:
            # The tail of a canonical form is noise, but that of raw amounts may be the signal.
            room = 1 if training.ratings.canonical else 2
            peak = min(peak, _cap_outliers(scaled.values, room))
        tiles = Tiles(scaled, rng)
        first_rate = self.learning_rate / max(1, peak / _USUAL_PEAK)

        counts = cells.row_counts, cells.column_counts
        roots = [math.sqrt(cells.nnz / np.count_nonzero(n)) for n in counts]
        weight = self._penalty_weight(*roots)
        middle = np.where(np.arange(width) < rank, centre or 0, 0).astype(np.float32)
        users, items = (_start((n > 0) & (high > low), middle, rank, rng) for n in counts)
        user_terms, item_terms = (
            _terms(n, weight * root, first_rate) for n, root in zip(counts, roots, strict=True)
        )
        sides, extra = (users, user_terms, items, item_terms), () if centre is None else (middle,)

        noise = 1.0
        for sweep in range(self.sweeps):
            rate = first_rate * (1 - sweep / self.sweeps) ** 2
            with np.errstate(over="ignore"):
                rates = np.float32(rate), np.float32(rate * noise)
            error = math.sqrt(tiles.sweep(step, *sides, *rates, *extra) / cells.nnz)
            if not error < _DIVERGED:
                raise ConvergenceError(
                    f"{type(self).__name__} diverged in sweep {sweep + 1}: try a learning_rate "
                    f"below {self.learning_rate:g}, such as {min(self.learning_rate / 4, 0.05):g}"
                )
            noise = min(max(error, _LEAST_NOISE), 1)
            report("sweeps", sweep + 1, self.sweeps)
        row, col = (unit * terms[:, OFFSET].astype(np.float64) for terms in sides[1::2])
        user, item = (np.ascontiguousarray(table[:, :rank]) for table in (users, items))
        penalty = float(np.clip(weight * roots[0] * noise, *_FOLD_IN_PENALTIES))
        return GradientFactors(origin + row, col, user, item, unit, penalty)


def unit_of(training: TrainingStatistics) -> float:
    """The standard deviation of the training ratings, unless that is only their rounding."""
    return spread_unit(training.deviation, training.size)


def in_units(cells: LocalBlocks, origins: Array, unit: float, dtype: type) -> LocalBlocks:
    """(values - their column's origin) / unit"""
    return cells.map(subtract_columns, origins, 1 / unit, dtype=dtype).local


def _cap_outliers(values: Array, room: float) -> float:
    """Clip, in place, the few sizes over `room` times all the rest, and return the cap.

    They would otherwise set everybody's step.
    """
    sizes, rest = np.abs(values), values.size - 1 - int(_OUTLIERS * values.size)
    sizes.partition(rest)
    cap = max(room * float(sizes[rest]), _USUAL_PEAK)
    values.clip(-cap, cap, out=values)
    return cap


def _start(moving: Array, middle: Array, rank: int, rng: np.random.Generator) -> Array:
    """Rows at `middle`, with noise added to the `moving` ones."""
    noise = rng.random((moving.size, rank), np.float32)
    # Noise that sums to 0 keeps the first predictions level, however far the middle is from 0.
    noise -= noise.mean(axis=1, keepdims=True) if middle[0] else 0.5
    noise *= np.float32(_START * math.sqrt(12 / rank)) * moving[:, None]
    table = aligned_zeros((moving.size, middle.size), np.float32)
    np.add(noise, middle[:rank], out=table[:, :rank])
    return table


def _terms(counts: Array, weight: float, rate: float) -> Array:
    """The kernels' terms. Penalties are capped, so that no step carries a row past its centre."""
    terms, counts = aligned_zeros((counts.size, 4), np.float32), np.maximum(counts, 1)
    most = min(1 / rate, 1e30)
    terms[:, PENALTY] = np.minimum(weight / np.sqrt(counts), most)
    terms[:, OFFSET_PENALTY] = np.minimum(OFFSET_SHRINKAGE / counts, most)
    return terms
