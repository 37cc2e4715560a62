"""Items without ratings, predicted by a regression of each user's ratings on the features.

The chain's factors will not do: they lean on who rated an item, and their offsets are those of
the items that a user chose, which are not like an average item.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from consistent_core.data.blocks import LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.kernels.offsets import row_moments
from consistent_core.models.bayes.features import Encoding
from consistent_core.models.factor.half_sweep import Side, packed_table, standardised
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks
from consistent_core.storage.state import Axes

_MOST_USERS = 2000  # enough to learn the prior from
_STEPS = 8  # of EM; more predict no better
_START = 0.06  # the share of the variance that the users' own slopes explain, at the start
_ROUND_USERS = 100  # the slopes' covariance leans to a sphere as if so many users had shown one
_LEAST_NOISE = 0.01


@dataclass(frozen=True, eq=False)
class NewItems:
    """rating[u, i] = level[u] + x[i] . (slopes + own[u]) + noise, in standardised units.

    The prior of a level is flat, and that of `own` is normal and learned from all users.
    """

    low: Annotated[Array, Axes("encoded")]  # features are held within what the fit saw
    high: Annotated[Array, Axes("encoded")]
    encoding: Encoding
    slopes: Annotated[Array, Axes("encoded")]
    penalty: Annotated[Array, Axes("encoded", "encoded")]  # the noise times the prior's precision
    noise: float

    @classmethod
    def fit(cls, encoding: Encoding, given: Array, cells: LocalBlocks) -> "NewItems":
        """From standardised ratings without empty rows, and their items' encoded features."""
        given, size = given.astype(np.float64), given.shape[1]
        users = np.unique(np.linspace(0, cells.shape[0] - 1, _MOST_USERS).astype(np.int64))
        grams, products = np.empty((users.size, size, size)), np.empty((users.size, size))
        squares, freedom = 0.0, max(int((cells.row_counts[users] - 1).sum()), 1)
        for k, user in enumerate(users):
            own = slice(*cells.indptr[user : user + 2])
            x, y = given[cells.indices[own]], cells.values[own].astype(np.float64)
            x -= x.mean(axis=0)
            grams[k], products[k], squares = x.T @ x, y @ x, squares + float(y @ y)
        sphere = np.eye(size) / max(size, 1)
        slopes, covariance, noise = np.zeros(size), _START * sphere, 1.0
        for _ in range(_STEPS):
            penalty = noise * np.linalg.inv(covariance)
            inverses = np.linalg.inv(grams + penalty)
            fitted = np.einsum("uij,uj->ui", inverses, products + penalty @ slopes)
            slopes = fitted.mean(axis=0)
            scatter = (fitted - slopes).T @ (fitted - slopes) + noise * inverses.sum(axis=0)
            lean = _ROUND_USERS * scatter.trace() / users.size * sphere
            covariance = (scatter + lean) / (users.size + _ROUND_USERS)
            explained = np.vdot(fitted, 2 * products - np.einsum("uij,uj->ui", grams, fitted))
            errors = squares - explained + noise * np.vdot(grams, inverses)
            noise = max(float(errors) / freedom, _LEAST_NOISE)
        penalty = noise * np.linalg.inv(covariance)
        return cls(given.min(axis=0), given.max(axis=0), encoding, slopes, penalty, noise)

    def table(self, features: Ratings, ids: Array) -> Array:
        """Each item's x and x . slopes, as the row solve takes them."""
        given = self.encoding(features, ids)[:, :-1].clip(self.low, self.high)
        return packed_table(given, given @ self.slopes)

    def users(self, table: Array, cells: LocalBlocks, unit: float) -> tuple[Array, Array]:
        """Each user's own slopes, and their level on the ratings' scale."""
        means = cells.gather(row_moments)[:, 0]
        side = Side(standardised(cells, means, unit), self.slopes.size)
        items = table, np.ones(len(table), np.float32)
        prior = np.pad(self.penalty, (0, 1)).astype(np.float32)
        run_tasks(lambda rows: side.solve(rows, items, prior), side.parts)
        own, offsets = side.solution()
        return own, means + unit * offsets
