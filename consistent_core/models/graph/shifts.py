"""A signal on the ratings, shifted once, twice and so on along a graph of neighbours.

The graph's nodes are users or items, and the other axis cuts them into groups: an item's raters,
or a user's items. A shift gives a node the weighted mean over its best neighbours in the group.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from consistent_core.data.assembly import transpose
from consistent_core.data.blocks import LocalBlocks, pointers
from consistent_core.kernels.lanes import LANES
from consistent_core.kernels.self_weights import link_members, return_shares
from consistent_core.models.deviations import damped_average
from consistent_core.models.neighbours.correlations import Correlations, run_parts
from consistent_core.runtime.arrays import Array, aligned_zeros
from consistent_core.runtime.memory import require_memory


@dataclass(frozen=True, eq=False)
class Shifts(ABC):
    """Shifts 1 to `order` of the values in `groups`. They are the last axis of every result."""

    similarity: Correlations
    groups: LocalBlocks
    sign: int  # 1 for the nearest neighbours, and -1 for the furthest
    neighbours: int
    order: int

    @abstractmethod
    def at_pairs(self, rows: Array, columns: Array) -> Array:
        """For pairs of a user and an item."""

    @abstractmethod
    def for_users(self, rows: Array) -> Array:
        """For these users and every item."""

    @abstractmethod
    def serving(self, rated: LocalBlocks, signal: LocalBlocks) -> "Shifts":
        """For other users. Both arguments have a row for each: their ratings, and their signal."""

    def training_steps(self) -> int:
        """About the steps that `held_out` takes."""
        k = min(self.neighbours, self.groups.shape[1])
        steps = self.order * self.similarity.steps_for_members(self.groups, k)
        if self.order > 1:  # the graph, and a walk on it from each cell
            squares = self.groups.row_counts.astype(np.float64) ** 2
            links = np.minimum(self.groups.row_counts, k)
            steps += int(squares @ (3 + (self.order - 1) * links / LANES))
        return steps

    def held_out(self) -> Array:
        """For each training rating, by user, as if its own value were 0."""
        shifted = np.stack([*self._inputs[1:], self._on_ratings(self._inputs[-1])], axis=1)
        if self.order > 1:  # no node is its own neighbour, so only longer walks return
            shifted -= (self._self_weights() * self.groups.values).T
        return shifted

    @cached_property
    def _inputs(self) -> list[Array]:
        """Shifts 0 to order - 1 on the cells of `groups`, which is all that the next one reads."""
        inputs = [self.groups.values]
        while len(inputs) < self.order:
            inputs.append(self._on_ratings(inputs[-1]))
        return inputs

    def _on_ratings(self, values: Array) -> Array:
        nodes, groups = self.groups.indices.astype(np.int64), self.groups.row_positions()
        return self._shift(values, nodes, groups)

    def _shift(self, values: Array, nodes: Array, groups: Array) -> Array:
        signal = self.groups.with_values(values)
        sums = self.similarity.pair_sums(nodes, groups, signal, self.neighbours, self.sign)
        return damped_average(sums, 0)

    def _at(self, nodes: Array, groups: Array) -> Array:
        return np.stack([self._shift(values, nodes, groups) for values in self._inputs], axis=1)

    def _in_all_groups(self, similarity: Correlations, nodes: Array, by_node: LocalBlocks) -> Array:
        return damped_average(similarity.column_sums(nodes, by_node, self.neighbours, self.sign), 0)

    def _self_weights(self) -> Array:
        """The share of each cell's value that each shift brings back to that cell."""
        graph, starts, sizes = self._graph(), self.groups.indptr, self.groups.row_counts
        panels = -(-sizes // LANES)
        owners = np.repeat(np.arange(sizes.size), panels)
        firsts = LANES * (np.arange(owners.size) - pointers(panels)[owners])
        self_weights = np.empty((self.order, self.groups.nnz))

        def run(part: slice) -> None:
            room = aligned_zeros((2, int(sizes.max()), LANES), np.float32)
            return_shares(starts, owners[part], firsts[part], graph, room, self_weights)

        run_parts(run, self.order * np.diff(graph[0][starts])[owners] + LANES)
        return self_weights

    def _graph(self) -> tuple[Array, Array, Array]:
        """Each cell's neighbours within its group, and their shares."""
        groups, nodes = self.groups, self.similarity.candidates
        lengths = np.minimum(groups.row_counts - 1, min(self.neighbours, nodes.shape[0]))
        indptr = pointers(lengths.repeat(groups.row_counts))
        require_memory(8 * int(indptr[-1]), "the graph that orders above 1 are trained on")
        graph = indptr, np.zeros(indptr[-1], np.uint32), np.zeros(indptr[-1], np.float32)
        patterns = (nodes.indptr, nodes.indices), (groups.indptr, groups.indices)

        def link(part: slice, best: LocalBlocks) -> None:
            link_members(part.start, best.arrays, *patterns, graph)

        self.similarity.ranked(np.arange(nodes.shape[0]), link, self.sign)
        return graph


class UserShifts(Shifts):
    """Among the raters of each item. New users are further nodes, which nobody leans on."""

    def at_pairs(self, rows: Array, columns: Array) -> Array:
        return self._at(rows, columns)

    def for_users(self, rows: Array) -> Array:
        shifted = [self._in_all_groups(self.similarity, rows, signal) for signal in self._by_user]
        return np.stack(shifted, axis=2)

    def serving(self, rated: LocalBlocks, signal: LocalBlocks) -> Shifts:
        served = replace(self, similarity=self.similarity.for_new_rows(rated))
        vars(served).update(_inputs=self._inputs, _by_user=self._by_user)
        return served

    def held_out(self) -> Array:
        return super().held_out()[np.argsort(self.groups.indices, kind="stable")]

    @cached_property
    def _by_user(self) -> list[LocalBlocks]:
        return [transpose(self.groups.with_values(values)) for values in self._inputs]


class ItemShifts(Shifts):
    """Among the items of each user. New users are further groups."""

    def at_pairs(self, rows: Array, columns: Array) -> Array:
        return self._at(columns, rows)

    def for_users(self, rows: Array) -> Array:
        by_item = [transpose(self.groups.with_values(v).take(rows)) for v in self._inputs]
        pool, items = np.flatnonzero(by_item[0].row_counts), np.arange(self.groups.shape[1])
        similarity = self.similarity.among(pool)  # no other item can be a neighbour
        shifted = [self._in_all_groups(similarity, items, s.take(pool)).T for s in by_item]
        return np.stack(shifted, axis=2)

    def serving(self, rated: LocalBlocks, signal: LocalBlocks) -> Shifts:
        return replace(self, groups=signal)
