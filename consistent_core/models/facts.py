"""The item-sized facts that stand in for the training ratings, where those must not go."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from typing import Annotated, Any

import numpy as np

from consistent_core.canonical.links import item_components
from consistent_core.data.blocks import Blocks, LocalBlocks
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import InputError
from consistent_core.linalg.matrices import Sparse, power_of_two_scale
from consistent_core.linalg.svd import leading_right_vectors
from consistent_core.runtime.arrays import Array
from consistent_core.storage.state import Axes

_DIVERSITY_RANK = 7
_LONG_TAIL = 0.01  # if a smaller share of ratings is near the top, the range says little

Links = Callable[[Blocks], Blocks]


@dataclass(frozen=True, eq=False)
class Facts:
    """Attributes of `TrainingStatistics`, and then what `explain` and `evaluate` need."""

    counts: Annotated[Array, Axes("items", dtype=np.int64)]
    extremes: tuple[float, float]
    mean: float
    item_effects: Annotated[Array, Axes("items")]
    spread: float
    deviation: float
    fill: Annotated[Array, Axes("items")]
    users: float
    components: Annotated[Array | None, Axes("items", dtype=np.uint32)] = None
    vectors: Annotated[Array | None, Axes("items", "directions", dtype=np.float32)] = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.counts.min() < 0 or not self.counts.any() or not self.users >= 1:
            raise ValueError("its counts are not those of any ratings")

    @classmethod
    def of(cls, training: TrainingStatistics, **more: Any) -> "Facts":
        names = [field.name for field in fields(cls) if field.default is MISSING]
        return cls(**{name: getattr(training, name) for name in names}, **more)


class KeptStatistics(TrainingStatistics):
    """Statistics without their ratings."""

    def __init__(self, facts: Facts) -> None:
        vars(self).update(vars(facts))
        self.facts, self.derived = facts, {}

    def __reduce__(self) -> tuple[Any, ...]:
        return KeptStatistics, (self.facts,)

    @property
    def ratings(self) -> Ratings:  # type: ignore[override]
        raise InputError(
            "this folded-in model was saved without its lists, and holds no other user's ratings "
            "to learn them from: rank by prediction alone (familiarity=0), or fold in again from "
            "the fitted model and save with lists=True"
        )


@per_fit
def kept_statistics(training: TrainingStatistics, links: Links) -> KeptStatistics:
    """All that any use of a folded-in model asks of `training`."""
    if isinstance(training, KeptStatistics):
        return training
    more = {
        "components": linked_items(training, links),
        "vectors": diversity_vectors(training),
        "threshold": training_threshold(training),
    }
    return KeptStatistics(Facts.of(training, **more))


@per_fit
def linked_items(training: TrainingStatistics, links: Links) -> Array:
    """A label for each item, equal for those that a chain of ratings joins."""
    if isinstance(training, KeptStatistics) and training.facts.components is not None:
        return training.facts.components
    return item_components(links(training.ratings.blocks))


@per_fit
def diversity_vectors(training: TrainingStatistics) -> Array:
    """The items' places in the space where the diversity of a list is measured."""
    if isinstance(training, KeptStatistics) and training.facts.vectors is not None:
        return training.facts.vectors
    raw = Sparse(training.ratings.blocks, np.float32, power_of_two_scale(training.size))
    vectors = leading_right_vectors(raw, _DIVERSITY_RANK, tol=1e-5, seed=0)[1]
    return np.ascontiguousarray(vectors, np.float32)


def training_threshold(training: TrainingStatistics) -> float | None:
    """The `default_threshold` of the training ratings; None for events, and on a cluster."""
    if isinstance(training, KeptStatistics):
        return training.facts.threshold
    ratings = training.ratings
    if ratings.are_events or not isinstance(ratings.blocks, LocalBlocks):
        return None
    return default_threshold(ratings)


def default_threshold(ratings: Ratings) -> float:
    """The rating nearest to three quarters of the way up the scale: 4 on 1 to 5 stars.

    If under 1% of the ratings reach that, as with play counts, it is their upper quartile.
    Every event is relevant, however seldom it was repeated.
    """
    values, (low, high) = ratings.by_user.values, ratings.extremes
    if ratings.are_events:
        return min(low, 1.0)
    mark = low + 0.75 * (high - low)
    upper = values >= mark
    above, below = values[upper].min(initial=high), values[~upper].max(initial=low)
    threshold = above if above - mark <= (mark - below) * (1 + 1e-9) else below
    if np.count_nonzero(values >= threshold) < _LONG_TAIL * values.size:
        return float(np.quantile(values, 0.75, method="higher"))
    return float(threshold)
