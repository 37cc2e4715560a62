"""An open-addressing table from 64-bit ids to positions, and a stateless random generator.

A table has a power-of-two number of rows, each (id, position); position -1 marks a free row.
"""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.runtime.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def scramble(number: int) -> np.uint64:
    """64 random-looking bits that depend on `number` alone (the SplitMix64 finaliser)."""
    bits = np.uint64(number) * _GOLDEN + _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(number: int) -> float:
    """A draw from [0, 1) that depends on `number` alone."""
    return np.int64(scramble(number) >> np.uint64(11)) * 2.0**-53


@inlined
def _slot(table: Array, key: int) -> np.uint64:
    mask = np.uint64(len(table) - 1)
    slot = scramble(key) & mask
    while table[slot, 1] >= 0 and table[slot, 0] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def number_keys(table: Array, count: int, keys: Array, codes: Array) -> tuple[int, int]:
    """Number keys by first appearance until the table, which holds `count`, is a third full.

    Returns how many keys were read and the new count.
    """
    for p in range(keys.size):
        slot = _slot(table, keys[p])
        if table[slot, 1] < 0:
            if 3 * count > len(table):
                return p, count
            table[slot, 0], table[slot, 1] = keys[p], count
            count += 1
        codes[p] = table[slot, 1]
    return keys.size, count


@kernel
def look_up(table: Array, keys: Array, positions: Array) -> None:
    """Each key's position, or -1."""
    for p in range(keys.size):
        positions[p] = table[_slot(table, keys[p]), 1]


@kernel
def renumber(codes: Array, new_codes: Array) -> None:
    """codes[:] = new_codes[codes], without a temporary."""
    for p in range(codes.size):
        codes[p] = new_codes[codes[p]]
