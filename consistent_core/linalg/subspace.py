"""Many leading singular vectors, roughly and quickly, with the same bits on any thread count."""

import math
from functools import reduce
from operator import iadd

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels import products
from consistent_core.kernels.lanes import LANES
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.threads import run_tasks, serial_blas

_ROUNDS = 3
_MOST_GROWTH = 200.0  # of one direction against another in a round; float32 bears its square
_HIGHEST_DEGREE = 4
_LOST = 1e-6  # a direction with less of the largest squared length is only rounding
_ROWS_PER_TASK = 2048


def leading_subspace(matrix: LocalBlocks, rank: int) -> tuple[Array, Array]:
    """Squared singular values and right vectors of a float32 matrix, by Chebyshev iteration.

    `rank` is a multiple of LANES. Vectors that the matrix does not have are 0.
    """
    used = np.flatnonzero(matrix.column_counts)
    if not 0 < 2 * used.size < matrix.shape[1]:
        return _iterate(matrix, rank)
    # Most columns are empty, as when sparse ids serve as positions, so they are left out.
    columns = (np.cumsum(matrix.column_counts > 0) - 1).astype(np.uint32)[matrix.indices]
    squares, part = _iterate(LocalBlocks(matrix.indptr, columns, matrix.values, used.size), rank)
    vectors = aligned_zeros((matrix.shape[1], rank), np.float32)
    vectors[used] = part
    return squares, vectors


def _iterate(matrix: LocalBlocks, rank: int) -> tuple[Array, Array]:
    shape = matrix.shape[1], rank
    basis, image = aligned_zeros(shape, np.float32), aligned_zeros(shape, np.float32)
    basis[:] = np.random.default_rng(0).random(shape, np.float32) - np.float32(0.5)
    cut, degree = 0.0, 1
    with serial_blas():
        for done in range(_ROUNDS):
            _filter(matrix, basis, image, cut, degree)
            squares, axes = np.linalg.eigh(_gram(image))
            squares, axes = squares[::-1], axes[:, ::-1]
            real = squares > _LOST * squares[0] + 1e-30
            lengths = np.sqrt(np.where(real, squares, np.inf))
            _rotate(image, (axes / lengths).astype(np.float32), basis)
            values = _unfiltered(np.sqrt(squares * real), cut, degree)
            # The first round's values say nothing, since its start is not orthonormal.
            if done and real[-1] and values[0] > values[-1]:
                cut = values[-1]
                reach = math.acosh(_MOST_GROWTH) / math.acosh(2 * values[0] / cut - 1)
                degree = min(int(reach), _HIGHEST_DEGREE)
            if degree < 2:
                cut, degree = 0.0, 1
    return values * real, basis


def _filter(matrix: LocalBlocks, basis: Array, out: Array, cut: float, degree: int) -> None:
    """out = p(A'A) basis, for the Chebyshev polynomial that is small on [0, cut], or for x."""
    cells = matrix.arrays

    def filter_panel(first: int) -> None:
        older, last, image = aligned_zeros((3, len(basis), LANES), np.float32)
        last[:] = basis[:, first : first + LANES]
        for step in range(degree):
            image[:] = 0
            products.add_gram_times(*cells, last, image)
            if cut:
                image *= np.float32(2 / cut)
                image -= last
            if step:
                image *= 2
                image -= older
            older, last, image = last, image, older
        out[:, first : first + LANES] = last

    run_tasks(filter_panel, range(0, basis.shape[1], LANES))


def _unfiltered(growths: Array, cut: float, degree: int) -> Array:
    """The eigenvalues that `_filter` stretches by these factors."""
    if not cut:
        return growths
    return cut * (1 + np.cosh(np.arccosh(np.maximum(growths, 1)) / degree)) / 2


def _gram(tall: Array) -> Array:
    parts = np.split(tall, range(_ROWS_PER_TASK, len(tall), _ROWS_PER_TASK))
    return reduce(iadd, run_tasks(lambda part: (part.T @ part).astype(np.float64), parts))


def _rotate(tall: Array, mix: Array, out: Array) -> None:
    def rotate(first: int) -> None:
        rows = slice(first, first + _ROWS_PER_TASK)
        np.matmul(tall[rows], mix, out=out[rows])

    run_tasks(rotate, range(0, len(tall), _ROWS_PER_TASK))
