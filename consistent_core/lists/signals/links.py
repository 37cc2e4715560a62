"""Weighted links from item to item, and their sums over a history."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.list_signals import sum_links
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.storage.state import Axes

WeightedHistory = tuple[Array, Array, Array]
"""indptr, items, and four float32 weights for each cell."""


@dataclass(frozen=True, eq=False)
class Links:
    """For each item, the `sources` that point to it, each with four float32 weights."""

    lengths: Annotated[Array, Axes("items", below="items")]
    sources: Annotated[Array, Axes("links", below="items", dtype=np.uint32)]
    weights: Annotated[Array, Axes("links", 4, dtype=np.float32)]

    def __post_init__(self) -> None:
        if self.indptr[-1] != self.sources.size:
            raise ValueError("the links do not match their lengths")

    @cached_property
    def indptr(self) -> Array:
        return np.append(0, self.lengths.cumsum())

    def mixed(self, mix: tuple[float, ...]) -> LocalBlocks:
        """A row of sources for each item, with one weight each: this mix of their four."""
        weights = np.einsum("lk,k->l", self.weights, np.array(mix, np.float32))
        return LocalBlocks(self.indptr, self.sources, weights, self.lengths.size)

    def write_sums(
        self,
        history: WeightedHistory,
        candidates: Array,
        out: Array,
        column: int,
        largest: int = -1,
    ) -> None:
        """Sixteen features: the sums of each history weight times each link weight.

        Sixteen more, the largest terms of those sums, go in the columns from `largest` on.
        """
        longest, width = int(np.diff(history[0]).max()), self.lengths.size
        work = (
            np.zeros(width, np.uint32),
            aligned_zeros((longest + 1, LANES), np.float32),
            np.empty(self.longest * candidates.shape[1] + 1, np.int64),
            np.zeros(candidates.shape[1] + 1, np.int64),
        )
        sum_links(
            history,
            (self.indptr, self.sources, self.weights),
            candidates,
            work,
            out,
            (column, largest),
        )

    @cached_property
    def longest(self) -> int:
        """The most links that any item has."""
        return int(self.lengths.max())
