"""Link prediction in the graph of likes and dislikes."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from consistent_core.canonical.solver import remove_offsets
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import check_count, check_number
from consistent_core.linalg.factors import Factors
from consistent_core.linalg.matrices import Sparse
from consistent_core.linalg.svd import leading_right_vectors
from consistent_core.models.base import Model
from consistent_core.models.deviations import deviations, noise_level
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes

_TOL = 0.03  # of the singular values; closer ones predict no better
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 20_000
_PRIOR = np.array([1.0, 1.0, 0.0])  # the weights when there are too few edges to learn from
_PENALTY = 5.0  # on leaving them, in units of the variance of one rating


@dataclass(frozen=True, eq=False)
class Paths:
    """The predictions as factors, and what gives a new user's: a basis, and the weight of `a`."""

    factors: Factors
    basis: Annotated[Array, Axes("items", "rank")]
    choice_weight: float

    def __post_init__(self) -> None:
        if self.basis.shape != self.factors.item.shape:
            raise ValueError(f"basis has shape {self.basis.shape}, which does not fit the rest")


class PathScorer(Scorer["SignedLinks", Paths]):
    state_type = Paths

    def fold_in_state(self, ratings: Ratings) -> Paths:
        state, signs = self.state, _signs(ratings, self.training, self.settings.damping)
        user = np.ascontiguousarray(signs.times(state.basis))
        row = _levels(ratings, self.training, state.choice_weight)
        return replace(state, factors=replace(state.factors, row=row, user=user))

    @property
    def factors(self) -> Factors:
        return self.state.factors


@dataclass(eq=False)
class SignedLinks(Model[Paths]):
    """Predict the sign and strength of a missing edge from the signed paths of length three.

    A rating above the user's mean is an edge of sign +1, and one below it of sign -1. S holds each
    sign over sqrt((user's degree + damping) * (item's degree + damping)), so S S' S sums the paths
    user - item - user - item, each with the product of its signs. With V the `rank` leading right
    singular vectors of S, those sums are smoothed to P = S V V' S' S, and

        prediction = mean[u] + c0 * b[i] - c1 * a[u] + c2 * P[u, i]

    where b[i] is the item's shrunk mean of the ratings less each user's mean, and a[u] is the mean
    of b over the user's items. V and the weights c come from a graph without a random tenth of the
    edges (at most 20,000), which c then predicts by least squares. The cost is that of one SVD.

    Kunegis and Lommatzsch, "Learning spectral graph transformations for link prediction",
    ICML 2009.

    Parameters
    ----------
    rank : int, default=32
        Singular vectors kept.
    damping : float, default=20.0
        Added to each degree.
    seed : int, default=0
        For the SVD and the held-out edges.
    """

    rank: int = 32
    damping: float = 20.0
    seed: int = 0

    scorer_type = PathScorer

    def check_settings(self) -> None:
        check_count("rank", self.rank)
        check_number("damping", self.damping)
        check_count("seed", self.seed, least=0)

    def learn(self, training: TrainingStatistics) -> Paths:
        ratings = training.ratings
        rng, kept = np.random.default_rng(self.seed), np.ones(ratings.nnz, bool)
        count = min(int(_HELD_OUT_SHARE * ratings.nnz), _MOST_HELD_OUT)
        held_out = np.sort(rng.choice(ratings.nnz, count, replace=False))
        kept[held_out] = False
        rest = TrainingStatistics(ratings.subset(kept))
        signs = _signs(rest.ratings, rest, self.damping)
        basis = leading_right_vectors(signs, int(self.rank), _TOL, self.seed)[1]
        basis = basis.astype(np.float32)
        trial = _path_sums(signs, basis)
        item_weight, choice_weight, path_weight = _weights(trial, rest, ratings, held_out)
        paths = _path_sums(_signs(ratings, training, self.damping), basis)
        row, col = _levels(ratings, training, choice_weight), item_weight * training.item_effects
        factors = replace(paths, row=row, col=col, scale=path_weight * paths.scale)
        return Paths(factors, basis, choice_weight)


def _signs(ratings: Ratings, training: TrainingStatistics, damping: float) -> Sparse:
    """S for these users, with the items' degrees in the training ratings."""
    edges, noise = deviations(ratings.by_user), noise_level(training)
    of_user, of_item = (
        # Relative to a degree of 1, so that no damping takes S out of the range of float32.
        (1 + (np.maximum(degrees, 1) - 1) / (1.0 + damping)).astype(np.float32) ** -0.5
        for degrees in (edges.row_counts, training.counts)
    )
    weights = of_user.repeat(edges.row_counts) * of_item.take(edges.indices)
    weights *= (edges.values > noise).view(np.int8) - (edges.values < -noise).view(np.int8)
    return Sparse(edges.with_values(weights), np.float32, stored_as_is=True)


def _path_sums(signs: Sparse, basis: Array) -> Factors:
    user = np.ascontiguousarray(signs.times(basis))
    item = np.ascontiguousarray(signs.transposed_times(user)) if basis.size else basis
    return Factors(np.zeros(len(user)), np.zeros(len(item)), user, item, 1.0)


def _levels(ratings: Ratings, training: TrainingStatistics, choice_weight: float) -> Array:
    """mean[u] - choice_weight * a[u]"""
    return remove_offsets(ratings.blocks, choice_weight * training.item_effects)[0]


def _weights(
    paths: Factors, rest: TrainingStatistics, ratings: Ratings, held_out: Array
) -> list[float]:
    """The c that best predicts the `held_out` cells of `ratings` from the `rest`."""
    edges, means = rest.ratings.by_user, rest.ratings.user_moments[:, 0]
    # The unit of P comes from edges in the graph, since no path need reach those held out.
    sample = paths.score_pairs(*edges.pairs_at(np.arange(0, edges.nnz, 1 + edges.nnz // 10_000)))
    size = np.sqrt(np.mean(sample**2))
    if size <= 1e-6 * np.abs(paths.user).max(initial=0) * np.abs(paths.item).max(initial=0):
        return _PRIOR.tolist()
    rows, columns = ratings.by_user.pairs_at(held_out)
    choices = _levels(rest.ratings, rest, 1.0) - means
    units = np.array([rest.spread, rest.spread, size])
    terms = np.stack([rest.item_effects[columns], choices[rows], paths.score_pairs(rows, columns)])
    terms *= (edges.row_counts[rows] > 0) / units[:, None]
    targets = (ratings.by_user.values[held_out] - means[rows]) / rest.spread
    gram = terms @ terms.T + _PENALTY * np.eye(3)
    weights = np.linalg.solve(gram, terms @ targets + _PENALTY * _PRIOR)
    return (weights * rest.spread / units).tolist()
