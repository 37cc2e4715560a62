"""Several ranges of positions as one array."""

import numpy as np

from consistent_core.data.blocks import pointers
from consistent_core.runtime.arrays import Array


def runs(starts: Array | int, lengths: Array) -> Array:
    """start, start + 1, ... for each of the `lengths`, end to end."""
    indptr = pointers(lengths)
    return np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(lengths)
