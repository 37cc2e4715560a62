"""Solving (I - damping * M) x = b for LANES right-hand sides, given the range of M's eigenvalues.

With T the matrix M mapped onto [-1, 1], the inverse is a multiple of (a - T)^-1, whose Chebyshev
series has geometric coefficients. The sum is one fixed polynomial in M, so it needs no inner
products, and no column's result depends on the others.
"""

import math
from collections.abc import Callable

from consistent_core.kernels.walks import start_term
from consistent_core.runtime.arrays import Array, aligned_zeros


class Resolvent:
    """(I - damping * M)^-1 for a symmetric M with eigenvalues from `lowest` to 1.

    The error of a solution is at most `tol` times the norm of its right-hand side.
    """

    def __init__(self, damping: float, lowest: float, tol: float) -> None:
        centre, radius = (1 + lowest) / 2, (1 - lowest) / 2
        root = math.sqrt((1 - damping) * (1 - damping * lowest))
        ratio = damping * radius / (1 - damping * centre + root)
        passes = max(1, math.ceil(math.log(tol * root * (1 - ratio) / 2, ratio)) - 1)
        self.weights = [2 / root * ratio**k for k in range(passes + 1)]
        self.gain, self._shift = 2 / radius, -2 * centre / radius

    def solve(self, add_product: Callable[[Array, Array], None], b: Array) -> Array:
        """x for the panel `b`, where add_product(v, out) adds `gain` * M v to out."""
        last, older = aligned_zeros(b.shape, b.dtype), aligned_zeros(b.shape, b.dtype)
        start_term(self.weights[-1], b, 0.0, older, last)
        for k in reversed(range(len(self.weights) - 1)):
            if k == 0:  # the series counts its first term half, and ends on a difference
                older *= 2
            start_term(self.weights[k], b, self._shift, last, older)
            add_product(last, older)
            last, older = older, last
        last /= 2
        return last
