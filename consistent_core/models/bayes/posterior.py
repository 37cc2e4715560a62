"""What `BayesianFactors` keeps of its chain, and the way from ratings to that."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.linalg.factors import Factors
from consistent_core.models.bayes.features import (
    Encoding,
    PatternProjection,
    count_span,
    encode,
    grouped_regressors,
    pattern_parts,
)
from consistent_core.models.bayes.gibbs import Averages, Chain
from consistent_core.models.bayes.item_offsets import with_steadier_offsets
from consistent_core.models.bayes.new_items import NewItems
from consistent_core.models.bayes.pooling import Pool, UnknownUserLevel
from consistent_core.models.bayes.uncertainty import Uncertainty
from consistent_core.models.factor.half_sweep import require_room, standardised
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes

_LEAST_VARIANCE = 0.2  # of a new user's factor, where the training users' have a mean square of 1


@dataclass(frozen=True, eq=False)
class Posterior(Factors):
    """The posterior mean, and what fold-in and intervals need. Variances are over scale^2."""

    pooling_shift: Annotated[Array, Axes("users")]  # the part of `row` that pooling added
    user_noise: Annotated[Array, Axes("users")]  # a rating's noise variance is their product
    item_noise: Annotated[Array, Axes("items")]
    uncertainty: Uncertainty
    unrated_item: Annotated[Array, Axes("rank")]
    unrated_col: float
    newcomer: Annotated[Array, Axes("items")]  # the average user's prediction, less their level
    # A new user's factors have these prior precisions, and regressors @ coefficients for mean.
    precision: Annotated[Array, Axes("rank")]
    coefficients: Annotated[Array, Axes("regressors", "rank")]
    item_parts: Annotated[Array, Axes("items", "pattern")]
    count_span: Annotated[Array, Axes(2)]
    encoding: Encoding | None
    pool: Pool | None
    level_noise: float | None = None  # of one rating, as a measure of its user's level
    new_items: NewItems | None = None
    unknown_user: UnknownUserLevel | None = None  # kept where the training ratings are not


def sample(
    ratings: Ratings,
    unit: float,
    rank: int | None,
    sweeps: int | None,
    features: tuple[Ratings | None, Ratings | None],
    seed: int,
) -> tuple[Array, Posterior]:
    """The users who tell the model something, and the posterior with those users only."""
    means = ratings.user_moments[:, 0]
    users, items, cells = _informative(standardised(ratings.by_user, means, unit))
    rank, sweeps = rank or _default_rank(cells), sweeps or _default_sweeps(cells)
    require_room(cells.shape, rank, copies=16)
    rank = min(int(rank), *cells.shape)
    encoding, user_given = encode(features[0], ratings.user_ids[users], "user_features")
    item_encoding, item_given = encode(features[1], ratings.item_ids[items], "item_features")
    item_vectors, item_parts = pattern_parts(cells, _pattern_count(cells, rank * sweeps))
    item_counts = ratings.blocks.column_counts[items]
    chain = Chain(
        cells,
        rank,
        grouped_regressors(cells.row_counts, PatternProjection(item_parts)(cells), user_given),
        grouped_regressors(item_counts, item_vectors, item_given),
        seed,
    )
    mean = chain.run(sweeps)
    if _is_sparse(cells) and cells.row_counts.min() > 1:
        mean = with_steadier_offsets(mean, cells, chain.items.regressors)
    precision, coefficients = _user_prior(chain, mean)
    rarity = item_counts**-2.0 / (item_counts**-2.0).sum()  # an unrated item is like the rarest
    unrated_item, unrated_col = rarity @ mean.item, unit * float(rarity @ mean.col)

    def by_item(sampled: Array, default: Any) -> Array:
        full = np.full((ratings.shape[1], *sampled.shape[1:]), default, sampled.dtype)
        full[items] = sampled
        return full

    item, col = by_item(mean.item, unrated_item), by_item(unit * mean.col, unrated_col)
    newcomer = col + unit * (item @ mean.user.mean(axis=0, dtype=np.float64))
    new_items = NewItems.fit(item_encoding, item_given[:, :-1], cells) if item_encoding else None
    return users, Posterior(
        row=means[users] + unit * mean.row,
        col=col,
        user=mean.user,
        item=item,
        scale=unit,
        pooling_shift=np.zeros(users.size),
        user_noise=mean.user_noise,
        item_noise=by_item(mean.item_noise, 1),
        uncertainty=Uncertainty.of(chain, float(mean.user_noise.mean())),
        unrated_item=unrated_item,
        unrated_col=unrated_col,
        newcomer=newcomer - np.average(newcomer, weights=ratings.blocks.column_counts),
        precision=precision,
        coefficients=coefficients,
        item_parts=by_item(item_parts, 0),
        count_span=count_span(cells.row_counts),
        encoding=encoding,
        pool=None,
        new_items=new_items,
    )


def _informative(cells: LocalBlocks) -> tuple[Array, Array, LocalBlocks]:
    """The users with two ratings or more (or one, if none has), their items, and those cells.

    A user's only rating is spent on their own level, so it tells the rest of the model nothing.
    """
    users = np.flatnonzero(cells.row_counts >= min(2, cells.row_counts.max()))
    if users.size < cells.shape[0]:
        cells = cells.take(users)
    rated = cells.column_counts > 0
    items = np.flatnonzero(rated)
    if not rated.all():
        indices = (np.cumsum(rated) - 1).astype(np.uint32)[cells.indices]
        cells = LocalBlocks(cells.indptr, indices, cells.values, items.size)
    return users, items, cells


def _is_sparse(cells: LocalBlocks) -> bool:
    return cells.nnz < 15 * sum(cells.shape)


def _is_ample(cells: LocalBlocks) -> bool:
    """The items' draws, whose noise the sweeps must average out, then vary little."""
    return cells.nnz >= max(10_000_000, 300 * cells.shape[1]) and not _is_sparse(cells)


def _default_rank(cells: LocalBlocks) -> int:
    """With the offset and the rating, these ranks fill whole vectors."""
    return 14 if cells.nnz < 300_000 or _is_sparse(cells) else 30


def _default_sweeps(cells: LocalBlocks) -> int:
    if _is_ample(cells):
        return 50
    return 300 if cells.nnz < 300_000 else 200 if cells.nnz < 3_000_000 else 100


def _pattern_count(cells: LocalBlocks, effort: int) -> int:
    """As many singular vectors as take a small part of the chain's time, and the data can bear."""
    panels = effort // (300 if _is_ample(cells) else 600)  # a shorter chain keeps its vectors
    return min(16 * min(max(panels, 2), 10) - 2, min(cells.shape) // 4)


def _user_prior(chain: Chain, mean: Averages) -> tuple[Array, Array]:
    """The users' prior precision and regression, carried over to the averaged factors."""
    users, item = chain.users, mean.item.astype(np.float64)
    squares = np.einsum("ij,ij->j", item, item)  # its columns are orthogonal
    carried = chain.items.table[:, : users.rank].T @ item / (squares + 1e-6 * squares.max() + 1e-30)
    variances = np.einsum("ij,ij->j", carried, users.covariance() @ carried)
    fitted = users.shrinkage[:, None] * (users.regressors.T @ mean.user)
    return 1 / (variances + _LEAST_VARIANCE), users.basis @ fitted
