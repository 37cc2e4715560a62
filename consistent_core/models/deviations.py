"""Ratings less each user's mean, and how small such a deviation can be and still be real."""

import numpy as np

from consistent_core.canonical.solver import remove_offsets
from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.statistics import TrainingStatistics, spread_unit
from consistent_core.runtime.arrays import Array


def deviations(users: LocalBlocks) -> LocalBlocks:
    """The ratings less each user's mean."""
    return remove_offsets(users, np.zeros(users.shape[1]))[1].local


def scaled_deviations(users: LocalBlocks, training: TrainingStatistics) -> LocalBlocks:
    """`deviations` over `deviation_unit`."""
    centred = deviations(users)
    return centred.with_values(centred.values / deviation_unit(training))


def deviation_unit(training: TrainingStatistics) -> float:
    """The standard deviation of the training deviations, unless that is only rounding."""
    return spread_unit(training.spread, training.size)


def noise_level(training: TrainingStatistics) -> float:
    """A deviation up to this size may be the error of a canonical form, or of float64."""
    return 1e-6 * training.spread + 1e-13 * training.size


def damped_average(sums: Array, damping: float, prior: Array | float = 0.0) -> Array:
    """sums[0] / sums[1], had `prior` been counted with the weight `damping`; `prior` if 0 / 0."""
    weighted, total = sums
    return prior + (weighted - total * prior) / (total + max(damping, 1e-30))
