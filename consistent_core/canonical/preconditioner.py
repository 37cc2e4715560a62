"""The preconditioner for slowly mixing patterns: an approximate factor of the item graph."""

import operator

import numpy as np
import scipy.sparse

from consistent_core.canonical.conjugate_gradients import Operator
from consistent_core.canonical.links import item_components
from consistent_core.data.blocks import Blocks
from consistent_core.kernels.elimination import (
    eliminate_nodes,
    eliminate_rows,
    peel_leaves,
    solve_factored,
)
from consistent_core.runtime.arrays import Array

_FEW_LEAVES = 0.01  # a share of the items that does not repay renumbering the graph


def approximate_inverse(pattern: Blocks, shrinkage: float) -> Operator:
    """An operator close to the inverse of S, in time and memory nearly linear in the ratings.

    S is a graph Laplacian; shrinkage is an edge from every item to one more node, held at 0.
    """
    width = pattern.shape[1]
    jitter = np.random.default_rng(0).uniform(1, 2, width)
    order = np.argsort(
        pattern.column_counts * jitter
    )  # few neighbours first: their cliques are small
    turns = np.empty(width, np.uint32)
    turns[order] = np.arange(width, dtype=np.uint32)
    graph = pattern.reduce(_sampled_graph, turns, combine=operator.add)
    # Eliminated from its leaves inward, a tree needs no sampling; in any other order, much.
    leaves = peel_leaves(graph.indptr, graph.indices)
    if leaves.size > _FEW_LEAVES * width:
        earlier = np.concatenate([leaves, np.delete(np.arange(width), leaves)])
        order, moved = order[earlier], np.argsort(earlier).astype(np.int32)
        turns[:], graph = moved[turns], _renumbered(graph, moved)
    if shrinkage:
        to_ground = np.full(width, shrinkage), (np.arange(width), np.full(width, width))
        graph = graph + scipy.sparse.csr_array(to_ground, shape=graph.shape)
    factor = _factorise(graph)

    def solve(residual: Array) -> Array:
        x = np.append(residual[order], 0.0)
        solve_factored(factor, x)
        return x[turns]

    return solve if shrinkage else _without_sums(solve, pattern)


def _without_sums(solve: Operator, pattern: Blocks) -> Operator:
    """`solve` for what is left of a residual once it sums to 0 in each component.

    Only rounding makes that sum, which no step can remove; `solve` would heap it on one item.
    """
    labels, weights = item_components(pattern).astype(np.intp), np.maximum(pattern.column_counts, 1)
    shares = weights / np.bincount(labels, weights)[labels]

    def centred(residual: Array) -> Array:
        x = solve(residual - shares * np.bincount(labels, residual)[labels])
        x -= np.bincount(labels, shares * x)[labels]
        return x

    return centred


def _sampled_graph(
    indptr: Array, indices: Array, values: Array, turns: Array
) -> scipy.sparse.csr_array:
    earlier, later, weights = eliminate_rows(indptr, indices, turns)
    ends = earlier.view(np.int32), later.view(np.int32)
    return scipy.sparse.csr_array((weights, ends), shape=(turns.size + 1, turns.size + 1))


def _renumbered(graph: scipy.sparse.csr_array, moved: Array) -> scipy.sparse.csr_array:
    edges = graph.tocoo()
    a, b = moved[edges.row], moved[edges.col]
    return scipy.sparse.csr_array((edges.data, (np.minimum(a, b), np.maximum(a, b))), graph.shape)


def _factorise(graph: scipy.sparse.csr_array) -> tuple[Array, Array, Array, Array]:
    nodes = graph.shape[0]
    starts, stops = graph.indptr[:-1].astype(np.int64), graph.indptr[1:]
    links = np.arange(1, graph.nnz + 1)
    links[stops[stops > starts] - 1] = -1
    lists = np.where(stops > starts, starts, -1), links, graph.indices.astype(np.uint32), graph.data
    indptr, inverse_pivots = np.zeros(nodes + 1, np.int64), np.zeros(nodes)
    neighbours, shares, node = np.empty(0, np.uint32), np.empty(0), 0
    while node < nodes:
        room = 2 * max(neighbours.size, graph.nnz + nodes)
        neighbours, shares = (_grown(kept[: indptr[node]], room) for kept in (neighbours, shares))
        node = eliminate_nodes(node, lists, (indptr, neighbours, shares, inverse_pivots))
    return indptr, neighbours, shares, inverse_pivots


def _grown(array: Array, size: int) -> Array:
    grown = np.empty(size, array.dtype)
    grown[: array.size] = array
    return grown
