"""How much judges, entries and noise vary: restricted maximum likelihood with a weak prior.

The search is Newton's method with the average information, on the logarithms of the two ratios
to the noise's variance, which is profiled out. The prior is flat wherever the marks say anything.
It rules out a ratio of 0, which would tie every entry, and noise of 0 on the word of a few marks.
"""

from typing import NamedTuple

import numpy as np

from consistent_core.judges.factored import FactoredRidge
from consistent_core.judges.ridge import ENTRIES, Design, Ridge
from consistent_core.judges.sampled import SampledRidge
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report

_MOST_FACTORED = 2_000  # members of the shorter side
_MOST_PAIRS = 2e9  # of marks that share a member of the longer side
_LARGEST_RATIO = 1e6
_PULL = 2e-3  # toward ratios of 1: it decides only where the likelihood is level
_LONGEST_STEP = 3.0
_TOL = 1e-3
_SEARCH_TOL = 1e-6  # of the solves during the search
_MOST_STEPS = 50
_FEW_CHECKS = 30  # degrees of freedom

Bounds = tuple[Array, Array]


class Effects(NamedTuple):
    """The best coefficients of some equations, and the residuals."""

    ridge: Ridge
    coefficients: Array
    residuals: Array
    deviations: list[Array]  # what is penalised on each side, as a vector of coefficients

    @property
    def penalty(self) -> Array:
        return self.ridge.penalties * [part @ part for part in self.deviations]

    @property
    def squares(self) -> float:
        return float(self.residuals @ self.residuals + self.penalty.sum())

    @property
    def noise(self) -> float:
        """Its variance."""
        return self.squares / max(self.residuals.size - 1, 1)


def random_effects(
    design: Design, values: Array, freedom: int, shrinkage: float, penalties: Array | None = None
) -> Effects:
    """Fit `values`, one for each mark. `freedom` is what least squares would leave.

    A `shrinkage` above 0 is the entries' penalty. Given `penalties`, nothing is estimated.
    """
    pairs = np.square(design.rows.row_counts, dtype=float).sum()
    is_small = design.rows.shape[1] <= _MOST_FACTORED and pairs <= _MOST_PAIRS
    ridge_type = FactoredRidge if is_small else SampledRidge
    if penalties is not None:
        return _fit(ridge_type(design, penalties), values)
    bounds = _bounds(design, freedom, shrinkage)
    even = np.clip(np.zeros(2), *bounds)
    if not values.any():
        return _fit(ridge_type(design, np.exp(-even)), values)
    if not is_small or freedom > _FEW_CHECKS:
        return _climb(ridge_type, design, values, even, bounds)
    # Few checks of one mark by another can leave a second peak, with little noise.
    peaks = [_climb(ridge_type, design, values, start, bounds) for start in (even, bounds[1])]
    first, second = map(_deviance, peaks)
    return peaks[1] if second < first - _TOL else peaks[0]


def _climb(
    ridge_type: type[Ridge], design: Design, values: Array, ratios: Array, bounds: Bounds
) -> Effects:
    """The fit at the peak nearest to these logarithms of the ratios."""
    (low, high), step, promised = bounds, np.zeros(2), 0.0
    for done in range(_MOST_STEPS):
        report("variances", done)
        ridge = ridge_type(design, np.exp(-ratios))
        gradient, information = _derivatives(_fit(ridge, values, _SEARCH_TOL))
        gradient -= _PULL * ratios
        slope = float(gradient @ step)
        if slope < -0.5 * promised:  # the last step went well past the top: go back by the secant
            share = promised / (promised - slope)
            move, step, promised = (share - 1) * step, share * step, share * promised
        else:
            # Damping by the room ahead keeps a step short, and stills a ratio that is at its bound.
            room = np.clip(np.where(gradient > 0, high - ratios, ratios - low), 1e-9, _LONGEST_STEP)
            step = np.linalg.solve(information + np.diag(_PULL + np.abs(gradient) / room), gradient)
            move = step = np.clip(ratios + step, low, high) - ratios
            promised = max(float(gradient @ step), 0.0)
        if np.abs(move).max() < _TOL:
            break
        ratios = ratios + move
    return _fit(ridge, values)


def _bounds(design: Design, freedom: int, shrinkage: float) -> Bounds:
    """The least ratio is half the standard error that an estimate of 0 would have."""
    marks = design.cells.nnz
    sizes = np.array([np.count_nonzero(design.counts[side]) for side in design.sides])
    low = 0.5 * np.sqrt(2 / np.maximum(sizes - 1, 1)) * sizes / marks
    high = np.full(2, min(marks * 10.0 ** min(freedom, 6), _LARGEST_RATIO))
    if shrinkage:
        low[ENTRIES] = high[ENTRIES] = 1 / shrinkage
    return np.log(low), np.log(high)


def _fit(ridge: Ridge, values: Array, tol: float = 1e-11) -> Effects:
    design = ridge.design
    coefficients = ridge.solve(design.sums(values), tol)
    deviations = [np.zeros(coefficients.size) for _ in design.sides]
    for part, side in zip(deviations, design.sides, strict=True):
        part[side] = coefficients[side]
    deviations[design.short_side][design.short] -= coefficients[design.short].mean()
    return Effects(ridge, coefficients, values - design.fitted(coefficients), deviations)


def _deviance(fit: Effects) -> float:
    """Minus twice the restricted log-likelihood, with the prior and up to a constant."""
    ridge, design = fit.ridge, fit.ridge.design
    assert isinstance(ridge, FactoredRidge)
    logs = np.log(ridge.penalties)
    determinant = 2 * np.log(ridge.factor.diagonal()).sum() - np.log(ridge.weights).sum()
    determinant -= logs @ design.cells.shape - logs[design.short_side]
    return determinant + (fit.residuals.size - 1) * np.log(fit.squares) + _PULL * logs @ logs


def _derivatives(fit: Effects) -> tuple[Array, Array]:
    """The gradient of the restricted log-likelihood, and the average information."""
    ridge, penalty, noise = fit.ridge, fit.penalty, fit.noise
    pulls = ridge.penalties[:, None] * fit.deviations
    coupling = pulls @ np.transpose([ridge.solve(pull, _TOL) for pull in pulls])
    information = np.diag(penalty) - coupling - np.outer(penalty, penalty / fit.squares)
    return (penalty / noise - ridge.effective_sizes()) / 2, information / (2 * noise)
