"""M ~ row[u] + spread[u] * (col[i] + C): the shift form of the normal scores of each user's ranks.

The way back is the user's least-squares line, so it does not return the observed cells exactly.
"""

import numpy as np
from scipy.special import ndtri

from consistent_core.canonical.kind import Standardising
from consistent_core.data.blocks import Blocks
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.mid_ranks import mid_ranks
from consistent_core.kernels.normal_scores import distinct_shares, standardise_scores
from consistent_core.runtime.arrays import Array


class Order(Standardising):
    user_claims = frozenset({"user_shift", "user_scale", "user_order"})

    def standardise(self, ratings: Ratings) -> tuple[Blocks, Array]:
        scores, lines = ratings.blocks.transform(_normal_scores)
        return scores, np.concatenate(lines)


KIND = Order()


def _normal_scores(indptr: Array, indices: Array, values: Array, out: Array) -> Array:
    mid_ranks(indptr, indices, values, out)
    levels = np.empty(out.size)
    levels = levels[: distinct_shares(indptr, out, levels)]
    return standardise_scores(indptr, values, ndtri(levels, out=levels), out)
