"""Random walks with restart on a weighted, undirected graph of users and items."""

import math
from abc import ABC, abstractmethod

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

from consistent_core.data.assembly import transpose
from consistent_core.data.blocks import Block, LocalBlocks
from consistent_core.data.checks import checked_pattern
from consistent_core.kernels import products
from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.walks import add_times
from consistent_core.linalg.resolvent import Resolvent
from consistent_core.runtime.arrays import Array, aligned_zeros

_FLOAT32_ERROR = 1e-7  # of one step; a walk lasts 1 / restart steps


class Walk(ABC):
    """Sums (damping * W D^-1)^k over k, for edge weights W and degrees D.

    It works with the symmetric D^-1/2 W D^-1/2, whose eigenvalues lie in [-1, 1]. The nodes are
    the items, followed by the users if the walk can step from one user to another.
    """

    _resolvent: Resolvent
    _matrix: Block

    def __init__(self, degrees: Array, restart: float, tol: float) -> None:
        self.degrees, self.inverse_roots = degrees, _inverse_roots(degrees)
        self.dtype = np.float32 if tol * restart >= _FLOAT32_ERROR else np.float64

    def visits(
        self, lanes: Array, nodes: Array, starts: Array, dtype: DTypeLike | None = None
    ) -> Array:
        """Expected visits over the root of the degree, as [node, lane], for LANES walks.

        The walk in each of `lanes` begins at the matching node. `starts` has the probability of
        that over the root of the node's degree. The map from starts to visits is symmetric.
        """
        panel = aligned_zeros((self.degrees.size, LANES), dtype or self.dtype)
        panel[nodes, lanes] = starts
        return self._solve(panel)

    @property
    def steps(self) -> int:
        """About the cost of one call of `visits`."""
        return 2 * len(self._resolvent.weights) * (self._matrix[1].size + self.degrees.size)

    @abstractmethod
    def _solve(self, panel: Array) -> Array: ...

    def _normalised(self, edges: LocalBlocks, rows: Array, columns: Array) -> Block:
        values = edges.values * rows.repeat(edges.row_counts) * columns[edges.indices]
        return edges.indptr, edges.indices, values.astype(self.dtype)


class AlternatingWalk(Walk):
    """A walk on the ratings alone, B when normalised. One pass over them takes two steps."""

    def __init__(self, edges: LocalBlocks, restart: float, tol: float) -> None:
        height, width = edges.shape
        super().__init__(np.bincount(edges.indices, edges.values, width), restart, tol)
        damping = (1 - restart) ** 2
        self._resolvent = Resolvent(damping, 0.0, tol)
        users = _inverse_roots(np.bincount(edges.row_positions(), edges.values, height))
        users *= math.sqrt(self._resolvent.gain)
        self._outer_weight = damping / self._resolvent.gain
        # A pass reads and writes one side at random, so that had better be the small one.
        self._users = height if 4 * height < width else None
        if self._users:
            self._matrix = self._normalised(transpose(edges), self.inverse_roots, users)
        else:
            self._matrix = self._normalised(edges, users, self.inverse_roots)

    def _solve(self, panel: Array) -> Array:
        if not self._users:
            return self._resolvent.solve(self._add_product, panel)
        # (I - c B'B)^-1 = I + c B' (I - c BB')^-1 B
        users = aligned_zeros((self._users, LANES), panel.dtype)
        products.add_transposed_times(*self._matrix, panel, users)
        users = self._outer_weight * self._resolvent.solve(self._add_product, users)
        add_times(*self._matrix, users, panel)
        return panel

    def _add_product(self, x: Array, out: Array) -> None:
        products.add_gram_times(*self._matrix, x, out)


class FreeWalk(Walk):
    """A walk on any symmetric matrix of weights."""

    def __init__(self, weights: scipy.sparse.csr_array, restart: float, tol: float) -> None:
        super().__init__(weights.sum(axis=1), restart, tol)
        self._resolvent = Resolvent(1 - restart, -1.0, tol)
        edges = LocalBlocks(*checked_pattern(weights), weights.data, weights.shape[1])
        roots = self.inverse_roots
        self._matrix = self._normalised(edges, self._resolvent.gain * roots, roots)

    def _solve(self, panel: Array) -> Array:
        return self._resolvent.solve(self._add_product, panel)

    def _add_product(self, x: Array, out: Array) -> None:
        add_times(*self._matrix, x, out)


def _inverse_roots(degrees: Array) -> Array:
    return np.where(degrees > 0, degrees, np.inf) ** -0.5
