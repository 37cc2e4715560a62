"""The truncated SVD: the choice of method and precision, and the public function."""

from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.checks import check_shape, checked_pattern
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError, InputTypeError, check_count, check_number
from consistent_core.kernels.lanes import LANES
from consistent_core.linalg.lanczos import basis_size, leading_eigenpairs
from consistent_core.linalg.matrices import (
    Dense,
    Matrix,
    Sparse,
    Transposed,
    power_of_two_scale,
)
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import serial_blas

_FLOAT32_RANGE = 1e-2  # below this share of the largest, A'A in float32 blurs a singular value
_GRAM_RANGE = 1e-5  # the same for float64
_ZERO = 1e-7  # below this share, A'A cannot tell a singular value from 0
_SMALL = 1 << 22  # cells that LAPACK may be given when the spectrum needs it


def truncated_svd(
    matrix: Any, rank: int, tol: float = 1e-3, seed: int = 0
) -> tuple[Array, Array, Array]:
    """The leading `rank` singular triplets (U, s, Vt) of a sparse or dense matrix.

    `s` descends, and each value is within `tol` of the truth, relatively; in a matrix of over
    four million cells, a value below 1e-5 of the largest may be off by 1e-7 of the largest.
    Values so crowded that they take hundreds of steps may miss `tol`, even tenfold or more.
    The result is float32 for float32 input, and otherwise float64. A cell that is not stored is 0.
    """
    rank, seed = check_count("rank", rank), check_count("seed", seed, least=0)
    tol = check_number("tol", tol, positive=True)
    operator, scale = _checked(matrix)
    if rank > min(operator.shape):
        rows, columns = operator.shape
        raise InputError(f"rank {rank} is impossible for a {rows} x {columns} matrix")
    dtype, wide = operator.dtype, operator.shape[0] < operator.shape[1]
    with serial_blas():
        tall, values, right = _decompose(
            Transposed(operator) if wide else operator, rank, tol, seed
        )
        left = _other_side(tall, values, right)
    left, right = (right, left) if wide else (left, right)
    signs = _signs(right)
    left *= signs
    right *= signs
    u, vt = left.astype(dtype, copy=False), right.T.astype(dtype, copy=False)
    return np.ascontiguousarray(u), (values / scale).astype(dtype), np.ascontiguousarray(vt)


def leading_right_vectors(matrix: Matrix, rank: int, tol: float, seed: int) -> tuple[Array, Array]:
    """Singular values and right vectors (as columns) of the best approximation within `rank`.

    Only what the matrix determines is returned: no zero singular value, and no group of tied
    values that `rank` would cut through.
    """
    wide, wanted = matrix.shape[0] < matrix.shape[1], min(rank + 1, *matrix.shape)
    with serial_blas():
        tall, values, right = _decompose(Transposed(matrix) if wide else matrix, wanted, tol, seed)
        kept = determined_rank(values, rank, tall.dtype)
        values, right = values[:kept], right[:, :kept]
        if wide:
            right = _other_side(tall, values, right) if kept else np.empty((matrix.shape[1], 0))
    return values, right * _signs(right)


def determined_rank(values: Array, rank: int, dtype: Any) -> int:
    """How many of the descending `values`, at most `rank`, end at a gap wider than rounding."""
    padded = np.append(values, 0.0)[: rank + 1]
    tie = 1e-5 if dtype == np.float32 else 1e-7
    clear = (padded[1:] < (1 - tie) * padded[:-1]) & (padded[:-1] > _ZERO * padded[0])
    return int(np.flatnonzero(clear).max(initial=-1)) + 1


def _decompose(tall: Matrix, rank: int, tol: float, seed: int) -> tuple[Matrix, Array, Array]:
    """Leading singular values and right vectors, and `tall` in the precision they needed."""
    rows, columns = tall.shape
    require_memory(24 * (rows + columns) * rank, f"an SVD of rank {rank:,}")
    width, apart = LANES, int(tall.dominant_directions() is not None)
    while columns > basis_size(rank, width) + width:
        rng = np.random.default_rng(seed)
        squares, vectors = leading_eigenpairs(tall, rank, tol, _start(tall, width, rng), rng)
        values = np.sqrt(np.maximum(squares, 0))
        if tall.dtype == np.float32 and values[-1] < _FLOAT32_RANGE * values[min(apart, rank - 1)]:
            tall = tall.in_float64()
        elif values[-1] < _GRAM_RANGE * values[0] and rows * columns <= _SMALL:
            break
        elif _fills_a_block(values, width - apart, tol):
            width *= 2
        else:
            return tall, values, vectors
    tall = tall.in_float64()
    return tall, *_decompose_whole(tall, rank)


def _decompose_whole(tall: Matrix, rank: int) -> tuple[Array, Array]:
    """By LAPACK, for a matrix with too few columns to be worth iterating on."""
    rows, columns = tall.shape
    require_memory(48 * columns**2, f"an SVD of rank {rank:,}")
    identity, gram = np.eye(columns), np.empty((columns, columns))
    for start in range(0, columns, LANES):
        gram[:, start : start + LANES] = tall.gram_times(identity[:, start : start + LANES])
    squares, vectors = np.linalg.eigh(gram)
    values = np.sqrt(np.maximum(squares[::-1][:rank], 0))
    if values[-1] >= _GRAM_RANGE * values[0] or rows * columns > _SMALL:
        return values, vectors[:, ::-1][:, :rank].copy()
    _, values, vt = np.linalg.svd(tall.times(identity), full_matrices=False)
    return values[:rank], vt[:rank].T.copy()


def _start(tall: Matrix, width: int, rng: np.random.Generator) -> Array:
    """A random block that depends only on the seed and on the items' positions."""
    if isinstance(tall, Transposed):
        block = tall.transposed_times(rng.random((tall.shape[0], width), np.float32) - 0.5)
    else:
        block = rng.random((tall.shape[1], width), np.float32) - 0.5
    block = block.astype(np.float64)
    if directions := tall.dominant_directions():
        # Alone in one basis vector, a huge singular value adds no rounding to the others.
        dominant = directions[1] / np.linalg.norm(directions[1])
        block -= np.outer(dominant, dominant @ block)
        block[:, 0] = dominant
    return block


def _fills_a_block(values: Array, width: int, tol: float) -> bool:
    """Whether a repeated value may have more copies, since a block finds at most its width."""
    if values.size <= width:
        return False
    first, last = values[:-width], values[width - 1 : -1]
    repeated = last >= (1 - min(tol, 1e-3)) * first
    return bool((repeated & (values[-1] < (1 - tol) * last) & (last > _ZERO * values[0])).any())


def _other_side(tall: Matrix, values: Array, right: Array) -> Array:
    """The orthonormal left vectors that go with `right`."""
    image = tall.times(right)
    if values[-1] > _FLOAT32_RANGE * values[0] or (
        tall.dtype == np.float64 and values[-1] > 1e-4 * values[0]
    ):
        image /= values.astype(image.dtype)
        return image
    left, triangle = np.linalg.qr(image)
    return left * np.where(triangle.diagonal() < 0, -1, 1).astype(left.dtype)


def _signs(vectors: Array) -> Array:
    """For each column, the sign that makes its largest entry positive."""
    return np.where(vectors.max(axis=0) < -vectors.min(axis=0), -1, 1).astype(vectors.dtype)


def _checked(matrix: Any) -> tuple[Matrix, float]:
    """The caller's matrix as an operator, and the factor by which that is scaled."""
    if isinstance(matrix, Ratings):
        matrix = matrix.to_sparse()
    sparse = scipy.sparse.issparse(matrix)
    matrix = matrix if sparse else np.asarray(matrix)
    check_shape(matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise InputTypeError(f"the matrix must hold real numbers, not {matrix.dtype}")
    if 0 in matrix.shape:
        raise InputError(f"the matrix is empty: its shape is {matrix.shape}")
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if not sparse:
        values = matrix.astype(dtype, copy=False)
        scale = _scale_of(values)
        return Dense(values if scale == 1 else (values * np.float64(scale)).astype(dtype)), scale
    matrix = matrix.tocsr()
    indptr, indices = checked_pattern(matrix)
    values = np.ascontiguousarray(matrix.data[: indices.size], dtype)
    scale = _scale_of(values)
    blocks = LocalBlocks(indptr, indices, values, matrix.shape[1])
    return Sparse(blocks, dtype, scale, stored_as_is=scale == 1), scale


def _scale_of(values: Array) -> float:
    largest = float(np.maximum(values.max(initial=0), -values.min(initial=0)))
    if not np.isfinite(largest):
        raise InputError(f"the matrix holds {values[~np.isfinite(values)][0]}, which is not finite")
    return 1.0 if 2**-6 < largest < 2**6 else power_of_two_scale(largest)
