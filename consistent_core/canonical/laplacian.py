"""The matrix of the normal equations for `col`, once `row` is eliminated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from consistent_core.data.blocks import Blocks
from consistent_core.kernels.jit import Kernel
from consistent_core.kernels.offsets import spread_row_means
from consistent_core.runtime.arrays import Array


@dataclass(frozen=True)
class Laplacian:
    """diag(column counts + grounds) - P' diag(1 / (row counts + row grounds)) P, for a pattern P.

    This is the Laplacian of a graph of columns. Shrinkage is an edge to one more node, the
    ground, which is held at 0.
    """

    pattern: Blocks
    grounds: Array | None = None  # each column's edge; None if nothing is tied to the ground
    grounded_rows: bool = False  # whether each row's first value is its edge to the ground

    @cached_property
    def diagonal(self) -> Array:
        """The first term."""
        return self.pattern.column_counts + (0.0 if self.grounds is None else self.grounds)

    @cached_property
    def weights(self) -> Array:
        """What turns each column's residual into a mean."""
        return np.maximum(self.diagonal, 1.0)

    def times(self, col: Array) -> Array:
        """One pass over the pattern."""
        spread = self.pattern.reduce(spread_row_means, col, self.grounded_rows)
        return np.subtract(self.diagonal * col, spread, out=spread)


def renumbered(blocks: Blocks, width: int, kernel: Kernel, *shared: Any) -> Blocks:
    """`blocks.restructure`, for a kernel that gives the columns new numbers below `width`."""
    pattern = blocks.restructure(kernel, *shared)
    pattern.shape = pattern.shape[0], width
    return pattern
