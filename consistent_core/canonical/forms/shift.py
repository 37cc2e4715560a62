"""M = row[u] + col[i] + C, where every row and column of C sums to 0."""

from consistent_core.canonical.kind import Kind, Parts, Solve
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.restoring import SHIFT
from consistent_core.runtime.arrays import Array


class Shift(Kind):
    formula = SHIFT
    user_claims = frozenset({"user_shift"})
    item_claims = frozenset({"item_shift"})
    suits_tensors = True

    def decompose(self, ratings: Ratings, solve: Solve, fixed_col: Array | None) -> Parts:
        row, col, canonical = solve(ratings.blocks)
        return Parts(canonical, row, col)


KIND = Shift()
