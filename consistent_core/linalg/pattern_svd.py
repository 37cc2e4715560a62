"""The SVD of who rated what, weighted so that the busiest do not take up all the factors."""

import numpy as np

from consistent_core.data.blocks import Blocks, ByRow
from consistent_core.linalg.matrices import Sparse
from consistent_core.linalg.svd import leading_right_vectors
from consistent_core.runtime.arrays import Array


def pattern_svd(
    blocks: Blocks, user_weights: Array, item_weights: Array, rank: int, tol: float
) -> tuple[Array, Array]:
    """Singular values and right vectors of the 0/1 pattern times both sides' degree weights."""
    weighted = Sparse(
        weighted_pattern(blocks, user_weights, item_weights), np.float32, stored_as_is=True
    )
    return leading_right_vectors(weighted, rank, tol, seed=0)


def weighted_pattern(blocks: Blocks, user_weights: Array, item_weights: Array) -> Blocks:
    """The pattern with the float32 values user_weights[u] * item_weights[i]."""
    row, col = user_weights.astype(np.float32), item_weights.astype(np.float32)
    return blocks.map(_write_weights, ByRow(row), col, dtype=np.float32)


def _write_weights(
    indptr: Array, indices: Array, values: Array, row: Array, col: Array, out: Array
) -> None:
    np.take(col, indices, out=out, mode="clip")
    out *= row.repeat(np.diff(indptr))
