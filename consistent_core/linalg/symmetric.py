"""The largest eigenpairs of a small symmetric matrix."""

import numpy as np

from consistent_core.runtime.arrays import Array

_FEWEST_ROWS = 64  # below this, the calls cost more than the vectors that they skip


def largest_eigenpairs(upper: Array, count: int) -> tuple[Array, Array]:
    """All eigenvalues, descending, and the first `count` vectors, from the upper triangle."""
    if len(upper) >= max(_FEWEST_ROWS, 3 * count) and (
        pairs := _by_inverse_iteration(upper, count)
    ):
        return pairs
    values, vectors = np.linalg.eigh(upper, "U")
    return values[::-1], vectors[:, ::-1][:, :count].copy()


def _by_inverse_iteration(upper: Array, count: int) -> tuple[Array, Array] | None:
    """None if it fails. LAPACK's drivers for a subset bisect for the values, which is slower."""
    from scipy.linalg import get_lapack_funcs

    size, names = len(upper), ("sytrd", "sterf", "stein", "ormqr")
    sytrd, sterf, stein, ormqr = get_lapack_funcs(names, (upper,))
    reflectors, diagonal, beside, scales, _ = sytrd(upper.T, lower=1, lwork=16 * size)
    values, failed = sterf(diagonal, beside)
    # Inverse iteration can mistake one block of a matrix that splits for another.
    if failed or np.abs(beside).min() <= size * np.finfo(upper.dtype).eps * np.abs(values).max():
        return None
    one_block = np.ones(size, np.int32), np.full(size, size, np.int32)
    vectors, failed = stein(diagonal, beside, values[-count:], *one_block)
    if failed:
        return None
    vectors[1:] = ormqr("L", "N", reflectors[1:, :-1], scales, vectors[1:], 64 * size)[0]
    return values[::-1], vectors[:, ::-1].copy()
