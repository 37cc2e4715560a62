"""A second estimate of the items' offsets for sparse data, in which every rating counts alike.

The sampler trusts users whose ratings vary little. Where most ratings are the top mark, those are
the users who give it to everything, and they make all items look the same.
"""

from dataclasses import replace

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.models.bayes.gibbs import Averages
from consistent_core.models.bayes.pooling import Pool, less_tastes, residuals, within_variance
from consistent_core.runtime.arrays import Array

_ROUNDS = 6
_SHARE = 0.7  # of the second estimate; a mix is better than either


def with_steadier_offsets(mean: Averages, cells: LocalBlocks, regressors: Array) -> Averages:
    """`mean` with a mix of both estimates. Every user has two of the `cells` or more."""
    rest = less_tastes(cells, mean.user, mean.item, 1.0)
    change = _SHARE * (_unweighted_offsets(rest, mean.col, regressors) - mean.col)
    row_change = np.bincount(cells.row_positions(), change[cells.indices]) / cells.row_counts
    return replace(mean, row=mean.row - row_change, col=mean.col + change)


def _unweighted_offsets(cells: LocalBlocks, start: Array, regressors: Array) -> Array:
    """By empirical Bayes. The users' levels are free, so no user's shift matters."""
    counts, col, freedom = cells.row_counts, start, 0.0
    # A rating loses the share of its weight that goes into its user's level.
    weights = np.bincount(cells.indices, (1 - 1 / counts).repeat(counts))
    for _ in range(_ROUNDS):
        measured = col + np.bincount(cells.indices, residuals(cells, col)) / weights
        errors = within_variance(cells, col, freedom) / weights
        pool = Pool.fit(measured, errors, regressors)
        col = measured + pool.shifts(measured, errors, regressors)
        freedom = float(np.sum(pool.variance / (pool.variance + errors)))
    return col
