"""Two tests of whether block Lanczos has found the singular values to a relative `tol`."""

import math
from abc import ABC, abstractmethod

import numpy as np

from consistent_core.linalg.matrices import Matrix, tall_inner
from consistent_core.linalg.symmetric import largest_eigenpairs
from consistent_core.runtime.arrays import Array

_PATIENT_STEPS = 300  # values that take longer are all but tied
_CROWDED = 5  # times tol: a block of values this close may be part of a larger cluster
_CROWDED_MARGIN, _CLIFF_MARGIN = 4, 300
_LOOSEST = 3e-3  # the estimate of errors holds only for small ones


class Stop(ABC):
    """Watches one run of the iteration on `matrix`."""

    def __init__(self, matrix: Matrix, rank: int, tol: float) -> None:
        self.matrix, self.rank, self.tol = matrix, rank, tol
        self.rounding = np.finfo(matrix.dtype).eps

    @abstractmethod
    def converged_pairs(self, gram: Array, remainder: Array) -> tuple[Array, Array] | None:
        """`largest_eigenpairs` of `gram`, if they are accurate enough. Called at each step.

        `gram` is A'A in the basis, and `remainder` is the part of A'A times the last block that
        lies outside the basis.
        """


class SmallGains(Stop):
    """Stops when the Ritz values, which only rise, have all but stopped rising.

    In a cluster wider than a block they can pause several `tol` short. That is harmless to a
    model, for which any vectors of the cluster do about as well, and it saves many steps.
    """

    def __init__(self, matrix: Matrix, rank: int, tol: float) -> None:
        super().__init__(matrix, rank, tol)
        self.values: Array | None = None
        self.gains: list[float] = []

    def converged_pairs(self, gram: Array, remainder: Array) -> tuple[Array, Array] | None:
        if len(gram) < 2 * self.rank:
            return None
        values = np.linalg.eigvalsh(gram, "U")[::-1][: self.rank]
        return largest_eigenpairs(gram, self.rank) if self._has_settled(values) else None

    def _has_settled(self, values: Array) -> bool:
        before, self.values = self.values, values
        if before is None:
            return False
        noise = 1e-14 * values[0] + self.rounding**2 * values[0] + np.finfo(float).tiny
        # Halved, since a square root has half the relative error.
        gain = float(((values - before - noise) / np.maximum(values, noise)).max()) / 2
        if gain <= 0:
            return True
        self.gains.append(gain)
        # In a long run single gains are erratic, and one that dips would pass for convergence.
        span = max(1, len(self.gains) // 6) if len(self.gains) < _PATIENT_STEPS else 1
        recent, earlier = sum(self.gains[-span:]), sum(self.gains[-2 * span : -span])
        # The sum of geometrically falling gains, doubled, and never less than half the last.
        return recent < earlier and max(gain / 2, 2 * recent**2 / (earlier - recent)) <= self.tol


class SmallResiduals(Stop):
    """Stops when the residuals show each value to be within `tol`, in a cluster too.

    A Ritz value's error is about its squared residual over the gap to the values that its block
    has not told apart from it. The narrowest span of one block of Ritz values around it stands
    for that gap: in a cluster wider than a block, the span is small.
    """

    def __init__(self, matrix: Matrix, rank: int, tol: float) -> None:
        super().__init__(matrix, rank, min(tol, _LOOSEST))
        self.steps_to_skip = 0

    def converged_pairs(self, gram: Array, remainder: Array) -> tuple[Array, Array] | None:
        size, width = remainder.shape
        self.steps_to_skip -= 1
        if self.steps_to_skip >= 0 or len(gram) < max(2 * self.rank, self.rank + 4 * width):
            return None
        values, vectors = largest_eigenpairs(gram, self.rank)
        last = vectors[-width:]
        squares = np.abs((last * (tall_inner(remainder, remainder) @ last)).sum(axis=0))
        excess = self._excess(values, squares, size, width)
        if excess <= 1:
            return values, vectors
        # Where this test costs as much as a step, it is left out while the end is far off.
        cost = 20 * len(gram) ** 2 / (self.matrix.cells + size * len(gram) / 2)
        self.steps_to_skip = int(min(math.log(excess, 4), 6 * cost))
        return None

    def _excess(self, values: Array, squares: Array, size: int, width: int) -> float:
        """The largest ratio of estimated to allowed error, from the squared residuals."""
        wanted, tiny = values[: self.rank], 1e-14 * values[0] + 1e-100
        spans = wanted - values[width - 1 : width - 1 + self.rank] + tiny
        gaps = spans[np.maximum(np.arange(self.rank)[:, None] - np.arange(width), 0)].min(axis=1)
        allowed = 2 * self.tol * np.abs(wanted) + tiny  # doubled: these values are squares
        margins = np.where(gaps < _CROWDED * allowed, _CROWDED_MARGIN, 1)
        # A full block above a cliff may lack members; but there, more steps gain much.
        drops = -np.diff(values[width - 1 : width + self.rank])
        if (2 * drops > spans).any():
            margins[:] = _CLIFF_MARGIN
        # Exact ties have no gap. A vector hidden among them has about 1 / size of a random start.
        errors = np.minimum(margins * squares / gaps, np.sqrt(squares * size))
        resolvable = wanted > 50 * self.rounding * values[0]
        return float((errors / allowed)[resolvable].max(initial=0))
