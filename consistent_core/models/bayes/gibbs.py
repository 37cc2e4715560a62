"""The Gibbs sampler behind `BayesianFactors`. Nothing in it branches on the ratings' values."""

import math
from dataclasses import dataclass
from functools import cache, reduce
from operator import iadd

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtri

from consistent_core.data.assembly import transpose
from consistent_core.data.blocks import LocalBlocks
from consistent_core.linalg.running_mean import RunningMean
from consistent_core.models.factor.half_sweep import SamplingNoise, Side
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import run_tasks

_CARRY = -0.7  # over-relaxation (Adler 1981): draws alternate about the mean, which settles sooner
_WARM_UP = 3  # sweeps with a wide prior, so that the factors grow before their prior is learned
_BURN_IN = 1 / 8
_START = 0.1
_SHAPES = 3.0, 300.0  # the range of the shape of the noise weights' gamma prior
_RIDGE = 1e-4  # above the rounding of a float32 Gram matrix
_SPARSE_NOISE = 0.08  # the least noise variance, for each user or item per rating
_ROWS_AT_ONCE = 1 << 14


class Population(Side):
    """A side whose rows are normal around a regression on their `regressors`.

    Each group of regressors has its own learned precision. If `flat`, offsets have no prior.
    `regressors` is orthonormalised in place, and `basis` is the matrix that does so.
    """

    def __init__(
        self, cells: LocalBlocks, rank: int, regressors: Array, groups: Array, flat: bool
    ) -> None:
        super().__init__(cells, rank)
        self.size = rank + (not flat)
        self.regressors, self.basis = regressors, _orthonormalise(regressors)
        self.groups, self.group_sizes = groups, np.bincount(groups)
        self.precisions = np.full(self.group_sizes.size, 0.1)
        self.half_counts = (cells.row_counts / 2).astype(np.float32)
        self.noise_weights, self.roots = np.ones((2, cells.shape[0]), np.float32)
        self.shape = 8.0
        # On sparse data the factors could pass through every rating and leave no noise at all.
        least_noise = _RIDGE + _SPARSE_NOISE * min(sum(cells.shape) / cells.nnz, 0.5)
        self._least_errors = least_noise * self.half_counts
        self.precision_root = np.eye(self.size)
        self._below = np.tri(self.size, k=-1)

    @property
    def shrinkage(self) -> Array:
        """What the prior leaves of each regressor's least-squares coefficients."""
        return 1 / (1 + self.precisions[self.groups])

    def start(self, rng: np.random.Generator) -> None:
        normals = rng.standard_normal((len(self.table), self.rank), np.float32)
        self.table[:, : self.rank] = _START * normals
        self._sums = self._sums_over(slice(None))

    def draw_rows(
        self, other: "Population", precision: float, warm: bool, rng: np.random.Generator
    ) -> None:
        """Draw the prior given the rows, and then the rows given it and the other side."""
        prior, to_prior_rhs = self._draw_prior(warm, rng)
        carry = _CARRY if warm else 0.0
        sampling = SamplingNoise(_deviates(carry), int(rng.integers(1 << 62)), carry)
        np.multiply(self.noise_weights, np.float32(precision), out=self.weights)

        def draw(rows: slice) -> Array:
            prior_rhs = self.regressors[rows] @ to_prior_rhs
            self.solve(rows, (other.table, other.roots), prior, prior_rhs, sampling)
            return self._sums_over(rows)

        self._sums = reduce(iadd, run_tasks(draw, self.parts))

    def draw_noise(self, warm: bool, rng: np.random.Generator) -> float:
        """Draw the overall precision of the noise, which is returned, and each row's weight."""
        half = self.cells.nnz / 2
        errors = self.errors / 2 + self._least_errors
        precision = rng.standard_gamma(1 + half) / (1 + float(self.noise_weights @ errors))
        shapes, rates = self.shape + self.half_counts, self.shape + precision * errors
        # Wilson and Hilferty's cube of a normal: a rejection step would amplify rounding.
        ninth = 1 / (9 * shapes)
        root = 1 - ninth + np.sqrt(ninth) * rng.standard_normal(shapes.size, np.float32)
        np.maximum(root, 0.1, out=root)
        weights = np.divide(root * root * root * shapes, rates, out=self.noise_weights)
        np.sqrt(weights, out=self.roots)
        if warm:  # close to the shape's maximum likelihood
            mean, mean_log = (x.sum(dtype=float) / x.size for x in (weights, np.log(weights)))
            gap = math.log(mean) - mean_log
            self.shape = float(min(max(0.5 / max(gap, 1e-9) + 1 / 6, _SHAPES[0]), _SHAPES[1]))
        return precision

    def _sums_over(self, rows: slice) -> Array:
        """The rows' products with themselves, above those with the regressors."""
        drawn = self.table[rows, : self.size]
        return np.concatenate([drawn.T @ drawn, self.regressors[rows].T @ drawn], dtype=np.float64)

    def _draw_prior(self, warm: bool, rng: np.random.Generator) -> tuple[Array, Array]:
        """The rows' precision, and the matrix that takes regressors to precision @ mean."""
        size, count, shrinkage = self.size, len(self.table), self.shrinkage[:, None]
        squares, products = self._sums[:size], self._sums[size:]
        fitted = shrinkage * products
        scatter = squares - products.T @ fitted
        floor = 1 + (0 if warm else _START * count) + _RIDGE * squares.diagonal()
        scatter.flat[:: size + 1] += floor
        # A Wishart draw by Bartlett's decomposition: the precision is root @ root.T.
        normals = rng.standard_normal(self._sums.shape)
        bartlett = normals[:size] * self._below
        bartlett.flat[:: size + 1] = np.sqrt(rng.chisquare(count + size - np.arange(size)))
        root = lapack.dtrtrs(lapack.dpotrf(scatter)[0], bartlett)[0]
        whitened = fitted @ root + np.sqrt(shrinkage) * normals[size:]
        lengths = np.bincount(self.groups, np.einsum("ij,ij->i", whitened, whitened))
        self.precisions = rng.standard_gamma(1 + size * self.group_sizes / 2) / (1 + lengths / 2)
        self.precision_root = root
        prior = np.zeros((self.rank + 1, self.rank + 1), np.float32)
        to_prior_rhs = np.zeros((len(products), self.rank + 1), np.float32)
        prior[:size, :size], to_prior_rhs[:, :size] = root @ root.T, whitened @ root.T
        return prior, to_prior_rhs

    def mean_noise(self, mean_precision: Array) -> Array:
        """Each row's mean noise variance, which has an inverse gamma distribution."""
        shapes = self.shape + self.half_counts
        return shapes / ((shapes - 1) * mean_precision)

    def covariance(self) -> Array:
        """Of the rows around their regression, in the latest draw."""
        return np.linalg.inv(self.precision_root @ self.precision_root.T)


@dataclass(frozen=True)
class Averages:
    """Posterior means. The columns of `user` have mean square 1, and `item_noise` is relative."""

    user: Array
    item: Array
    row: Array
    col: Array
    user_noise: Array
    item_noise: Array


class Chain:
    """The state of the sampler on standardised ratings, without empty rows or columns."""

    def __init__(
        self,
        cells: LocalBlocks,
        rank: int,
        user_regressors: tuple[Array, Array],
        item_regressors: tuple[Array, Array],
        seed: int,
    ) -> None:
        self.users = Population(cells, rank, *user_regressors, flat=True)
        self.items = Population(transpose(cells), rank, *item_regressors, flat=False)
        self._rng = np.random.default_rng(seed)
        self.users.start(self._rng)
        self.items.start(self._rng)

    def run(self, sweeps: int) -> Averages:
        """Average over all but the first sweeps, in memory that does not grow with them.

        The users are drawn last, so that their conditional means can stand in for their draws.
        """
        users, items, rank, shape = self.users, self.items, self.users.rank, self.users.cells.shape
        products = RunningMean(shape, rank, min(2 * rank, *shape))
        (row, user_precision), (col, item_precision) = (np.zeros((2, count)) for count in shape)
        precision = 1.0
        for sweep in range(sweeps):
            for side, other in ((items, users), (users, items)):
                side.draw_rows(other, precision, sweep >= _WARM_UP, self._rng)
                precision = side.draw_noise(sweep >= _WARM_UP, self._rng)
            if sweep >= int(_BURN_IN * sweeps):
                products.add(users.means[:, :rank], items.table[:, :rank])
                row += users.means[:, rank]
                col += items.table[:, rank]
                user_precision += precision * users.noise_weights
                item_precision += items.noise_weights
            report("sweeps", sweep + 1, sweeps)
        kept, level = products.terms, item_precision.mean()
        return Averages(
            *products.factors(),
            row / kept,
            col / kept,
            users.mean_noise(user_precision * level / kept**2),
            items.mean_noise(item_precision / level),
        )


@cache
def _deviates(carry: float, count: int = 1024) -> Array:
    """Evenly spaced quantiles of the normal noise that leaves a variance of 1 after `carry`."""
    quantiles = ndtri((np.arange(count) + 0.5) / count)
    return (quantiles * np.sqrt((1 - carry**2) / quantiles.var())).astype(np.float32)


def _orthonormalise(columns: Array) -> Array:
    """Gram-Schmidt in place, which leaves a dependent column near 0. Returns the triangle used."""
    blocks = np.split(columns, range(_ROWS_AT_ONCE, len(columns), _ROWS_AT_ONCE))
    gram = _RIDGE * len(columns) * np.eye(columns.shape[1])
    for block in blocks:
        wide = block.astype(np.float64)
        gram += wide.T @ wide
    triangle = lapack.dtrtri(lapack.dpotrf(gram)[0])[0]
    for block in blocks:
        block[:] = block @ triangle
    return triangle
