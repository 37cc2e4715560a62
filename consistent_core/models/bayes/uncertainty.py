"""How far a rating may lie from its prediction, by a mean-field account of the posterior.

Along an axis of prior variance g, n ratings with noise s leave the variance g / (1 + n g / s).
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from consistent_core.models.bayes.gibbs import Chain, Population
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Variances of standardised ratings."""

    noise: float  # a typical user's
    noise_shape: float  # of the gamma prior on a user's noise precision
    blur: float  # the doubt about a typical rating's user and item, which acts as more noise
    user_axes: Annotated[Array, Axes("user axes")]  # what each adds to a typical rating, a priori
    item_axes: Annotated[Array, Axes("item axes")]

    @classmethod
    def of(cls, chain: Chain, noise: float) -> "Uncertainty":
        sides, total = (chain.users, chain.items), chain.users.cells.nnz
        axes, blur = [_axes(*sides), _axes(*sides[::-1])], 0.0
        tallies = [np.unique(side.cells.row_counts, return_counts=True) for side in sides]
        for _ in range(10):
            blur = sum(
                float(counts * times @ _doubt(variances, counts, noise + blur)) / total
                for variances, (counts, times) in zip(axes, tallies, strict=True)
            )
        return cls(noise, chain.users.shape, blur, *axes)

    def about_tastes(self, counts: Array, noise: Array | float) -> Array:
        """The doubt about users' factors. One rating of each is spent on their level."""
        return _doubt(self.user_axes, np.maximum(counts - 1, 0), noise + self.blur)

    def about_items(self, counts: Array, relative_noise: Array) -> Array:
        return _doubt(self.item_axes, counts, self.noise * relative_noise + self.blur)

    def user_noise(self, counts: Array, errors: Array) -> Array:
        """New users' noise, from the squared errors of their fit to the averaged items."""
        explained = counts * self.about_tastes(counts, self.noise) / (self.noise + self.blur)
        own_share = self.noise / (self.noise + self.blur / 2)  # the rest is doubt about items
        prior_count = 2 * (self.noise_shape - 1)
        freedom = np.maximum(counts - 1 - explained, 0)
        return (prior_count * self.noise + own_share * errors) / (prior_count + freedom)


def _axes(side: Population, other: Population) -> Array:
    design = other.table[:, : side.size].copy()
    design[:, side.rank :] = 1
    design *= np.sqrt(other.half_counts / other.half_counts.sum())[:, None]
    root = np.linalg.cholesky(side.covariance())
    return np.linalg.eigvalsh(root.T @ (design.T @ design) @ root).clip(0)


def _doubt(variances: Array, counts: Array, noise: Array | float) -> Array:
    return (variances / (1 + np.outer(counts / noise, variances))).sum(axis=1)
