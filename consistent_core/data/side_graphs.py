"""Graphs among users or among items, given beside the ratings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data import frames
from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.checks import LARGEST_RATING, checked_pattern
from consistent_core.data.conversion import as_numbers
from consistent_core.data.ids import Ids, factorize, id_array
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.runtime.arrays import Array


def as_edges(graph: Any, name: str) -> Ratings | None:
    """The setting `name` as a checked matrix of weights, which can be saved with a model.

    `graph` is a list of (id, id, weight), a tuple of three arrays, a frame or an array with
    three columns, or a square sparse matrix indexed by integer id. Repeated edges are averaged.
    """
    if graph is None:
        return None
    try:
        if isinstance(graph, Ratings) and graph.nnz and graph.extremes[0] >= 0:
            return graph
        return _checked(*_columns(graph))
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None


@dataclass(frozen=True)
class SideGraph:
    """Undirected links from each of `nodes` to the positions of the ids that have ratings.

    An edge listed in both directions has the sum of the two weights, and loops are left out.
    Weights are scaled so that the links between ids with ratings average 1.
    """

    nodes: Ids
    links: LocalBlocks  # a last, empty row stands for any other id
    ignored: int  # nodes without ratings

    @classmethod
    def among(cls, edges: Ratings, ids: Ids, counts: Array) -> "SideGraph":
        """The graph of `edges` for `ids`, which have `counts` ratings."""
        both_ends = np.concatenate([edges.user_ids.astype(object), edges.item_ids.astype(object)])
        nodes, codes = factorize(both_ends, ids.axis)
        positions = ids.positions(nodes.values)
        rated = (positions >= 0) & (counts[positions] > 0)
        if not rated.any():
            raise InputError(
                f"{ids.axis}_graph has no id in common with the ratings: it has {nodes.name(0)}, "
                f"and they have {ids.name(int(counts.argmax()))}"
            )
        cells = edges.by_user
        ends = codes[cells.row_positions()], codes[edges.shape[0] :][cells.indices]
        sources, targets = np.concatenate(ends), np.concatenate(ends[::-1])
        weights = np.tile(cells.values, 2)
        keep = rated[targets] & (sources != targets) & (weights > 0)
        summed = scipy.sparse.csr_array(
            (weights[keep], (sources[keep], positions[targets[keep]])), (len(nodes) + 1, len(ids))
        )
        links = LocalBlocks(*checked_pattern(summed), summed.data, len(ids))
        inner = links.values[rated[links.row_positions()]]
        if links.nnz:
            links.values /= (inner if inner.size else links.values).mean()
        return cls(nodes, links, int(np.count_nonzero(~rated)))

    def links_of(self, ids: Array) -> LocalBlocks:
        """A row of links for each id; it is empty if the id is not in the graph."""
        return self.links.take(self.nodes.find(ids) % self.links.shape[0])


def _columns(graph: Any) -> tuple[Any, Any, Any]:
    if isinstance(graph, Ratings):
        return graph.to_triples()
    if scipy.sparse.issparse(graph):
        if graph.shape != (graph.shape[0],) * 2:
            raise InputError(f"a sparse matrix must be square, not of shape {graph.shape}")
        cells = graph.tocoo()
        return cells.row, cells.col, cells.data
    try:
        if frames.is_frame(graph):
            names = sorted(frames.column_names(graph), key=lambda name: name == "weight")
            sources, targets, weights = (frames.column(graph, name) for name in names)
        elif isinstance(graph, np.ndarray):
            sources, targets, weights = np.asarray(graph).T
        elif isinstance(graph, tuple) and len(graph) == 3 and not _is_triple(graph[0]):
            sources, targets, weights = graph
        else:
            sources, targets, weights = list(zip(*graph, strict=True)) or ([], [], [])
    except (TypeError, ValueError):
        raise InputError(
            "expected a list of (id, id, weight), a tuple of three arrays, a frame or array with "
            f"three columns, or a square sparse matrix, not this {type(graph).__name__}"
        ) from None
    return sources, targets, weights


def _is_triple(entry: Any) -> bool:
    return isinstance(entry, tuple) and len(entry) == 3


def _checked(sources: Any, targets: Any, weights: Any) -> Ratings:
    sources, targets = id_array(sources, "node"), id_array(targets, "node")
    try:
        weights = as_numbers(weights)
    except InputError:
        raise InputError("the weights must be real numbers") from None
    if not sources.shape == targets.shape == weights.shape:
        raise InputError(
            f"the three columns must have one length, not {sources.size}, {targets.size} "
            f"and {weights.size}"
        )
    if not weights.size:
        raise InputError("there are no edges, so no id is in common with the ratings")
    if not (valid := (weights >= 0) & np.isfinite(weights)).all():
        at = int(valid.argmin())
        raise InputError(
            f"the edge from {sources.item(at)!r} to {targets.item(at)!r} has weight {weights[at]}; "
            "weights must be finite and not negative"
        )
    if weights.any() and not 1 / LARGEST_RATING < weights.max() < LARGEST_RATING:
        weights = weights / weights.max()  # only their ratios matter
    return Ratings.from_triples(sources, targets, weights, duplicates="mean")
