"""Shrinking users' levels and items' offsets toward what is known of them, by empirical Bayes."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels.offsets import remove_offsets
from consistent_core.linalg.factors import Factors
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes

_ROUNDS = 3
_STEPS = 30
_TINY = 1e-12


def user_levels(cells: LocalBlocks, col: Array) -> Array:
    """Each user's mean rating less their items' offsets."""
    return np.concatenate(cells.transform(remove_offsets, col)[1])


def residuals(cells: LocalBlocks, col: Array) -> Array:
    """The ratings less their items' offsets and their users' levels."""
    return cells.values - col[cells.indices] - user_levels(cells, col).repeat(cells.row_counts)


def within_variance(cells: LocalBlocks, col: Array, freedom: float = 0.0) -> float:
    """Of the ratings around level plus offset, where `col` took `freedom` degrees of freedom."""
    counts, misses = cells.row_counts, residuals(cells, col)
    return float(misses @ misses) / max(cells.nnz - np.count_nonzero(counts) - freedom, 1)


def less_tastes(cells: LocalBlocks, user: Array, item: Array, scale: float) -> LocalBlocks:
    """The ratings less the product of the factors, in float64."""
    tastes = Factors(np.zeros(len(user)), np.zeros(len(item)), user, item, scale)
    pairs = cells.row_positions().astype(np.int64), cells.indices.astype(np.int64)
    return cells.with_values(cells.values - tastes.score_pairs(*pairs))


@dataclass(frozen=True, eq=False)
class Pool:
    """Levels are normal around centre + regressors @ coefficients, with this variance."""

    centre: float
    coefficients: Annotated[Array, Axes("regressors")]
    variance: float

    @classmethod
    def fit(cls, levels: Array, errors: Array, regressors: Array) -> "Pool":
        """From levels that were measured with the variances `errors`."""
        centre = float(levels.mean())
        size = float(levels.std()) or 1.0  # keeps the float32 products in range
        targets, errors, variance = (levels - centre) / size, errors / size**2, 1.0
        for _ in range(_ROUNDS):
            coefficients = _ridge_by_evidence(regressors, targets, 1 / (variance + errors))
            variance = _true_variance(targets - regressors @ coefficients, errors)
        return cls(centre, size * coefficients.astype(np.float64), size**2 * variance)

    def shifts(self, levels: Array, errors: Array, regressors: Array) -> Array:
        """What to add to each measured level."""
        expected = self.centre + np.einsum("ij,j->i", regressors, self.coefficients)
        return (expected - levels) * errors / (errors + self.variance)


@dataclass(frozen=True, eq=False)
class UnknownUserLevel:
    """The level of an unknown user. With pooling, the item that they rate hints at it."""

    level: float
    variance: float
    level_by_item: Annotated[Array | float, Axes("items")]

    @classmethod
    def of(cls, cells: LocalBlocks, col: Array, pooled: bool) -> "UnknownUserLevel":
        levels = user_levels(cells, col)
        known = levels[cells.row_counts > 0]
        level, variance = float(known.mean()), float(known.var())
        if not pooled or not variance:
            return cls(level, variance, level)
        hints = _item_effects(cells, (levels - level) / variance**0.5)
        return cls(level, variance, level + variance**0.5 * hints)


def _true_variance(measured: Array, errors: Array) -> float:
    """The likeliest variance of effects of mean 0, measured with the variances `errors`."""
    variance = float(np.mean(measured**2)) + _TINY
    for _ in range(_STEPS):
        weights = 1 / (variance + errors)
        variance = variance * float(np.sum((weights * measured) ** 2) / weights.sum()) + _TINY
    return variance


def _item_effects(cells: LocalBlocks, levels: Array) -> Array:
    """The shrunk mean of each item's raters' standardised levels. A user counts once in all."""
    shares = 1 / np.maximum(cells.row_counts, 1)
    weights, sums = (
        np.bincount(cells.indices, by_user.repeat(cells.row_counts), cells.shape[1])
        for by_user in (shares, shares * levels)
    )
    seen = weights > 0
    return sums / (weights + 1 / _true_variance(sums[seen] / weights[seen], 1 / weights[seen]))


def _ridge_by_evidence(regressors: Array, targets: Array, precisions: Array) -> Array:
    """Weighted ridge regression in float32, with the penalty at MacKay's fixed point."""
    roots = np.sqrt(precisions / precisions.max()).astype(np.float32)
    weighted = regressors * roots[:, None]
    squares, axes = np.linalg.eigh((weighted.T @ weighted).astype(np.float64))
    squares = precisions.max() * squares.clip(0)
    along = precisions.max() * axes.T @ ((roots * targets).astype(np.float32) @ weighted)
    penalty = float(squares.size)
    for _ in range(_STEPS):
        fitted, freedom = along / (squares + penalty), np.sum(squares / (squares + penalty))
        penalty = (freedom + 1) / (fitted @ fitted + 1e-3) + 1e-5 * squares[-1]
    return (axes @ fitted).astype(np.float32)
