"""The ridge equations solved exactly, by a dense Cholesky factor for the shorter side."""

from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.sparse

from consistent_core.judges.ridge import ENTRIES, Design, Ridge
from consistent_core.kernels.crossed import add_gram, row_quadratics
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory

_DENSE_SHARE = 0.15  # of the cells: above it, BLAS beats a sparse product
_ROWS_PER_PRODUCT = 1024


class FactoredRidge(Ridge):
    """Without penalties, give `groups`: a label for each coefficient, equal for linked ones."""

    def __init__(self, design: Design, penalties: Array, groups: Array | None = None) -> None:
        super().__init__(design, penalties)
        size = design.rows.shape[1]
        require_memory(20 * size**2, f"standard errors for {size:,} judges or entries")
        system = _gram(design, self.weights)
        np.subtract(-self.freed, system, out=system)
        system[np.diag_indices(size)] += self.diagonal[design.short]
        if groups is not None:
            # A group's level may move from its judges to its entries. Holding one member in place
            # settles that, and changes nothing that the marks determine.
            held = np.unique(groups[design.short], return_index=True)[1]
            system[held, held] += self.diagonal[design.short][held]
        self.factor = scipy.linalg.cholesky(system, True, overwrite_a=True, check_finite=False)

    def solve_short(self, rhs: Array, tol: float) -> Array:
        return scipy.linalg.cho_solve((self.factor, True), rhs, check_finite=False)

    @cached_property
    def _moments(self) -> tuple[Array, float]:
        """The diagonal of C, and the sum of its block for the shorter side."""
        design, diagonal = self.design, np.empty(self.diagonal.size)
        upper = scipy.linalg.lapack.dpotri(self.factor, lower=True)[0].T
        diagonal[design.short] = upper.diagonal()
        shared = design.rows.gather(row_quadratics, upper)
        diagonal[design.long] = self.weights * (1 + self.weights * shared)
        return diagonal, 2 * upper.sum() - upper.trace()

    def effective_sizes(self) -> Array:
        design, (diagonal, total) = self.design, self._moments
        traces = np.array([diagonal[side].sum() for side in design.sides])
        sizes = design.cells.shape - self.penalties * traces
        sizes[design.short_side] += self.freed * total - 1
        return sizes

    def variances(self, shares: Array, pools: Array) -> Array:
        with_level = self.solve(shares)
        of_level = np.bincount(pools, shares * with_level)[pools]
        signs = np.repeat([-2, 2], self.design.cells.shape)
        return np.maximum(self._moments[0] + signs * with_level + of_level, 0)

    def entry_draws(self, count: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((count, len(self.factor))).T
        short = scipy.linalg.solve_triangular(
            self.factor, noise, "T", lower=True, overwrite_b=True, check_finite=False
        )
        return short if self.design.short_side == ENTRIES else self.draw_long(short, rng)

    def quadratic(self, vectors: scipy.sparse.csr_array) -> Array:
        """V' C V, for a sparse V with a row for each coefficient."""
        design = self.design
        alone = scipy.sparse.csr_array(vectors[design.long].multiply(self.weights[:, None]))
        reduced = (vectors[design.short] - design.pattern.T @ alone).toarray()
        root = scipy.linalg.solve_triangular(self.factor, reduced, lower=True, check_finite=False)
        return (vectors[design.long].T @ alone).toarray() + root.T @ root


def _gram(design: Design, weights: Array) -> Array:
    """The lower triangle of P' diag(weights) P, in the order that LAPACK overwrites."""
    rows, (height, width) = design.rows, design.rows.shape
    gram = np.zeros((width, width), order="F")
    if rows.nnz < _DENSE_SHARE * height * width:
        add_gram(rows.indptr, rows.indices, weights, gram.T)
        return gram
    for first in range(0, height, _ROWS_PER_PRODUCT):
        part = slice(first, first + _ROWS_PER_PRODUCT)
        scaled = design.pattern[part].toarray() * np.sqrt(weights[part])[:, None]
        gram = scipy.linalg.blas.dsyrk(1.0, scaled.T, 1.0, gram, lower=True, overwrite_c=True)
    return gram
