"""Which users and items a chain of ratings links."""

import numpy as np

from consistent_core.data.blocks import Blocks
from consistent_core.kernels.components import link_columns, merge_labels
from consistent_core.runtime.arrays import Array


def item_components(blocks: Blocks) -> Array:
    """A label for each item, equal for linked items: the lowest position among them."""
    return blocks.pattern_fact(_item_components)


def user_components(blocks: Blocks, item_labels: Array) -> Array:
    """The label of each user's first item, or -1 for a user without ratings."""
    return blocks.gather(_first_labels, item_labels)


def _item_components(blocks: Blocks) -> Array:
    alone = np.arange(blocks.shape[1], dtype=np.uint32)
    return blocks.reduce(link_columns, alone, combine=merge_labels)


def _first_labels(indptr: Array, indices: Array, values: Array, item_labels: Array) -> Array:
    labels = np.full(indptr.size - 1, -1)
    rated = indptr[1:] > indptr[:-1]
    labels[rated] = item_labels[indices[indptr[:-1][rated]]]
    return labels
