"""M = row[u] + spread[u] * (col[i] + C): the shift form of each user's standardised ratings."""

from consistent_core.canonical.kind import Kind, Parts, Solve
from consistent_core.data.blocks import ByRow
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.offsets import standardise
from consistent_core.kernels.restoring import AFFINE
from consistent_core.runtime.arrays import Array


class Affine(Kind):
    formula = AFFINE
    user_claims = frozenset({"user_shift", "user_scale"})

    def decompose(self, ratings: Ratings, solve: Solve, fixed_col: Array | None) -> Parts:
        moments = ratings.user_moments
        row, col, canonical = solve(ratings.blocks.map(standardise, ByRow(moments)))
        spread = moments[:, 1].copy()
        return Parts(canonical, moments[:, 0] + spread * row, col, spread)


KIND = Affine()
