"""Each row's best columns in a product of sparse matrices."""

import numpy as np

from consistent_core.data.blocks import Block
from consistent_core.kernels.selection import EMPTY, POSITION_BITS
from consistent_core.kernels.sparse_top import best_of_products
from consistent_core.runtime.arrays import Array


def best_columns(
    left: Block,
    right: Block,
    columns: tuple[Array, Array, Array],
    barred: tuple[Array, Array],
    count: int,
) -> tuple[Array, Array]:
    """The `count` best columns of each row, in order (-1 pads), and their float32 scores.

    See `best_of_products` for the arguments.
    """
    width, keys = columns[0].size, np.empty((left[0].size - 1, count), np.int64)
    work = (
        np.zeros(width, np.float32),
        np.zeros(width, np.uint8),
        np.empty(width + 1, np.uint32),
        np.empty(width, np.int64),
    )
    best_of_products(left, right, columns, barred, work, keys)
    keys.sort(axis=1)
    keys = keys[:, ::-1]
    bits = (keys >> 32).astype(np.int32)
    scores = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).view(np.float32)
    return np.where(keys > EMPTY + POSITION_BITS, ~keys & POSITION_BITS, -1), scores
