"""Serving users from a `Posterior` whose chain they took no part in."""

from dataclasses import replace

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.offsets import row_moments
from consistent_core.models.bayes.features import PatternProjection, regressors
from consistent_core.models.bayes.posterior import Posterior
from consistent_core.models.factor.half_sweep import Side, packed_table, standardised
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks


class NewUsers:
    """The item side and the users' prior, as the row solve takes them."""

    def __init__(self, state: Posterior, features: Ratings | None) -> None:
        self._state, self._features = state, features
        self._pattern = PatternProjection(state.item_parts)
        table = packed_table(state.item, state.col / (state.scale or 1.0))
        self._items = table, (state.item_noise**-0.5).astype(np.float32)
        self._prior = np.diag(np.append(state.precision, 0)).astype(np.float32)
        to_prior_rhs = np.pad(state.coefficients * state.precision, ((0, 0), (0, 1)))
        self._to_prior_rhs = to_prior_rhs.astype(np.float32)

    def regressors(self, cells: LocalBlocks, ids: Array) -> Array:
        encoding = self._state.encoding
        given = np.empty((ids.size, 0)) if encoding is None else encoding(self._features, ids)
        return regressors(cells.row_counts, self._state.count_span, self._pattern(cells), given)

    def serve(self, cells: LocalBlocks, known: Array) -> Posterior:
        """The posterior for users with these ratings and `regressors`, without pooling."""
        state, means = self._state, cells.gather(row_moments)[:, 0]
        side = Side(standardised(cells, means, state.scale), len(state.precision))
        prior_rhs = np.einsum(
            "ij,jk->ik", known, self._to_prior_rhs
        )  # BLAS rounds by the batch's size

        def solve(noise: Array | float) -> None:
            side.weights[:] = 1 / (noise + state.uncertainty.blur / 2)
            run_tasks(lambda k: side.solve(k, self._items, self._prior, prior_rhs[k]), side.parts)

        solve(state.uncertainty.noise)
        noise = state.uncertainty.user_noise(cells.row_counts, side.errors)
        if cells.row_counts.max() > 1:
            solve(noise)
        user, offsets = side.solution()
        row = means + state.scale * offsets
        return replace(
            state, row=row, user=user, pooling_shift=np.zeros(row.size), user_noise=noise
        )
