"""Preconditioned conjugate gradients for the normal equations of offsets."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from consistent_core.errors import ConvergenceError
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import serial_blas

Operator = Callable[[Array], Array]

MOST_STEPS = 10_000
ROUNDING = 1e-14  # relative to the data: no residual can be trusted below this
_REBOUND = 100  # a rise of the error by this factor is no longer part of converging
_EASY_STEPS = 4  # the first steps gain much on any pattern
_FEWEST_STEPS = 12  # before the rate of convergence can be measured
_PATIENCE = 130  # steps that cost about as much as building and using a stronger preconditioner


@dataclass(frozen=True)
class NormalEquations:
    """times(x) = rhs, where `times` is positive semi-definite."""

    times: Operator
    rhs: Array
    weights: Array  # positive: what turns each unknown's residual into a mean
    squares: float  # the least-squares objective at x = 0
    observations: int
    scale: float  # the size of the values that were summed, which sets their rounding


def conjugate_gradients(
    system: NormalEquations, tol: float, stronger: Iterator[Operator]
) -> tuple[Array, float]:
    """Solve until each residual mean is within `tol` of the size of what the fit leaves.

    Returns x and that size, a root mean square. The weights precondition at first. Whenever
    the iteration proves slow, it takes the next preconditioner from `stronger`.
    """
    with serial_blas():
        return _iterate(system, tol, stronger)


def rounding_of(x: Array) -> float:
    """What rounding in the products with `x` can leave in a residual, all of it in one place."""
    return 1e-15 * math.sqrt(x @ x)


def _iterate(
    system: NormalEquations, tol: float, stronger: Iterator[Operator]
) -> tuple[Array, float]:
    x, residual, left = np.zeros_like(system.rhs), system.rhs.copy(), system.squares
    floor = ROUNDING * system.scale
    inverse_weights, direction = 1 / system.weights, np.zeros_like(x)
    precondition: Operator | None = None
    errors: list[float] = []
    previous, since = math.inf, 0
    # Long sums may round to more than the floor, and chasing that rounding makes x diverge.
    # So the best x within their worst-case rounding is kept.
    best: tuple[Array, float] | None = None
    best_error = np.finfo(float).eps * system.weights.max(initial=0) * system.scale
    for step in range(MOST_STEPS):
        means = residual * inverse_weights
        size = math.sqrt(max(left, 0) / system.observations)
        error = max(means.max(initial=0), -means.min(initial=0))
        target = max(tol * size, floor, rounding_of(x))
        if error <= target:
            return x, size
        if error <= best_error:
            best, best_error = (x.copy(), size), error
        elif best and error > _REBOUND * best_error:
            break
        report("canonical form", step)
        errors.append(error)
        if _is_slow(errors[since:], target) and (better := next(stronger, None)):
            precondition, previous, since = better, math.inf, step
        improved = precondition(residual) if precondition else means
        progress = float(residual @ improved)
        direction *= progress / previous
        direction += improved
        image = system.times(direction)
        curvature = direction @ image
        if not (curvature > 0 and progress > 0):
            break
        length = progress / curvature
        x += length * direction
        image *= length
        residual -= image
        left -= length * progress
        previous = progress
    if best:
        return best
    raise ConvergenceError(
        f"the canonical form did not converge: after {len(errors):,} steps a mean of {error:.1e} "
        f"is left, and the target is {target:.1e}; try a larger tol, or item_shrinkage"
    )


def _is_slow(errors: list[float], target: float) -> bool:
    """Judged by the rate over the whole run, since one slow direction makes a brief plateau."""
    if len(errors) <= _FEWEST_STEPS:
        return False
    rate = math.log(min(errors[:_EASY_STEPS]) / min(errors)) / (len(errors) - _EASY_STEPS)
    # Steps already spent count too, or a stall near the target would be sat out.
    return math.log(min(errors) / target) > rate * (_PATIENCE - len(errors) / 2)
