"""What lists ask of a fit. Users and items are positions, and -1 is unknown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from consistent_core.data.catalogue import Catalogue
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.linalg.factors import Factors
from consistent_core.lists.learned import LazyLists
from consistent_core.runtime.arrays import Array


@dataclass(frozen=True)
class ListTerms:
    """A prediction without the user's own scale, which lists call its item part.

    It is gain[i] * (score[u, i] - level[u]) + offset[i], and 0 if item i has no scores.
    """

    factors: Factors | None  # the scores, if they have that form
    score_pairs: Callable[[Array, Array], Array]
    score_users: Callable[[Array], Array]
    restore: Callable[[Array, Array, Array], Array]  # (rows, columns, scores) to predictions
    newcomer: Callable[[], Array]  # the item part for a user without ratings
    spread: float  # of the scores about each user's mean
    level: Callable[[Array], Array] | None = None
    gain: Array | None = None
    offset: Array | float = 0.0


class ListSource(Protocol):
    @property
    def ratings(self) -> Ratings: ...

    @property
    def list_ratings(self) -> Ratings: ...

    @property
    def set_aside(self) -> Ratings | None: ...

    @property
    def catalogue(self) -> Catalogue: ...

    @property
    def training(self) -> TrainingStatistics: ...

    @property
    def lists(self) -> LazyLists: ...

    @property
    def predicts_ratings(self) -> bool: ...

    @property
    def uses_learned_lists(self) -> bool: ...

    def list_terms(self) -> ListTerms: ...

    def known(self, rows: Array, columns: Array) -> tuple[Array, Array]: ...

    def predict(self, rows: Array, columns: Array) -> Array: ...


@per_fit
def part_unit(training: TrainingStatistics, terms: ListTerms) -> float:
    """The size of a typical difference between item parts, well above their rounding."""
    size = max(np.abs(terms.offset).max(), 0.0 if terms.gain is None else terms.gain.max())
    return float(max(terms.spread or np.std(terms.offset) or 1.0, 1e-6 * size))
