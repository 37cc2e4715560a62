"""The learned part of a graph convolution: a filter on each of two graphs, and their training."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.errors import ConvergenceError
from consistent_core.kernels.filters import Examples, descend
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.storage.state import Axes

LEAK = 0.01

_STEPS_PER_CALL = 1 << 22
_REDRAWS = 30


@dataclass(frozen=True, eq=False)
class Filters:
    """Both filters, laid out as `kernels.filters` says, and their blend.

    A linear filter is one hidden unit with `leak` 1 and an output weight that stays 1.
    """

    theta: Annotated[Array, Axes("hidden", "parameters")]
    split: int
    leak: float
    alpha: float

    @property
    def similar_taps(self) -> Array:
        """The taps on the graph of nearest neighbours, as [hidden unit, shift]."""
        return self.theta[:, : self.split]

    @property
    def dissimilar_taps(self) -> Array:
        """The taps on the graph of furthest neighbours, as [hidden unit, shift]."""
        return self.theta[:, self.split : -2]

    def blend(self, similar: Array, dissimilar: Array) -> Array:
        """(1 - alpha) * one filter + alpha * the other. The last axis of each has the shifts."""
        blended = np.zeros(similar.shape[:-1])
        for shifts, all_taps, weights in (
            (similar, self.similar_taps, (1 - self.alpha) * self.theta[:, -2]),
            (dissimilar, self.dissimilar_taps, self.alpha * self.theta[:, -1]),
        ):
            for taps, weight in zip(all_taps, weights, strict=True):
                x = np.einsum("...k,k", shifts, taps)
                blended += weight * np.maximum(x, self.leak * x)
        return blended


def by_branch(orders: tuple[int, int], similar: float, dissimilar: float) -> Array:
    """One of the two numbers for each column of theta."""
    return np.repeat([similar, dissimilar] * 2, [*orders, 1, 1])


def ridge_taps(features: Array, targets: Array, penalties: Array) -> Array:
    """The linear theta that minimises |features . taps - targets|^2 + sum(penalties * taps^2)."""
    gram = features.T @ features + np.diag(penalties[:-2])
    scale = 1 / np.sqrt(np.maximum(gram.diagonal(), 1))  # or a huge penalty would hide the rest
    taps = np.linalg.lstsq(scale[:, None] * gram * scale, scale * (targets @ features), rcond=None)
    return np.append(scale * taps[0], [1.0, 1.0])[None]


def random_theta(width: int, hidden: int | None, rng: np.random.Generator) -> Array:
    """A start for a network with `hidden` units or, for None, for linear filters."""
    if hidden is None:
        return np.append(rng.standard_normal(width), [1.0, 1.0])[None]
    theta = np.hstack([rng.normal(0, 0.1, (hidden, width)), rng.standard_normal((hidden, 2))])
    # Units that all open for the same sign of the signal could never learn the other.
    theta[1::2] = -theta[: hidden - 1 : 2]
    return theta


def train(
    filters: Filters,
    epochs: Iterable[Examples],
    count: int,
    penalties: Array,
    rate: float,
    batch_size: int,
    rng: np.random.Generator,
) -> None:
    """Improve `filters` in place over `count` shuffled epochs: a network by Adam, else by SGD."""
    theta, is_linear, steps = filters.theta, filters.leak == 1, 0
    rates, moments = np.full(theta.shape[1], float(rate)), np.zeros((2, *theta.shape))
    if is_linear:
        rates[-2:], moments = 0, moments[:0]
    for epoch, examples in enumerate(epochs):
        order = rng.permutation(len(examples[0]))
        batch = max(1, min(batch_size, order.size))
        settings = batch, theta, filters.split, filters.leak, penalties, rates, moments
        chunk = batch * (1 + _STEPS_PER_CALL // (batch * theta.size))
        for first in range(0, order.size, chunk):
            steps = descend(examples, order[first : first + chunk], *settings, steps)
        if not np.abs(theta).max() < 1e50:
            raise ConvergenceError(f"training diverged: lower learning_rate from {rate:g}")
        report("epochs", epoch + 1, count)


def draw_worse(
    rated: LocalBlocks, negatives: int, margin: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """For each rating, items that its user rated lower by over `margin`, or did not rate.

    Returns the rating's cell, the item, and the item's cell or -1. Items are drawn evenly from
    those that have ratings. A draw that keeps failing is dropped.
    """
    pool = np.flatnonzero(rated.column_counts)
    bases = rated.row_positions().astype(np.int64) * rated.shape[1]
    keys, pending = bases + rated.indices, np.arange(rated.nnz).repeat(negatives)
    accepted = []
    for _ in range(_REDRAWS):
        items = rng.choice(pool, pending.size)
        wanted = bases[pending] + items
        cells = np.minimum(keys.searchsorted(wanted), keys.size - 1)
        cells[keys[cells] != wanted] = -1
        is_worse = (cells < 0) | (rated.values[cells] < rated.values[pending] - margin)
        accepted.append((pending[is_worse], items[is_worse], cells[is_worse]))
        pending = pending[~is_worse]
    better, items, cells = map(np.concatenate, zip(*accepted, strict=True))
    return better, items, cells
