"""M = row[u] + spread[u] * (col[i] + C): the shift form of each user's standardised ratings."""

from consistent_core.canonical.kind import Standardising
from consistent_core.data.blocks import Blocks, ByRow
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.offsets import standardise
from consistent_core.runtime.arrays import Array


class Affine(Standardising):
    user_claims = frozenset({"user_shift", "user_scale"})

    def standardise(self, ratings: Ratings) -> tuple[Blocks, Array]:
        moments = ratings.user_moments
        return ratings.blocks.map(standardise, ByRow(moments)), moments


KIND = Affine()
