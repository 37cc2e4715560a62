"""Passes of the least-squares fit of several terms, with the largest term eliminated."""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array


@inlined
def _sum_of_terms(codes: Array, firsts: tuple[int, ...], x: Array, p: np.uint64) -> float:
    total = x[firsts[0] + codes[0, p]]
    for term in range(1, len(firsts)):
        total += x[firsts[term] + codes[term, p]]
    return total


@kernel
def spread_centred_sums(indptr: Array, codes: Array, firsts: tuple[int, ...], x: Array) -> Array:
    """Z' (Z x less its mean in each row), where Z has a 1 at firsts[term] + codes[term, cell].

    `firsts` is a tuple of uint64, so that the loops over terms are unrolled.
    """
    out = np.zeros(x.size)
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        total = 0.0
        for p in range(start, stop):
            total += _sum_of_terms(codes, firsts, x, p)
        mean = total / np.int64(stop - start)
        for p in range(start, stop):
            centred = _sum_of_terms(codes, firsts, x, p) - mean
            for term in range(len(firsts)):
                out[firsts[term] + codes[term, p]] += centred
    return out


@kernel
def find_parents(fine: Array, coarse: Array, parents: Array) -> bool:
    """Whether coarse == parents[fine] for some `parents`, which come as -1 and are filled in."""
    for p in range(fine.size):
        if parents[fine[p]] != coarse[p]:
            if parents[fine[p]] >= 0:
                return False
            parents[fine[p]] = coarse[p]
    return True
