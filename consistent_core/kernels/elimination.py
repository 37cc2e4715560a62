"""Approximate Cholesky factorisation of a graph Laplacian, after Kyng and Sachdeva (2016).

Eliminating a node joins all its neighbours to each other. That clique is replaced by a random
tree with the same expectation, so the graph never gains edges and never falls apart.
"""

import numpy as np

from consistent_core.kernels.hashing import scramble, uniform
from consistent_core.kernels.jit import inlined, kernel
from consistent_core.kernels.offsets import cells_of
from consistent_core.runtime.arrays import Array


@kernel
def eliminate_rows(
    indptr: Array, indices: Array, grounds: Array, turns: Array, row_turns: Array, ground: int
) -> tuple[Array, Array, Array]:
    """The edges (earlier, later, weight) that the rows leave, with nodes named by their turns.

    A row whose turn is not -1 stays as a node. `grounds` is each row's edge to the node `ground`.
    """
    room = indices.size + grounds.size
    earlier, later, weights = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    count = 0
    for row in range(grounds.size):
        start, stop, own = indptr[row], indptr[row + 1], row_turns[row]
        for p in range(start, stop):
            a, b, weight = turns[indices[p]], own, 1.0
            if own < 0:
                remaining = stop - 1 - p + grounds[row]
                pick = p + 1 + int(uniform(p) * remaining)
                b = turns[indices[pick]] if pick < stop else ground
                weight = remaining / (stop - start + grounds[row])
            earlier[count], later[count], weights[count] = min(a, b), max(a, b), weight
            count += a != b and weight > 0  # a tensor's row may hold a column twice
        earlier[count], later[count], weights[count] = own, ground, grounds[row]
        count += own >= 0 and grounds[row] > 0
    return earlier[:count], later[:count], weights[:count]


@kernel
def peel_leaves(indptr: Array, indices: Array) -> Array:
    """The nodes that go, in order, when leaves are removed until none is left.

    The graph holds each edge once.
    """
    size = indptr.size - 1
    degrees, others = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for node in range(size):
        for p in range(indptr[node], indptr[node + 1]):
            degrees[node] += 1
            degrees[indices[p]] += 1
            others[node] += indices[p]  # a leaf's sum of neighbours is its one neighbour
            others[indices[p]] += node
    peeled, count = np.empty(size, np.int64), 0
    for first in range(size):
        node = first
        while degrees[node] == 1:
            peeled[count], degrees[node] = node, 0
            count += 1
            degrees[others[node]] -= 1
            others[others[node]] -= node
            node = others[node]
    return peeled[:count]


@inlined
def _sort_by_weight(nodes: Array, weights: Array, start: int, stop: int) -> None:
    """Shell sort, which is an insertion sort for the short lists that most nodes have."""
    gap = 1
    while 12 * gap < stop - start:
        gap = 3 * gap + 1
    while gap:
        for p in range(start + gap, stop):
            node, weight, at = nodes[np.uint64(p)], weights[np.uint64(p)], p
            while at >= start + gap and weights[np.uint64(at - gap)] > weight:
                nodes[np.uint64(at)] = nodes[np.uint64(at - gap)]
                weights[np.uint64(at)] = weights[np.uint64(at - gap)]
                at -= gap
            nodes[np.uint64(at)], weights[np.uint64(at)] = node, weight
        gap //= 3


@kernel
def eliminate_nodes(
    first: int,
    graph: tuple[Array, Array, Array, Array],
    factor: tuple[Array, Array, Array, Array],
) -> int:
    """Eliminate nodes in order from `first` while the factor has room; return the next node.

    `graph` is (heads, links, targets, weights): each node's linked list of edges to later nodes.
    `factor` is (indptr, neighbours, shares, inverse pivots).
    """
    heads, links, targets, weights = graph
    indptr, neighbours, shares, inverse_pivots = factor
    merged, running = np.zeros(heads.size), np.empty(heads.size)
    for node in range(first, heads.size):
        start = stop = indptr[node]
        if start + heads.size - node > neighbours.size:
            return node
        edge = heads[node]
        while edge >= 0:
            target = targets[edge]
            neighbours[stop] = target
            stop += merged[target] == 0
            merged[target] += weights[edge]
            edge = links[edge]
        for p in range(start, stop):
            shares[p], merged[neighbours[p]] = merged[neighbours[p]], 0.0
        _sort_by_weight(neighbours, shares, start, stop)
        degree, pivot = stop - start, 0.0
        for k in range(degree):
            pivot += shares[start + k]
            running[k] = pivot
        spare = heads[node]  # the new edges reuse this node's
        for k in range(degree - 1):
            rest = pivot - running[k]
            goal = running[k] + rest * uniform(scramble(node) + np.uint64(k))
            pick, span = k + 1, degree - k - 1
            while span > 1:
                half = span >> 1
                pick += half * (running[np.uint64(pick + half - 1)] <= goal)
                span -= half
            a, b = neighbours[start + k], neighbours[start + pick]
            edge, spare = spare, links[spare]
            targets[edge], weights[edge] = max(a, b), shares[start + k] * rest / pivot
            links[edge], heads[min(a, b)] = heads[min(a, b)], edge
        inverse_pivots[node] = 1 / pivot if degree else 0.0
        for p in range(start, stop):
            shares[p] *= inverse_pivots[node]
        indptr[node + 1] = stop
    return heads.size


@kernel
def solve_factored(factor: tuple[Array, Array, Array, Array], x: Array) -> None:
    """Overwrite x with a solution of L y = x in which the last node of each component is 0."""
    indptr, neighbours, shares, inverse_pivots = factor
    for node in range(x.size):
        start, stop = cells_of(indptr, node)
        value = x[node]
        for p in range(start, stop):
            x[neighbours[p]] += shares[p] * value
    for node in range(x.size - 1, -1, -1):
        start, stop = cells_of(indptr, node)
        value = x[node] * inverse_pivots[node]
        for p in range(start, stop):
            value += shares[p] * x[neighbours[p]]
        x[node] = value
