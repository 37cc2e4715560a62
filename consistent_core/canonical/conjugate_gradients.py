"""Preconditioned conjugate gradients for the normal equations of offsets."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from consistent_core.errors import ConvergenceError
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import serial_blas

Operator = Callable[[Array], Array]

MOST_STEPS = 10_000
ROUNDING = 1e-14  # relative to the data: no residual can be trusted below this
_WINDOW = 6  # steps over which the rate of convergence is measured
_PATIENCE = 120  # steps that cost about as much as building and using a stronger preconditioner


@dataclass(frozen=True)
class NormalEquations:
    """times(x) = rhs, where `times` is positive semi-definite."""

    times: Operator
    rhs: Array
    weights: Array  # positive: what turns each unknown's residual into a mean
    squares: float  # the least-squares objective at x = 0
    observations: int


def conjugate_gradients(
    system: NormalEquations, tol: float, stronger: Callable[[], Operator] | None = None
) -> tuple[Array, float]:
    """Solve until each residual mean is within `tol` of the size of what the fit leaves.

    Returns x and that size, a root mean square. The weights precondition; if they prove slow,
    `stronger` is called for a better preconditioner.
    """
    with serial_blas():
        return _iterate(system, tol, stronger)


def rounding_of(x: Array) -> float:
    """What rounding in the products with `x` can leave in a residual, all of it in one place."""
    return 1e-15 * math.sqrt(x @ x)


def _iterate(
    system: NormalEquations, tol: float, stronger: Callable[[], Operator] | None
) -> tuple[Array, float]:
    x, residual, left = np.zeros_like(system.rhs), system.rhs.copy(), system.squares
    floor = ROUNDING * math.sqrt(system.squares / system.observations)
    inverse_weights, direction = 1 / system.weights, np.zeros_like(x)
    precondition: Operator | None = None
    errors: list[float] = []
    previous = math.inf
    for step in range(MOST_STEPS):
        means = residual * inverse_weights
        size = math.sqrt(max(left, 0) / system.observations)
        error, target = max(means.max(), -means.min()), max(tol * size, floor, rounding_of(x))
        if error <= target:
            return x, size
        report("canonical form", step)
        errors.append(error)
        if stronger and not precondition and _steps_to_go(errors, target) > _PATIENCE:
            precondition, previous = stronger(), math.inf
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
    raise ConvergenceError(
        f"the canonical form did not converge: after {len(errors):,} steps a mean of {error:.1e} "
        f"is left, and the target is {target:.1e}; try a larger tol, or item_shrinkage"
    )


def _steps_to_go(errors: list[float], target: float) -> float:
    if len(errors) <= 2 * _WINDOW:
        return 0
    gain = math.log(min(errors[:-_WINDOW]) / min(errors)) / _WINDOW
    return math.log(min(errors) / target) / gain if gain > 0 else math.inf
