"""The fitted representation that all models of offsets plus factors share."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from consistent_core.kernels.products import pair_products
from consistent_core.linalg.matrices import tall_times
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks, serial_blas
from consistent_core.storage.state import Axes

_PAIRS_AT_ONCE = 1 << 15  # their temporaries stay in the cache


@dataclass(frozen=True, eq=False)
class Factors:
    """Predicts row[u] + col[i] + scale * user[u] . item[i].

    The offsets are float64. The factors are C-contiguous and may be float32: `scale` keeps
    them near 1 whatever the size of the ratings.
    """

    row: Annotated[Array, Axes("users")]
    col: Annotated[Array, Axes("items")]
    user: Annotated[Array, Axes("users", "rank")]
    item: Annotated[Array, Axes("items", "rank")]
    scale: float

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        scores = np.empty(rows.size)

        def score(first: int) -> None:
            part = slice(first, first + _PAIRS_AT_ONCE)
            users, items, out = rows[part], columns[part], scores[part]
            pair_products(self.user, self.item, users, items, out)
            out *= self.scale
            out += self.col[items]
            out += self.row[users]

        run_tasks(score, range(0, rows.size, _PAIRS_AT_ONCE))
        return scores

    def score_users(self, rows: Array) -> Array:
        with serial_blas():
            scores = tall_times(self.scale * self.user[rows].astype(np.float64), self.item.T)
        scores += self.col
        scores += self.row[rows, None]
        return scores
