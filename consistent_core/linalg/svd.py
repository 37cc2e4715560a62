"""The truncated SVD: the choice of method and precision, and the public function."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.checks import check_shape, checked_pattern
from consistent_core.data.ratings import Ratings
from consistent_core.errors import (
    ConvergenceError,
    InputError,
    InputTypeError,
    check_count,
    check_number,
)
from consistent_core.kernels.lanes import LANES
from consistent_core.linalg.lanczos import basis_size, leading_eigenpairs
from consistent_core.linalg.matrices import (
    Dense,
    Matrix,
    Sparse,
    Transposed,
    power_of_two_scale,
)
from consistent_core.linalg.stopping import SmallGains, SmallResiduals
from consistent_core.linalg.symmetric import largest_eigenpairs
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import serial_blas

_FLOAT32_RANGE = 1e-2  # below this share of the largest, A'A in float32 blurs a singular value
_GRAM_RANGE = 1e-5  # the same for float64
_FLOAT32_ERROR, _FLOAT64_ERROR = 1e-7, 1e-15  # of A'A, relative to its largest eigenvalue
_ZERO = 1e-7  # below this share, A'A cannot tell a singular value from 0
_SMALL = 1 << 22  # cells that LAPACK may be given when the spectrum needs it
_FEW_COLUMNS = 4096  # that LAPACK may be given when the iteration is slow
_FEWEST_STEPS, _MOST_STEPS = 60, 2_000


def truncated_svd(
    matrix: Any, rank: int, tol: float = 1e-3, seed: int = 0
) -> tuple[Array, Array, Array]:
    """The leading singular triplets of a sparse or dense matrix.

    Parameters
    ----------
    matrix : sparse matrix, array or Ratings
        A cell that is not stored is 0.
    rank : int
        How many triplets to find.
    tol : float, default=1e-3
        The largest relative error of a singular value. In a matrix of over four million cells,
        a value below 1e-5 of the largest may be off by 1e-7 of the largest.
    seed : int, default=0
        Sets the random start.

    Returns
    -------
    U, s, Vt : arrays
        `s` descends. They are float32 for float32 input, and otherwise float64.

    Raises
    ------
    ConvergenceError
        If the values are so crowded that 2,000 steps do not reach `tol`.
    """
    rank, seed = check_count("rank", rank), check_count("seed", seed, least=0)
    tol = check_number("tol", tol, positive=True)
    operator, scale = _checked(matrix)
    if rank > min(operator.shape):
        rows, columns = operator.shape
        raise InputError(f"rank {rank} is impossible for a {rows} x {columns} matrix")
    dtype, wide = operator.dtype, operator.shape[0] < operator.shape[1]
    with serial_blas():
        tall = Transposed(operator) if wide else operator
        tall, values, right = _decompose(tall, rank, tol, seed, strict=True)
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
    values that `rank` would cut through. Nearly tied values may miss `tol`: see `SmallGains`.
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


def _decompose(
    tall: Matrix, rank: int, tol: float, seed: int, strict: bool = False
) -> tuple[Matrix, Array, Array]:
    """Leading singular values and right vectors, and `tall` in the precision they needed.

    If `strict`, the values themselves are the result, and must meet `tol` whatever it costs.
    """
    rows, columns = tall.shape
    require_memory(24 * (rows + columns) * rank, f"an SVD of rank {rank:,}")
    width, apart = LANES, int(tall.dominant_directions() is not None)
    float32_range = max(_FLOAT32_RANGE, math.sqrt(_FLOAT32_ERROR / tol) if strict else 0)
    gram_range = max(_GRAM_RANGE, math.sqrt(_FLOAT64_ERROR / tol) if strict else 0)
    if float32_range > 0.1:
        tall = tall.in_float64()
    can_give_up = strict and columns <= _FEW_COLUMNS
    # After so many steps, LAPACK would have been quicker.
    steps = max(_FEWEST_STEPS, columns // 8) if can_give_up else _MOST_STEPS
    while columns > basis_size(rank, width) + width:
        rng = np.random.default_rng(seed)
        stop = (SmallResiduals if strict else SmallGains)(tall, rank, tol)
        pairs = leading_eigenpairs(tall, stop, steps, _start(tall, width, rng), rng)
        if pairs is None:
            if can_give_up:
                break
            raise ConvergenceError(
                f"the SVD did not reach tol={tol:g} in {steps:,} steps, since the singular values "
                "are nearly tied; try a larger tol"
            )
        values = np.sqrt(np.maximum(pairs[0], 0))
        if tall.dtype == np.float32 and values[-1] < float32_range * values[min(apart, rank - 1)]:
            tall = tall.in_float64()
        elif values[-1] < gram_range * values[0] and rows * columns <= _SMALL:
            break
        elif _fills_a_block(values, width - apart, tol, 4 * tol if strict else min(tol, 1e-3)):
            width *= 2
        else:
            return tall, values, pairs[1]
    require_memory(48 * columns**2, f"an SVD of rank {rank:,}")
    if strict and tall.dtype == np.float32 and rows * columns <= _SMALL:
        values, vectors = _decompose_gram(tall, rank)
        if values[-1] > 10 * float32_range * values[0]:  # LAPACK too works in float32 here
            return tall, values, vectors
    tall = tall.in_float64()
    values, vectors = _decompose_gram(tall, rank)
    if values[-1] >= gram_range * values[0] or rows * columns > _SMALL:
        return tall, values, vectors
    _, values, vt = np.linalg.svd(tall.times(np.eye(columns)), full_matrices=False)
    return tall, values[:rank], vt[:rank].T.copy()


def _decompose_gram(tall: Matrix, rank: int) -> tuple[Array, Array]:
    """By LAPACK, for a matrix with too few columns to be worth iterating on."""
    squares, vectors = largest_eigenpairs(tall.gram(), rank)
    return np.sqrt(np.maximum(squares[:rank], 0, dtype=np.float64)), vectors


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


def _fills_a_block(values: Array, width: int, tol: float, tie: float) -> bool:
    """Whether a repeated value may have more copies, since a block finds at most its width."""
    if values.size <= width:
        return False
    first, last = values[:-width], values[width - 1 : -1]
    repeated = last >= (1 - tie) * first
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
    if sparse:
        matrix = matrix.tocsr()
        indptr, indices = checked_pattern(matrix)
        cells = math.prod(matrix.shape)
        if min(matrix.shape) > basis_size(1, LANES) or cells > min(_SMALL, 16 * indices.size):
            values = np.ascontiguousarray(matrix.data[: indices.size], dtype)
            scale = _scale_of(values)
            blocks = LocalBlocks(indptr, indices, values, matrix.shape[1])
            return Sparse(blocks, dtype, scale, stored_as_is=scale == 1), scale
        matrix = matrix.astype(dtype, copy=False).toarray()  # BLAS forms a small A'A faster
    values = matrix.astype(dtype, copy=False)
    scale = _scale_of(values)
    return Dense(values if scale == 1 else (values * np.float64(scale)).astype(dtype)), scale


def _scale_of(values: Array) -> float:
    largest = float(np.maximum(values.max(initial=0), -values.min(initial=0)))
    if not np.isfinite(largest):
        raise InputError(f"the matrix holds {values[~np.isfinite(values)][0]}, which is not finite")
    return 1.0 if 2**-6 < largest < 2**6 else power_of_two_scale(largest)
