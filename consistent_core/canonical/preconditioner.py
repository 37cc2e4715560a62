"""Preconditioners for slowly mixing patterns, from approximate factors of the item graph."""

import operator
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from consistent_core.canonical.conjugate_gradients import Operator
from consistent_core.canonical.laplacian import Laplacian, renumbered
from consistent_core.canonical.links import item_components
from consistent_core.data.blocks import Block, Blocks, ByRow
from consistent_core.kernels.components import lowest_nearby
from consistent_core.kernels.elimination import (
    eliminate_nodes,
    eliminate_rows,
    peel_leaves,
    solve_factored,
)
from consistent_core.runtime.arrays import Array

_FEW_LEAVES = 0.01  # a share of the items that does not repay renumbering the graph
_SMALL_CLIQUE = 3
_LONG = 4  # times the mean length: such a row may join columns that are otherwise far apart
_GROUP_SIZE = 8  # with smaller groups the graph is sparse, and cheap to factor whole


def preconditioners(system: Laplacian) -> Iterator[Operator]:
    """Each is dearer to build than the last, and copes with more patterns."""
    pattern, width = system.pattern, system.pattern.shape[1]
    keys = np.random.default_rng(0).permutation(width).astype(np.uint32)
    longest = _LONG * pattern.nnz // max(int(np.count_nonzero(pattern.row_counts)), 1)
    lowest = pattern.reduce(lowest_nearby, keys, longest, combine=np.minimum)
    names, groups = np.unique(lowest, return_inverse=True)
    if names.size * _GROUP_SIZE <= width:
        yield _two_levels(system, groups, names.size)
    yield approximate_inverse(system)


def _two_levels(system: Laplacian, groups: Array, count: int) -> Operator:
    """The counts, plus a solution in which each group of neighbouring columns moves as one."""
    merged = renumbered(system.pattern, count, _with_columns, groups.astype(np.uint32))
    grounds = None if system.grounds is None else np.bincount(groups, system.grounds)
    coarse = approximate_inverse(Laplacian(merged, grounds, system.grounded_rows))
    inverse_weights = 1 / system.weights
    return lambda residual: (
        residual * inverse_weights + coarse(np.bincount(groups, residual))[groups]
    )


def _with_columns(indptr: Array, indices: Array, values: Array, columns: Array) -> Block:
    return indptr, columns.take(indices), values


def approximate_inverse(system: Laplacian) -> Operator:
    """An operator close to the inverse, in time and memory nearly linear in the ratings."""
    pattern, width = system.pattern, system.pattern.shape[1]
    hubs = pattern.gather(_are_hubs, 1 / np.maximum(pattern.column_counts, 1))
    degrees = np.append(pattern.column_counts, pattern.row_counts[hubs])
    size = degrees.size  # the nodes are the columns, the hubs, and last the ground
    # Few neighbours first: their cliques are small.
    turns = _inverse(np.argsort(degrees * np.random.default_rng(0).uniform(1, 2, size)))
    row_turns = np.full(hubs.size, -1, np.int32)
    row_turns[hubs] = turns[width:]
    arguments = system.grounded_rows, turns[:width], ByRow(row_turns), size
    graph = pattern.reduce(_sampled_graph, *arguments, combine=operator.add)
    # Eliminated from its leaves inward, a tree needs no sampling; in any other order, much.
    leaves = peel_leaves(graph.indptr, graph.indices)
    leaves = leaves[leaves < size]
    if leaves.size > _FEW_LEAVES * size:
        moved = _inverse(np.concatenate([leaves, np.delete(np.arange(size + 1), leaves)]))
        turns, graph = moved[turns], _reordered(graph, moved)
    turns = turns[:width].astype(np.intp)
    if system.grounds is not None:
        to_ground = system.grounds, (turns, np.full(width, size))
        graph = graph + scipy.sparse.csr_array(to_ground, shape=graph.shape)
    factor = _factorise(graph)

    def solve(residual: Array) -> Array:
        x = np.zeros(size + 1)
        x[turns] = residual
        solve_factored(factor, x)
        return x[turns]

    return _without_sums(solve, pattern) if system.grounds is None else solve


def _are_hubs(indptr: Array, indices: Array, values: Array, inverse_counts: Array) -> Array:
    """Which rows are longer than their columns, on the harmonic mean, and so must go after them.

    Eliminated first, such a row would leave a large clique, for which a tree is a poor stand-in.
    """
    running = np.zeros(indices.size + 1)
    np.cumsum(inverse_counts.take(indices), out=running[1:])
    return (np.diff(running[indptr]) > 1) & (np.diff(indptr) > _SMALL_CLIQUE)


def _inverse(order: Array) -> Array:
    turns = np.empty(order.size, np.int32)
    turns[order] = np.arange(order.size, dtype=np.int32)
    return turns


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
    indptr: Array,
    indices: Array,
    values: Array,
    grounded: bool,
    turns: Array,
    row_turns: Array,
    ground: int,
) -> scipy.sparse.csr_array:
    grounds = np.zeros(row_turns.size)
    if grounded:
        filled = indptr[1:] > indptr[:-1]
        grounds[filled] = values[indptr[:-1][filled]]
    *ends, weights = eliminate_rows(indptr, indices, grounds, turns, row_turns, ground)
    return scipy.sparse.csr_array((weights, tuple(ends)), shape=(ground + 1, ground + 1))


def _reordered(graph: scipy.sparse.csr_array, moved: Array) -> scipy.sparse.csr_array:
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
