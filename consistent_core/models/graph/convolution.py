"""Graph convolutions on nearest and furthest neighbours, which trade accuracy for diversity."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from consistent_core.data.assembly import transpose
from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics, per_fit
from consistent_core.errors import InputError, check_choice, check_count, check_number
from consistent_core.kernels.filters import Examples
from consistent_core.models.base import Model
from consistent_core.models.deviations import deviation_unit, noise_level, scaled_deviations
from consistent_core.models.graph import filters as graph_filters
from consistent_core.models.graph.filters import LEAK, Filters, by_branch
from consistent_core.models.graph.shifts import ItemShifts, Shifts, UserShifts
from consistent_core.models.neighbours.correlations import Correlations
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.effort import require_time
from consistent_core.runtime.memory import require_memory

_HIGHEST_ORDER = 100
_BYTES_PER_PAIR = 120  # while its neighbours are found
_DEFAULTS = {
    "rating": {"mu": 1.0, "epochs": 8, "batch_size": 256},
    "bpr": {"mu": 0.01, "epochs": 1, "batch_size": 1},
}


class ConvolutionScorer(Scorer["GraphConvolution", Filters]):
    state_type = Filters
    needs_ratings = True  # correlations are worked out from them on demand, for items too

    def fold_in_state(self, ratings: Ratings) -> Filters:
        return self.state

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        scores = self.state.blend(*(shifts.at_pairs(rows, columns) for shifts in self._shifts))
        return self._on_scale(scores, self.ratings.user_moments[rows, 0])

    def score_users(self, rows: Array) -> Array:
        scores = self.state.blend(*(shifts.for_users(rows) for shifts in self._shifts))
        return self._on_scale(scores, self.ratings.user_moments[rows, :1])

    def _on_scale(self, scores: Array, means: Array) -> Array:
        return means + deviation_unit(self.training) * scores if self.predicts_ratings else scores

    @cached_property
    def _shifts(self) -> list[Shifts]:
        trained, rated = _training_shifts(self.training, self.settings), self.ratings.by_user
        if self.ratings is self.training.ratings:
            return trained
        signal = scaled_deviations(rated, self.training)
        return [shifts.serving(rated, signal) for shifts in trained]


@dataclass(eq=False)
class GraphConvolution(Model[Filters]):
    """Blend a filter on the graph of nearest neighbours with one on that of the furthest.

    The two letters of `variant` say whether each graph joins users or items. The signal is the
    ratings less each user's mean, over their standard deviation. A shift replaces a node's value
    by the weighted mean over its best neighbours by Pearson correlation, chosen among the raters
    of the item, or the items of the user. A filter is a weighted sum of shifts 1 to its order or,
    for `architecture="network"`, a layer of `hidden_features` leaky ReLUs on them.

    The score is (1 - alpha) * similar + alpha * dissimilar. Training fits the plain sum s, without
    each rating's own value among its inputs. For the filters' parameters a and b it minimises::

        "rating":  sum of (s - signal)^2 / 2  +  mu * (|a|^2 / (1 - alpha) + |b|^2 / alpha) / 2
        "bpr":     mean of -ln sigmoid(s[i] - s[j])  +  mu * (alpha * |a|^2 + (1 - alpha) * |b|^2)

    where j is each of `negatives` items that the user rated below i, or not at all. "bpr" only
    ranks. The linear rating model is solved exactly, and ignores the settings from `epochs` on.

    A shift on users costs the sum over items of their squared rating counts, and vice versa.
    See Isufi, Pocchiari and Hanjalic, "Accuracy-diversity trade-off in recommender systems via
    graph convolutions" (2021).

    Parameters
    ----------
    variant : {"UU", "UI", "IU", "II"}, default="UU"
        Users or items for the similar graph, and then for the dissimilar graph.
    alpha : float, default=0.1
        The dissimilar graph's share of the score, above 0 and below 1.
    architecture : {"linear", "network"}, default="linear"
        The kind of filter.
    objective : {"rating", "bpr"}, default="rating"
        The loss.
    similar_order, dissimilar_order : int, default=1
        Shifts in each filter, at most 100.
    similar_neighbours, dissimilar_neighbours : int, default=30 and 40
        Neighbours in each weighted mean.
    least_shared : int, default=2
        Ratings in common that a correlation needs. 1 suits very sparse data.
    mu : float, default=None
        The penalty. None means 1 for "rating" and 0.01 for "bpr".
    epochs : int, default=None
        None means 8 for "rating" and 1 for "bpr". Raise it for a few thousand ratings or fewer.
    learning_rate : float, default=0.001
        Of Adam for a network, and of plain gradient steps for linear "bpr".
    batch_size : int, default=None
        None means 256 for "rating" and 1 for "bpr".
    negatives : int, default=4
        Items drawn for each rating in an epoch of "bpr".
    hidden_features : int, default=2
        Units in each network.
    seed : int, default=0
        For the start, the order of the examples and the draws.
    """

    variant: str = "UU"
    alpha: float = 0.1
    architecture: str = "linear"
    objective: str = "rating"
    similar_order: int = 1
    dissimilar_order: int = 1
    similar_neighbours: int = 30
    dissimilar_neighbours: int = 40
    least_shared: int = 2
    mu: float | None = None
    epochs: int | None = None
    learning_rate: float = 0.001
    batch_size: int | None = None
    negatives: int = 4
    hidden_features: int = 2
    seed: int = 0

    scorer_type = ConvolutionScorer

    def check_settings(self) -> None:
        check_choice("variant", self.variant, ("UU", "UI", "IU", "II"))
        check_choice("architecture", self.architecture, ("linear", "network"))
        check_choice("objective", self.objective, _DEFAULTS)
        if not 0 < check_number("alpha", self.alpha) < 1:
            raise InputError(f"alpha must be above 0 and below 1, not {self.alpha!r}")
        for name in ("similar_order", "dissimilar_order"):
            if (order := check_count(name, getattr(self, name))) > _HIGHEST_ORDER:
                raise InputError(f"{name} must be at most {_HIGHEST_ORDER}, not {order}")
        for name in ("similar_neighbours", "dissimilar_neighbours", "least_shared", "negatives"):
            check_count(name, getattr(self, name))
        for name in ("epochs", "batch_size", "hidden_features"):
            check_count(name, self._setting(name))
        check_number("mu", self._setting("mu"))
        check_number("learning_rate", self.learning_rate, positive=True)
        check_count("seed", self.seed, least=0)

    @property
    def predicts_ratings(self) -> bool:
        return self.settings.objective == "rating"

    def _setting(self, name: str) -> Any:
        value = getattr(self, name)
        return _DEFAULTS[self.objective].get(name, value) if value is None else value

    def learn(self, training: TrainingStatistics) -> Filters:
        ratings = training.ratings
        orders, alpha = (int(self.similar_order), int(self.dissimilar_order)), float(self.alpha)
        hidden = int(self.hidden_features) if self.architecture == "network" else None
        pairs = ratings.nnz * (1 if self.predicts_ratings else 1 + int(self.negatives))
        require_memory(
            pairs * (_BYTES_PER_PAIR + 32 * sum(orders)) + 64 * (hidden or 1) * (sum(orders) + 2),
            f"training on {pairs:,} pairs with {hidden or 'no'} hidden features",
        )
        branches, epochs = _training_shifts(training, self), int(self._setting("epochs"))
        rounds = 1 if self.predicts_ratings else 1 + epochs
        require_time(
            rounds * sum(shifts.training_steps() for shifts in branches),
            f"fitting variant {self.variant!r} to {ratings.shape[0]:,} users and "
            f"{ratings.shape[1]:,} items",
            "use graphs on the smaller side (variant 'II' or 'UU') at order 1, or a factor model",
        )
        features = np.hstack([shifts.held_out() for shifts in branches])
        rng, mu = np.random.default_rng(self.seed), float(self._setting("mu"))
        if self.predicts_ratings:
            targets = scaled_deviations(ratings.by_user, training).values
            penalties = by_branch(orders, mu / (1 - alpha), mu / alpha).clip(max=1e100)
            if hidden is None:
                theta = graph_filters.ridge_taps(features, targets, penalties)
                return Filters(theta, orders[0], 1.0, alpha)
            penalties /= ratings.nnz  # steps follow the mean loss
            examples: Iterator[Examples] = repeat((features, targets, features[:0]), epochs)
        else:
            penalties = by_branch(orders, 2 * mu * alpha, 2 * mu * (1 - alpha))
            examples = (self._contests(features, training, rng) for _ in range(epochs))
        theta = graph_filters.random_theta(sum(orders), hidden, rng)
        filters = Filters(theta, orders[0], 1.0 if hidden is None else LEAK, alpha)
        batch_size = int(self._setting("batch_size"))
        graph_filters.train(
            filters, examples, epochs, penalties, self.learning_rate, batch_size, rng
        )
        return filters

    def _contests(
        self, features: Array, training: TrainingStatistics, rng: np.random.Generator
    ) -> Examples:
        """An epoch of BPR: the features of ratings, and those of worse items for the same users."""
        rated, margin = training.ratings.by_user, noise_level(training)
        cells, items, rival_cells = graph_filters.draw_worse(rated, self.negatives, margin, rng)
        rivals, unrated = features[rival_cells], rival_cells < 0
        pairs = rated.row_positions()[cells[unrated]].astype(np.int64), items[unrated]
        rivals[unrated] = np.hstack([s.at_pairs(*pairs) for s in _training_shifts(training, self)])
        return features[cells], np.empty(0), rivals


@per_fit
def _training_shifts(training: TrainingStatistics, settings: GraphConvolution) -> list[Shifts]:
    """On the graph of nearest neighbours, and on that of the furthest."""
    users, items = training.ratings.by_user, training.ratings.by_item
    signal, noise = scaled_deviations(users, training), noise_level(training)
    among = partial(Correlations, least_shared=settings.least_shared, noise=noise)
    graphs = {
        "U": (UserShifts, among(users, columns=items), transpose(signal)),
        "I": (ItemShifts, among(items, columns=users), signal),
    }
    branches = (
        (1, int(settings.similar_neighbours), settings.similar_order),
        (-1, int(settings.dissimilar_neighbours), settings.dissimilar_order),
    )
    return [
        graphs[letter][0](*graphs[letter][1:], *branch)
        for letter, branch in zip(settings.variant, branches, strict=True)
    ]
