"""Sampling without replacement."""

import numpy as np

from consistent_core.kernels.jit import kernel
from consistent_core.runtime.arrays import Array


@kernel
def choose_cells(indptr: Array, quotas: Array, uniforms: Array, chosen: Array) -> None:
    """Mark exactly quotas[row] cells of each row, every such set being equally likely."""
    for row in range(quotas.size):
        wanted, stop = quotas[row], indptr[row + 1]
        for cell in range(indptr[row], stop):
            taken = uniforms[cell] * (stop - cell) < wanted
            chosen[cell] = taken
            wanted -= taken


@kernel
def choose_latest(
    indptr: Array, quotas: Array, times: Array, uniforms: Array, chosen: Array
) -> None:
    """Mark the quotas[row] latest cells of each row; of tied ones, any are equally likely."""
    for row in range(quotas.size):
        wanted, start, stop = quotas[row], indptr[row], indptr[row + 1]
        chosen[start:stop] = False
        if wanted == 0:
            continue
        own = times[start:stop]
        cut, tied = own.max() if wanted == 1 else np.sort(own)[own.size - wanted], 0
        for time in own:
            wanted -= time > cut
            tied += time == cut
        for cell in range(start, stop):
            if times[cell] == cut:
                chosen[cell] = uniforms[cell] * tied < wanted
                wanted -= chosen[cell]
                tied -= 1
            else:
                chosen[cell] = times[cell] > cut
