"""The matrices that the SVD can decompose, known to it only by their products."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np

from consistent_core.data.blocks import Blocks, ByRow
from consistent_core.kernels import products
from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.offsets import subtract_columns
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.threads import run_slices


class Matrix(ABC):
    """A matrix A, scaled so that its entries are near 1. Products are of type `dtype`."""

    dtype: Any

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def cells(self) -> int:
        """How many entries a product reads."""

    @abstractmethod
    def times(self, x: Array) -> Array:
        """A x"""

    @abstractmethod
    def transposed_times(self, x: Array) -> Array:
        """A' x"""

    @abstractmethod
    def in_float64(self) -> "Matrix":
        """The same matrix with float64 products."""

    def gram_times(self, x: Array) -> Array:
        """A' A x"""
        return self.transposed_times(self.times(x))

    def gram(self) -> Array:
        """A' A"""
        identity = np.eye(self.shape[1], dtype=self.dtype)
        starts = range(0, len(identity), LANES)
        return np.hstack([self.gram_times(identity[:, k : k + LANES]) for k in starts])

    def dominant_directions(self) -> tuple[Array, Array] | None:
        """The left and right vectors of a rank-one part that may dwarf the rest."""
        return None


@dataclass(frozen=True)
class Transposed(Matrix):
    original: Matrix

    @property
    def dtype(self) -> Any:
        return self.original.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return self.original.shape[::-1]

    @property
    def cells(self) -> int:
        return self.original.cells

    def times(self, x: Array) -> Array:
        return self.original.transposed_times(x)

    def transposed_times(self, x: Array) -> Array:
        return self.original.times(x)

    def gram(self) -> Array:
        if isinstance(self.original, Dense):
            return Dense(self.original.array.T).gram()
        return super().gram()

    def in_float64(self) -> Matrix:
        return Transposed(self.original.in_float64())

    def dominant_directions(self) -> tuple[Array, Array] | None:
        directions = self.original.dominant_directions()
        return directions and directions[::-1]


@dataclass(frozen=True)
class Dense(Matrix):
    array: Array

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.array), self.array.shape[1]

    @property
    def cells(self) -> int:
        return self.array.size

    def times(self, x: Array) -> Array:
        return tall_times(self.array, x.astype(self.dtype, copy=False))

    def transposed_times(self, x: Array) -> Array:
        return tall_inner(self.array, x.astype(self.dtype, copy=False))

    def gram(self) -> Array:
        return tall_inner(self.array, self.array)

    def in_float64(self) -> Matrix:
        return Dense(self.array.astype(np.float64, copy=False))


@dataclass(frozen=True)
class Sparse(Matrix):
    """scale * (the stored cells, with fill[j] in the other cells of column j, or else 0).

    That is R + 1 f', for f = scale * fill and a sparse R, and it is never formed.
    """

    blocks: Blocks
    dtype: Any
    scale: float = 1.0
    fill: Array | None = None
    stored_as_is: bool = False  # the blocks' values are R already, in `dtype`

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.shape

    @property
    def cells(self) -> int:
        return self.blocks.nnz

    def times(self, x: Array) -> Array:
        product = self.sparse_part_times(x)
        if self.fill is not None:
            product += (self._f @ x).astype(self.dtype)
        return product

    def sparse_part_times(self, x: Array) -> Array:
        """R x"""
        return self._r.gather(rows_times, panels(x, self.dtype))[:, : x.shape[1]]

    def transposed_times(self, x: Array) -> Array:
        product = self._reduce(products.add_transposed_times, x, by_row=True)
        if self.fill is not None:
            product += np.outer(self._f, x.sum(axis=0, dtype=np.float64))
        return product

    def gram_times(self, x: Array) -> Array:
        product = self._reduce(products.add_gram_times, x, by_row=False)
        if self.fill is not None:  # A'A = R'R + g f' + f (g + rows * f)', where g = R' 1
            along_f, along_g = self._f_and_g @ x
            mix = np.stack([along_g + self.shape[0] * along_f, along_f])
            product += self._f_and_g.T @ mix
        return product

    def in_float64(self) -> Matrix:
        if self.dtype == np.float64:
            return self
        return replace(self, dtype=np.float64, stored_as_is=False)

    def dominant_directions(self) -> tuple[Array, Array] | None:
        return None if self.fill is None else (np.ones(self.shape[0]), self._f)

    def _reduce(self, kernel: Any, x: Array, by_row: bool) -> Array:
        parts = [
            self._r.reduce(_sum_into_columns, kernel, ByRow(p) if by_row else p, self.shape[1])
            for p in panels(x, self.dtype)
        ]
        return (parts[0] if len(parts) == 1 else np.hstack(parts))[:, : x.shape[1]]

    @cached_property
    def _r(self) -> Blocks:
        if self.stored_as_is:
            return self.blocks
        fill = np.zeros(self.shape[1]) if self.fill is None else self.fill
        return self.blocks.map(subtract_columns, fill, self.scale, dtype=self.dtype)

    @cached_property
    def _f(self) -> Array:
        assert self.fill is not None
        return self.scale * self.fill

    @cached_property
    def _f_and_g(self) -> Array:
        g = self._reduce(products.add_transposed_times, np.ones((self.shape[0], 1)), by_row=True)
        return np.stack([self._f, g[:, 0]])


def power_of_two_scale(size: float) -> float:
    """The factor that brings `size` near 1 without rounding anything."""
    return math.ldexp(1.0, min(-math.frexp(size)[1], 1000))


def panels(x: Array, dtype: Any) -> list[Array]:
    """The columns of x, LANES at a time, each panel aligned and padded with zeros."""
    parts = []
    for start in range(0, x.shape[1], LANES):
        panel = aligned_zeros((len(x), LANES), dtype)
        panel[:, : x.shape[1] - start] = x[:, start : start + LANES]
        parts.append(panel)
    return parts


def rows_times(indptr: Array, indices: Array, values: Array, x: list[Array]) -> Array:
    """A block of rows times `panels(x)`, with the padding columns left on."""
    out = np.empty((indptr.size - 1, LANES * len(x)), values.dtype)
    for k, panel in enumerate(x):
        products.times(indptr, indices, values, panel, out, LANES * k)
    return out


def tall_times(tall: Array, small: Array) -> Array:
    """tall @ small, on our threads."""
    out = np.empty((len(tall), small.shape[1]), np.result_type(tall, small))
    run_slices(lambda rows: np.matmul(tall[rows], small, out=out[rows]), len(tall), _cost(small))
    return out


def tall_inner(left: Array, right: Array) -> Array:
    """left.T @ right for two tall matrices, on our threads."""
    cost = 1 + left.shape[1] * right.shape[1] // 64
    return reduce(iadd, run_slices(lambda rows: left[rows].T @ right[rows], len(left), cost))


def _cost(small: Array) -> int:
    return 1 + small.size // 64  # BLAS does about 64 multiplications in one plain step


def _sum_into_columns(
    indptr: Array, indices: Array, values: Array, kernel: Any, x: Array, width: int
) -> Array:
    out = aligned_zeros((width, LANES), x.dtype)
    kernel(indptr, indices, values, x, out)
    return out
