"""The mean of many low-rank matrices, kept as one truncated SVD."""

import numpy as np

from consistent_core.linalg.matrices import tall_inner, tall_times
from consistent_core.runtime.arrays import Array

_TERMS_PER_FOLD = 5
_RIDGE = 1e-4  # of the diagonal: above the rounding of a float32 Gram matrix
_NEGLIGIBLE = 1e-6  # of the largest squared singular value


class RunningMean:
    """Sums terms left @ right.T with `width` columns, cut back to `rank` every few terms."""

    def __init__(self, shape: tuple[int, int], width: int, rank: int) -> None:
        self.rank, self.terms, self._used = rank, 0, rank
        columns = rank + _TERMS_PER_FOLD * width
        self._left, self._right = (np.zeros((count, columns), np.float32) for count in shape)

    def add(self, left: Array, right: Array) -> None:
        new = slice(self._used, self._used + left.shape[1])
        self._left[:, new], self._right[:, new] = left, right
        self.terms, self._used = self.terms + 1, new.stop
        if self._used == self._left.shape[1]:
            self._fold()

    def factors(self) -> tuple[Array, Array]:
        """The mean as left @ right.T. The columns of `left` have mean square 1, or are 0."""
        values = self._fold()
        gains = np.sqrt(len(self._left)) / np.where(values > 0, values, np.inf)
        shrunk = values / (np.sqrt(len(self._left)) * self.terms)
        return (
            self._left[:, : self.rank] * gains.astype(np.float32),
            self._right[:, : self.rank] * shrunk.astype(np.float32),
        )

    def _fold(self) -> Array:
        """Leave U S and V in the first `rank` columns, and return S. Only Gram matrices are
        decomposed, and the result is a projection of the sum whatever their rounding."""
        left, right = self._left[:, : self._used], self._right[:, : self._used]
        left_gram, right_gram = (tall_inner(x, x).astype(np.float64) for x in (left, right))
        right_gram[np.diag_indices(self._used)] *= 1 + _RIDGE
        root = np.linalg.cholesky(right_gram + 1e-30 * np.eye(self._used))
        squares, vectors = np.linalg.eigh(root.T @ left_gram @ root)
        squares, vectors = squares[: -self.rank - 1 : -1], vectors[:, : -self.rank - 1 : -1]
        real = squares > _NEGLIGIBLE * squares[0]
        to_left = root @ (vectors * real)
        to_right = left_gram @ to_left / np.where(real, squares, 1)
        for stack, mix in ((left, to_left), (right, to_right)):
            stack[:, : self.rank] = tall_times(stack, mix.astype(np.float32))
        self._used = self.rank
        return np.sqrt(squares * real)
