"""Randomized block Lanczos on A'A, fully reorthogonalised, with thick restarts."""

import numpy as np

from consistent_core.errors import ConvergenceError
from consistent_core.linalg.matrices import Matrix, tall_inner, tall_times
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.progress import report

_MOST_STEPS = 2_000
_STRICT_STEPS = 300  # values that take longer are all but tied, and a miss beats an error
_MOST_REMOVALS = 4
_MOST_REPAIRS = 30  # of one block; two or three are usual when it has lost rank


def basis_size(rank: int, width: int) -> int:
    """How many vectors the iteration holds at most, with blocks of `width`."""
    return max(20 * width, width * -(-4 * rank // width))


def leading_eigenpairs(
    matrix: Matrix, rank: int, tol: float, start: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The largest `rank` eigenvalues of A'A, descending, and their vectors as columns.

    It stops when each value's square root is estimated to be within `tol`, relatively.
    A must have more columns than `basis_size` and one more block like `start`.
    """
    size, width = start.shape
    capacity, dtype = basis_size(rank, width), matrix.dtype
    require_memory(
        np.dtype(dtype).itemsize * size * (capacity + 2 * rank) + 40 * capacity**2,
        f"an SVD of rank {rank:,}",
    )
    rows = np.empty((capacity, size), dtype)  # by rows, so that unused memory stays untouched
    projected = np.zeros((capacity, capacity))  # its upper triangle is basis' A'A basis
    block = _orthonormalise(start.astype(dtype), rows[:0].T, 0.0, rng)
    used, coupled_from, monitor = 0, 0, _Monitor(tol, np.finfo(dtype).eps)
    for step in range(_MOST_STEPS):
        report("singular values", step)
        new = slice(used, used + width)
        rows[new], used = block.T, used + width
        image = matrix.gram_times(block)
        sizes = _lengths(image)
        # In exact arithmetic the first removal would do; the second takes out the rounding.
        # A huge singular value magnifies that, and what a large removal leaves needs another.
        for removal, first in enumerate([coupled_from] + [0] * _MOST_REMOVALS):
            overlap = tall_inner(rows[first:used].T, image)
            image -= tall_times(rows[first:used].T, overlap)
            projected[first:used, new] += overlap
            if removal and (_lengths(overlap) <= _lengths(image)).all():
                break
        coupled_from = new.start
        block = _orthonormalise(image, rows[:used].T, sizes, rng)
        gram = projected[:used, :used]
        if used >= 2 * rank and monitor.converged(np.linalg.eigvalsh(gram, "U")[::-1][:rank]):
            values, vectors = _ritz_pairs(gram, rank, dtype)
            return values, tall_times(rows[:used].T, vectors)
        if used == capacity:
            used, coupled_from = capacity // 2 // width * width, 0
            values, vectors = _ritz_pairs(gram, used, dtype)
            rows[:used] = tall_times(rows.T, vectors).T
            projected[:] = 0
            projected[:used, :used] = np.diag(values)
    raise ConvergenceError(f"the SVD did not reach tol={tol:g} in {_MOST_STEPS:,} steps")


class _Monitor:
    """Estimates the remaining error of Ritz values, which only rise, from their recent gains."""

    def __init__(self, tol: float, rounding: float) -> None:
        self.tol, self.rounding = tol, rounding
        self.values: Array | None = None
        self.gains: list[float] = []

    def converged(self, values: Array) -> bool:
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
        span = max(1, len(self.gains) // 6) if len(self.gains) < _STRICT_STEPS else 1
        recent, earlier = sum(self.gains[-span:]), sum(self.gains[-2 * span : -span])
        # The sum of geometrically falling gains, doubled, and never less than half the last.
        return recent < earlier and max(gain / 2, 2 * recent**2 / (earlier - recent)) <= self.tol


def _lengths(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _ritz_pairs(gram: Array, count: int, dtype: np.dtype) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(gram, "U")
    return values[::-1][:count], vectors[:, ::-1][:, :count].astype(dtype)


def _orthonormalise(
    block: Array, basis: Array, sizes: Array | float, rng: np.random.Generator
) -> Array:
    """An orthonormal block that spans `block`, which is orthogonal to `basis` up to rounding.

    Columns had lengths `sizes` before that. Directions that are only their rounding, as happens
    when the matrix has low rank, give way to random ones.
    """
    eps = np.finfo(block.dtype).eps
    for _ in range(_MOST_REPAIRS):
        gram = tall_inner(block, block).astype(np.float64)
        lengths = np.sqrt(gram.diagonal())
        real = lengths > 10 * eps * sizes + 1e-15
        scales = real / np.where(real, lengths, 1)
        gram *= scales * scales[:, None]
        values, vectors = np.linalg.eigh(gram)
        kept = values > 100 * eps
        # The symmetric root leaves a column that is orthogonal to the others as it is.
        root = (vectors * (kept / np.sqrt(np.maximum(values, eps)))) @ vectors.T
        block = tall_times(block, (scales[:, None] * root).astype(block.dtype))
        if values[0] > 0.05:
            return block
        if lost := np.count_nonzero(~kept):
            fresh = rng.standard_normal((len(block), lost)) / np.sqrt(len(block))
            block += fresh @ vectors[:, ~kept].T
        sizes = 1.0
        for _ in range(2):
            block -= tall_times(basis, tall_inner(basis, block))
    raise ConvergenceError("the SVD lost the orthogonality of its basis; try float64")
