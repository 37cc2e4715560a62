"""Personalised PageRank on the graph of users and items."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import expit

from consistent_core.data.blocks import LocalBlocks, pointers
from consistent_core.data.ratings import Ratings
from consistent_core.data.side_graphs import SideGraph, as_edges
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import InputError, check_number
from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.walks import add_times, write_scores
from consistent_core.models.base import Model
from consistent_core.models.deviations import deviation_unit, deviations
from consistent_core.models.graph.walks import AlternatingWalk, FreeWalk, Walk
from consistent_core.models.neighbours.correlations import equal_runs
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.effort import require_time
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import run_tasks, thread_count, threads_for

Visit = Callable[[Array], Array]
"""From at most LANES origins to the visits of their walks, as [goal, lane]."""

_STEEPEST = 10.0  # so that no rating's edge vanishes
_BLOCKS_PER_REPORT = 8
_RANGES = {
    "restart": (0.001, 0.999),
    "popularity_discount": (0, 1),
    "sharpness": (0, 1e6),
    "graph_weight": (0, 1e6),
    "tol": (1e-15, 0.1),
}


@dataclass(frozen=True, eq=False)
class IgnoredNodes:
    """How many nodes of each side graph have no ratings."""

    users: int
    items: int


class WalkScorer(Scorer["PageRank", IgnoredNodes]):
    state_type = IgnoredNodes
    needs_ratings = True

    def fold_in_state(self, ratings: Ratings) -> IgnoredNodes:
        return self.state

    def score_users(self, rows: Array) -> Array:
        graph, width = _graph(self.training, self.settings), self.ratings.shape[1]
        scores = np.empty((rows.size, width))
        if _is_quicker_back(rows.size, width):

            def keep_items(first: int, visits: Array) -> None:
                scores[:, first : first + LANES] = visits[:, : width - first]

            self._walk(graph.back_to(self.ratings, rows), np.arange(width), keep_items)
            return graph.gains * np.maximum(scores, 0, out=scores)

        def keep_users(first: int, visits: Array) -> None:
            write_scores(visits, graph.gains, scores[first : first + LANES])

        self._walk(partial(graph.visits, self.ratings), rows, keep_users)
        return scores

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        graph, scores = _graph(self.training, self.settings), np.empty(rows.size)
        by_user, by_item = equal_runs(rows), equal_runs(columns)
        visit: Visit = partial(graph.visits, self.ratings)
        (order, origins, starts), goals = by_user, columns
        if _is_quicker_back(origins.size, by_item[1].size):
            visit, goals = graph.back_to(self.ratings, origins), origins.searchsorted(rows)
            order, origins, starts = by_item

        def keep(first: int, visits: Array) -> None:
            ends = starts[first : first + LANES + 1]
            pairs, lanes = order[ends[0] : ends[-1]], np.arange(ends.size - 1).repeat(np.diff(ends))
            scores[pairs] = visits[goals[pairs], lanes]

        self._walk(visit, origins, keep, stage="walks")
        return graph.gains[columns] * np.maximum(scores, 0)

    def _walk(
        self,
        visit: Visit,
        origins: Array,
        keep: Callable[[int, Array], None],
        stage: str | None = None,
    ) -> None:
        """Call keep(first, visits as [goal, lane]) for each origins[first : first + LANES]."""
        nnz = self.training.ratings.nnz
        require_time(
            -(-origins.size // LANES) * _graph(self.training, self.settings).steps,
            f"{origins.size:,} walks over {nnz:,} ratings",
            "ask about fewer users or fewer items at a time, or use TopN or a factor model",
        )

        def walk(first: int) -> None:
            keep(first, visit(origins[first : first + LANES]))

        threaded = threads_for(LANES * nnz) > 1
        step = LANES * (_BLOCKS_PER_REPORT * thread_count() if threaded else 1)
        for first in range(0, origins.size, step):
            stop = min(first + step, origins.size)
            run_tasks(walk, range(first, stop, LANES))
            if stage:
                report(stage, stop, origins.size)


def _is_quicker_back(users: int, items: int) -> bool:
    """Whether to walk from the items, which takes longer for each."""
    return users > 1.5 * items + 4 * LANES


@dataclass(eq=False)
class PageRank(Model[IgnoredNodes]):
    """Rank items by the time that a random walk from the user spends on them.

    The walk returns to the user with probability `restart`, and else follows an edge, in
    proportion to its weight. A rating that is z standard deviations above its user's mean is an
    edge of weight 2 / (1 + exp(-sharpness * z)). `user_graph` and `item_graph` add undirected
    edges whose weights average `graph_weight`. An item's score is its stationary probability
    over its degree to the power `popularity_discount`. A folded-in user's edges lead one way,
    into the graph, and include those that `user_graph` has for their id.

    A call walks from each user that it asks about, or from each item if those are far fewer.
    Sixteen walks take O(log(1 / tol) / sqrt(restart)) passes over the ratings.
    See Haveliwala, "Topic-sensitive PageRank" (2002).

    Parameters
    ----------
    restart : float, default=0.5
        From 0.001 to 0.999. Lower values walk further and take longer.
    popularity_discount : float, default=0.5
        From 0, which is plain personalised PageRank, to 1.
    sharpness : float, default=2.0
        How much a rating's value matters. 0 gives all ratings the same weight.
    user_graph, item_graph : default=None
        Extra edges: (id, id, weight) triples, three columns, or a square sparse matrix.
    graph_weight : float, default=0.1
        The mean weight of each side graph's edges. A rating at its user's mean weighs 1.
    tol : float, default=1e-6
        The solver's error, relative to the norm of the walk's first step.
    """

    restart: float = 0.5
    popularity_discount: float = 0.5
    sharpness: float = 2.0
    user_graph: Any = None
    item_graph: Any = None
    graph_weight: float = 0.1
    tol: float = 1e-6

    scorer_type = WalkScorer

    def check_settings(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= check_number(name, value := getattr(self, name)) <= high:
                raise InputError(f"{name} must be from {low:g} to {high:g}, not {value!r}")
        self.user_graph = as_edges(self.user_graph, "user_graph")
        self.item_graph = as_edges(self.item_graph, "item_graph")

    @property
    def predicts_ratings(self) -> bool:
        return False

    @property
    def ignored_nodes(self) -> IgnoredNodes:
        """How many `users` and `items` of the side graphs were dropped for having no ratings."""
        return self.state

    def learn(self, training: TrainingStatistics) -> IgnoredNodes:
        return _graph(training, self).ignored


class _Graph:
    """The training ratings and the side graphs as one graph."""

    def __init__(self, model: PageRank, training: TrainingStatistics) -> None:
        ratings, self._width = training.ratings, training.ratings.shape[1]
        self._slope = model.sharpness / deviation_unit(training)
        self._graph_weight = float(model.graph_weight)
        users = items = None
        if model.user_graph is not None:
            users = SideGraph.among(model.user_graph, ratings.users, ratings.by_user.row_counts)
        if model.item_graph is not None:
            items = SideGraph.among(model.item_graph, ratings.items, training.counts)
        self.ignored = IgnoredNodes(users.ignored if users else 0, items.ignored if items else 0)
        self._friends = users
        edges = self._edges(ratings.by_user)
        if users or items:
            rated = ratings.with_values(edges.values).to_sparse()
            weights = scipy.sparse.block_array(
                [
                    [self._links(items, ratings.item_ids, training.counts), rated.T],
                    [rated, self._links(users, ratings.user_ids, edges.row_counts)],
                ],
                format="csr",
            )
            self._walk: Walk = FreeWalk(weights, model.restart, model.tol)
        else:
            self._walk = AlternatingWalk(edges, model.restart, model.tol)
        self.steps = self._walk.steps
        degrees = self._walk.degrees[: self._width]
        discount = np.where(degrees > 0, degrees, 1) ** (0.5 - model.popularity_discount)
        self.gains = model.restart * (1 - model.restart) * discount  # from visits to scores

    def visits(self, ratings: Ratings, rows: Array) -> Array:
        """`Walk.visits` for at most LANES rows."""
        return self._walk.visits(*self._first_steps(ratings, rows))

    def back_to(self, ratings: Ratings, rows: Array) -> Visit:
        """A function from items to the same visits as [row, item], by walks from the items."""
        lanes, nodes, starts = self._first_steps(ratings, rows)
        # All of such a walk starts on one node, where float32 would lose the many small returns.
        order, dtype = lanes.argsort(kind="stable"), np.float64
        indptr = pointers(np.bincount(lanes, minlength=rows.size))
        first_steps = indptr, nodes[order].astype(np.uint32), starts[order]

        def visit(items: Array) -> Array:
            reached = self._walk.visits(np.arange(items.size), items, np.ones(items.size), dtype)
            visits = aligned_zeros((rows.size, LANES), dtype)
            add_times(*first_steps, reached, visits)
            return visits

        return visit

    def _first_steps(self, ratings: Ratings, rows: Array) -> tuple[Array, Array, Array]:
        """Where the users go first, as the arguments of `Walk.visits`."""
        edges = self._edges(ratings.by_user.take(rows))
        lanes, nodes, weights = edges.row_positions(), edges.indices, edges.values
        if self._friends:
            friends = self._friends.links_of(ratings.user_ids[rows])
            lanes = np.concatenate([lanes, friends.row_positions()])
            nodes = np.concatenate([nodes, self._width + friends.indices])
            weights = np.concatenate([weights, self._graph_weight * friends.values])
        shares = weights / np.bincount(lanes, weights)[lanes]
        return lanes, nodes, shares * self._walk.inverse_roots[nodes]

    def _edges(self, rated: LocalBlocks) -> LocalBlocks:
        liking = self._slope * deviations(rated).values
        return rated.with_values(2 * expit(liking.clip(-_STEEPEST, _STEEPEST)))

    def _links(self, graph: SideGraph | None, ids: Array, counts: Array) -> Any:
        if graph is None:
            return None
        links = graph.links_of(ids)
        weights = self._graph_weight * links.values * (counts > 0).repeat(links.row_counts)
        return scipy.sparse.csr_array((weights, links.indices, links.indptr), links.shape)


@per_fit
def _graph(training: TrainingStatistics, settings: PageRank) -> _Graph:
    return _Graph(settings, training)
