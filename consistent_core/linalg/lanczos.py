"""Randomized block Lanczos on A'A, fully reorthogonalised, with thick restarts."""

import numpy as np

from consistent_core.errors import ConvergenceError
from consistent_core.linalg.matrices import Matrix, tall_inner, tall_times
from consistent_core.linalg.stopping import Stop
from consistent_core.linalg.symmetric import largest_eigenpairs
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.progress import report

_MOST_REMOVALS = 4
_MOST_REPAIRS = 30  # of one block; two or three are usual when it has lost rank


def basis_size(rank: int, width: int) -> int:
    """How many vectors the iteration holds at most, with blocks of `width`."""
    return max(20 * width, width * -(-4 * rank // width))


def leading_eigenpairs(
    matrix: Matrix, stop: Stop, most_steps: int, start: Array, rng: np.random.Generator
) -> tuple[Array, Array] | None:
    """The largest `stop.rank` eigenvalues of A'A, descending, and their vectors as columns.

    None if `most_steps` are too few. A must have more columns than `basis_size` and one more
    block like `start`.
    """
    (size, width), rank = start.shape, stop.rank
    capacity, dtype = basis_size(rank, width), matrix.dtype
    require_memory(
        np.dtype(dtype).itemsize * size * (capacity + 2 * rank) + 40 * capacity**2,
        f"an SVD of rank {rank:,}",
    )
    rows = np.empty((capacity, size), dtype)  # by rows, so that unused memory stays untouched
    projected = np.zeros((capacity, capacity))  # its upper triangle is basis' A'A basis
    block = _orthonormalise(start.astype(dtype), rows[:0].T, 0.0, rng)
    used = coupled_from = 0
    for step in range(most_steps):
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
        coupled_from, gram = new.start, projected[:used, :used]
        if pairs := stop.converged_pairs(gram, image):
            return pairs[0][:rank], tall_times(rows[:used].T, pairs[1].astype(dtype))
        block = _orthonormalise(image, rows[:used].T, sizes, rng)
        if used == capacity:
            used, coupled_from = capacity // 2 // width * width, 0
            values, vectors = largest_eigenpairs(gram, used)
            rows[:used] = tall_times(rows.T, vectors.astype(dtype)).T
            projected[:] = 0
            projected[:used, :used] = np.diag(values[:used])
    return None


def _lengths(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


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
