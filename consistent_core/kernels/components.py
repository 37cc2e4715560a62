"""Union-find over columns: two columns are linked when some row holds both."""

import numpy as np

from consistent_core.kernels.jit import inlined, kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array


@inlined
def _root(parents: Array, node: np.uint32) -> np.uint32:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@inlined
def _join(parents: Array, root: np.uint32, node: np.uint32) -> np.uint32:
    """Unite two sets under the lower root, so that a parent never exceeds its child."""
    other = _root(parents, node)
    parents[max(root, other)] = parents[node] = min(root, other)
    return min(root, other)


@inlined
def _flatten(parents: Array) -> Array:
    for node in range(parents.size):
        parents[node] = parents[parents[node]]
    return parents


@kernel
def link_columns(indptr: Array, indices: Array, values: Array, parents: Array) -> Array:
    """Label each column by the lowest column linked to it; `parents` is arange(width)."""
    parents = parents.copy()
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        if start + np.uint64(1) >= stop:
            continue
        root = _root(parents, indices[start])
        for p in range(start, stop):
            if parents[indices[p]] != root:
                root = _join(parents, root, indices[p])
    return _flatten(parents)


@kernel
def merge_labels(labels: Array, others: Array) -> Array:
    """The labels, in place, once the links that `others` records are added."""
    for node in range(labels.size):
        _join(labels, _root(labels, others[node]), np.uint32(node))
    return _flatten(labels)


@kernel
def lowest_nearby(indptr: Array, indices: Array, values: Array, keys: Array, longest: int) -> Array:
    """The lowest key among each column and those that share a row of up to `longest` cells."""
    lowest = keys.copy()
    for row in range(indptr.size - 1):
        start, stop = cells_of(indptr, row)
        if start == stop or stop - start > longest:
            continue
        key = keys[indices[start]]
        for p in range(start, stop):
            key = min(key, keys[indices[p]])
        for p in range(start, stop):
            lowest[indices[p]] = min(lowest[indices[p]], key)
    return lowest
