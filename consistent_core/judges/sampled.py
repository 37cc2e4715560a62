"""The ridge equations of a large contest: conjugate gradients, and variances from draws.

Solving for a right-hand side whose covariance is the equations' matrix gives a draw with
covariance C. Given the other side, a coefficient's variance is known, so the draws need measure
only the rest. Both penalties must be above 0.
"""

import numpy as np

from consistent_core.data.blocks import ByRow
from consistent_core.errors import ConvergenceError
from consistent_core.judges.ridge import ENTRIES, Ridge
from consistent_core.kernels.crossed import add_signs, gram_times
from consistent_core.runtime.arrays import Array

_AT_ONCE = 16  # draws: one cache line of float32, and the bits of one random word
_DRAW_TOL = 1e-2  # errors in a variance go with its square
_MOST_STEPS = 10_000
_DRAWN_FOR_SIZES = 200_000  # coefficients, over all the draws
_DRAWN_FOR_VARIANCES = 50_000_000  # marks, over all the draws


class SampledRidge(Ridge):
    def solve_short(self, rhs: Array, tol: float) -> Array:
        """`rhs` may have several columns, which are solved as one system in its precision."""
        from scipy.sparse.linalg import LinearOperator, cg

        rows, weights = self.design.rows, ByRow(self.weights)
        diagonal = self.diagonal[self.design.short].astype(rhs.dtype)[:, None]
        ones = np.ones(diagonal.size, rhs.dtype)

        def times(flat: Array) -> Array:
            x = flat.reshape(diagonal.size, -1)
            image = diagonal * x
            image -= rows.reduce(gram_times, weights, x)
            image -= self.freed * (ones @ x)
            return image

        def precondition(flat: Array) -> Array:
            return flat.reshape(diagonal.size, -1) / diagonal

        shape = rhs.size, rhs.size
        system, inverse = (LinearOperator(shape, f, dtype=rhs.dtype) for f in (times, precondition))
        x, failed = cg(system, rhs.ravel(), rtol=tol, maxiter=_MOST_STEPS, M=inverse)
        if failed:
            raise ConvergenceError(
                f"the scores did not converge in {_MOST_STEPS:,} steps: the marks have almost no "
                "noise and the judges barely overlap; use pool_levels=False (--exact)"
            )
        return x.reshape(rhs.shape)

    def effective_sizes(self) -> Array:
        design = self.design
        count = int(np.clip(_DRAWN_FOR_SIZES // design.rows.shape[1], 1, _AT_ONCE))
        # The same draws at all penalties, so that the search for them can converge.
        means = self._given_the_other_side(count, np.random.default_rng(0))
        means[design.short] -= means[design.short].mean(axis=0, dtype=np.float64)
        variances = 1 / self.diagonal + np.einsum("ij,ij->i", means, means) / count
        traces = np.array([variances[side].sum() for side in design.sides])
        return design.cells.shape - self.penalties * traces

    def variances(self, shares: Array, pools: Array) -> Array:
        """With both sides penalised there is only one pool."""
        rounds = int(np.clip(_DRAWN_FOR_VARIANCES // (_AT_ONCE * self.design.cells.nnz), 1, 8))
        rng, squares = np.random.default_rng(1), np.zeros(shares.size)
        for _ in range(rounds):
            means = self._given_the_other_side(_AT_ONCE, rng)
            level = shares.astype(np.float32) @ means
            for side, sign in zip(self.design.sides, (-1, 1), strict=True):
                means[side] += sign * level
            squares += np.einsum("ij,ij->i", means, means)
        return 1 / self.diagonal + squares / (rounds * _AT_ONCE)

    def entry_draws(self, count: int, rng: np.random.Generator) -> Array:
        sizes = np.diff([*range(0, count, _AT_ONCE), count])
        return np.hstack([self._entry_draws(size, rng) for size in sizes])

    def _entry_draws(self, count: int, rng: np.random.Generator) -> Array:
        short = self._draw_short(count, rng)
        if self.design.short_side != ENTRIES:
            return self.draw_long(short, rng)
        # One more step makes nearly normal what was made of signs.
        spread = np.sqrt(self.diagonal[self.design.short], dtype=np.float32)[:, None]
        return self._short_means(short, rng) + rng.standard_normal(short.shape, np.float32) / spread

    def _draw_short(self, count: int, rng: np.random.Generator) -> Array:
        design, rows = self.design, self.design.rows
        long, short = (rng.standard_normal((size, count), np.float32) for size in rows.shape)
        short -= short.mean(axis=0, dtype=np.float64)
        short *= float(self.penalties[design.short_side]) ** 0.5
        long *= float(self.penalties[1 - design.short_side]) ** 0.5
        bits = rng.integers(1 << _AT_ONCE, size=rows.nnz, dtype=np.uint16)
        add_signs(rows.indptr, rows.indices, bits, long, short)
        long *= self.weights.astype(np.float32)[:, None]
        short -= design.pattern.T @ long
        return self.solve_short(short, _DRAW_TOL)

    def _short_means(self, short: Array, rng: np.random.Generator) -> Array:
        """The shorter side's means, given errors on the longer side that go with `short`."""
        means = self.design.pattern.T @ self.draw_long(short, rng)
        means -= self.freed * short.sum(axis=0, dtype=np.float64)
        means /= -self.diagonal[self.design.short, None]
        return means

    def _given_the_other_side(self, count: int, rng: np.random.Generator) -> Array:
        """Draws of each coefficient's mean, given all those of the other side."""
        design, short = self.design, self._draw_short(count, rng)
        means = np.empty((self.diagonal.size, count), np.float32)
        means[design.short] = self._short_means(short, rng)
        np.multiply(design.pattern @ short, -self.weights[:, None], out=means[design.long])
        return means
