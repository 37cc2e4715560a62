"""User neighbours from the nearest clusters only."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from consistent_core.canonical.solver import remove_offsets
from consistent_core.data.blocks import pointers, take_runs
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import check_count
from consistent_core.kernels.best_weights import WEIGHT_SCALE
from consistent_core.linalg.matrices import Sparse
from consistent_core.linalg.svd import leading_right_vectors
from consistent_core.models.deviations import noise_level
from consistent_core.models.neighbours.correlations import equal_runs
from consistent_core.models.neighbours.user_knn import (
    SumsOf,
    UserNeighbours,
    UserNeighboursScorer,
    training_users,
)
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.progress import report
from consistent_core.runtime.threads import run_tasks, serial_blas
from consistent_core.storage.state import Axes

_TOL = 0.03  # of the singular values; closer ones predict no better
_POWER_STEPS = 8
_SHORTEST = 1e-4  # the direction of a shorter projection is mostly rounding
_STEPS_PER_COPIED_CELL = 12
_CELLS_PER_BATCH = 1 << 20


@dataclass(frozen=True, eq=False)
class Clusters:
    """The embedding, and the clusters in it. The last has the users without spread."""

    training: Ratings
    basis: Annotated[Array, Axes("items", "rank")]
    centres: Annotated[Array, Axes("clusters", "rank")]
    of_training: Annotated[Array, Axes("training.users", below="clusters")]
    of_users: Annotated[Array, Axes("users", below="clusters")]


class ClusteredScorer(UserNeighboursScorer[Clusters]):
    state_type = Clusters

    def fold_in_state(self, ratings: Ratings) -> Clusters:
        state, (matrix, varied) = self.state, _tastes(ratings, self.training)
        points, centres = _at_unit_length(matrix.times(state.basis)), state.centres[:-1]
        labels, step = (
            np.full(len(points), len(centres)),
            1 + _CELLS_PER_BATCH // len(state.centres),
        )
        if len(centres):
            for start in range(0, len(points), step):
                batch = slice(start, start + step)
                labels[batch] = _on_grid(points[batch] @ centres.T).argmax(axis=1)
        return replace(state, of_users=np.where(varied, labels, len(centres)))

    def _sums(self, rows: Array, sums_of: SumsOf, each: tuple[int, ...]) -> Array:
        state, everyone, probes = self.state, training_users(self.training), self.settings.probes
        count = len(state.centres) - 1
        if count <= probes:
            return super()._sums(rows, sums_of, each)
        pools, sums = _pools(self.training, state), np.zeros((2, rows.size, *each))
        order, labels, runs = equal_runs(state.of_users[rows])

        def serve(at: int) -> None:
            report("clusters", at, labels.size)
            part, pool = order[runs[at] : runs[at + 1]], pools.nearest(labels[at], probes)
            worth_a_copy = pools.is_worth_a_copy(pool, part.size)
            users = everyone.among(pool) if worth_a_copy else everyone.masked(pool)
            sums[:, part] = sums_of(self._served(users), part)

        run_tasks(serve, np.flatnonzero(labels < count).tolist())
        return sums


@dataclass(eq=False)
class ClusteredKNN(UserNeighbours[Clusters]):
    """`UserKNN` with neighbours from the `probes` clusters nearest to the user's own.

    Each user's ratings, less offsets, are projected on the `rank` leading singular vectors and
    scaled to length 1. The points are halved along their widest direction until no cluster has more
    than `cluster_size`. A new user joins the cluster with the nearest centre. A user then meets at
    most probes * cluster_size others, so the cost grows about linearly with the ratings.

    Xue and others, "Scalable collaborative filtering using cluster-based smoothing", SIGIR 2005,
    select neighbours by cluster in this way.

    Parameters
    ----------
    k, damping : default=40 and 0.5
        As in `UserKNN`.
    rank : int, default=16
        Dimensions of the embedding.
    cluster_size : int, default=500
        The most users in a cluster.
    probes : int, default=8
        Clusters searched, the user's own included.
    seed : int, default=0
        For the SVD and the halving.
    """

    rank: int = 16
    cluster_size: int = 500
    probes: int = 8
    seed: int = 0

    scorer_type = ClusteredScorer

    def check_settings(self) -> None:
        super().check_settings()
        for name in ("rank", "cluster_size", "probes"):
            check_count(name, getattr(self, name))
        check_count("seed", self.seed, least=0)

    def learn(self, training: TrainingStatistics) -> Clusters:
        ratings = training.ratings
        matrix, varied = _tastes(ratings, training)
        basis = leading_right_vectors(matrix, int(self.rank), _TOL, self.seed)[1]
        points, rng = _at_unit_length(matrix.times(basis)), np.random.default_rng(self.seed)
        with serial_blas():
            groups = _halve(points, np.flatnonzero(varied), int(self.cluster_size), rng)
        labels = np.full(len(points), len(groups))
        centres = np.zeros((len(groups) + 1, basis.shape[1]))
        for label, members in enumerate(groups):
            labels[members], centres[label] = label, points[members].mean(axis=0)
        return Clusters(ratings, basis, _at_unit_length(centres), labels, labels)


class _Pools:
    """The training users by cluster."""

    def __init__(self, state: Clusters, training: TrainingStatistics) -> None:
        self._centres, self._members = state.centres[:-1], state.of_training.argsort()
        self._sizes = np.bincount(state.of_training, minlength=len(state.centres))
        self._starts, self._cells = pointers(self._sizes), state.training.blocks.row_counts
        users, counts = self._members.size, training.counts.astype(np.float64)
        self._steps_per_user, self._width = counts @ counts / users + users, counts.size

    def nearest(self, label: int, probes: int) -> Array:
        """The sorted members of this cluster and of those nearest to it."""
        closeness = _on_grid(np.einsum("cr,r->c", self._centres, self._centres[label]))
        closeness[label] = np.inf
        chosen = np.argsort(-closeness, kind="stable")[:probes]
        pool = take_runs(self._members, self._starts[chosen], pointers(self._sizes[chosen]))
        return np.sort(pool)

    def is_worth_a_copy(self, pool: Array, questions: int) -> bool:
        """Whether a few users would take longer against everybody than indexing the pool takes."""
        copying = _STEPS_PER_COPIED_CELL * (self._cells[pool].sum() + self._width)
        return bool(questions * self._steps_per_user > copying)


@per_fit
def _pools(training: TrainingStatistics, state: Clusters) -> _Pools:
    return _Pools(state, training)


def _tastes(ratings: Ratings, training: TrainingStatistics) -> tuple[Sparse, Array]:
    """The ratings less item and user offsets, and whether each user can correlate with anybody."""
    residuals = remove_offsets(ratings.blocks, training.item_effects)[1]
    # In float32, rounding would move users across the border of a cluster.
    matrix = Sparse(residuals, np.float64, 1 / (training.spread or 1.0))
    return matrix, ratings.user_moments[:, 1] > noise_level(training)


def _at_unit_length(points: Array) -> Array:
    lengths = np.sqrt(np.einsum("pr,pr->p", points, points))
    return points / np.where(lengths > _SHORTEST, lengths, np.inf)[:, None]


def _on_grid(values: Array) -> Array:
    """Rounded, so that ties are settled by position and not by rounding errors."""
    return np.rint(values * WEIGHT_SCALE)


def _halve(points: Array, members: Array, most: int, rng: np.random.Generator) -> list[Array]:
    """Cut the sorted `members` in two across their widest direction, down to groups of `most`."""
    if members.size <= most:
        return [members] if members.size else []
    centred = points.take(members, axis=0)
    centred -= np.ones(members.size) @ centred / members.size
    # Power steps from a mix of the points: an eigenvector would be arbitrary if widths tie.
    power = centred.T @ centred
    power = np.linalg.matrix_power(power / (power.trace() or 1.0), _POWER_STEPS)
    direction = power @ (rng.standard_normal(members.size) @ centred)
    places = _on_grid(centred @ (direction / (np.linalg.norm(direction) or 1.0)))
    keys, groups = places.astype(np.int64) << 32 | members, -(-members.size // most)
    border = members.size * (groups // 2) // groups  # so that all clusters are about as large
    is_low = keys < np.partition(keys, border)[border]
    return _halve(points, members[is_low], most, rng) + _halve(points, members[~is_low], most, rng)
