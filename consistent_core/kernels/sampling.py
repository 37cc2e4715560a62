"""Sampling without replacement."""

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
