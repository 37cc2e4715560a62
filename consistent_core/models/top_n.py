"""The learned lists without a model of ratings."""

from dataclasses import dataclass, replace

from scipy.special import expit

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.lists.by_ranker import ranker_scores
from consistent_core.models.base import Model
from consistent_core.models.fallback import Fallback
from consistent_core.models.scorer import Scorer
from consistent_core.runtime.arrays import Array


class TopNScorer(Scorer["TopN", None]):
    state_type = type(None)

    @property
    def uses_learned_lists(self) -> bool:
        return True

    def fold_in_state(self, ratings: Ratings) -> None:
        return None

    def score_pairs(self, rows: Array, columns: Array) -> Array:
        return expit(ranker_scores(self, rows, columns))

    @property
    def fallback(self) -> Fallback:
        def unknown_user(columns: Array) -> Array:
            return expit(self.lists.learned.newcomer_scores[columns].astype(float))

        return replace(super().fallback, unknown_user=unknown_user)


@dataclass(eq=False)
class TopN(Model[None]):
    """Top-N lists for clicks, plays and purchases. It only ranks, and has no settings.

    The lists are those of every other model, without a predicted rating. Counts and ratings
    inform them through their order within each user, and times turn them into "what next". A score
    is between 0 and 1, and about a half for a user's leading candidates; it is no probability.
    """

    scorer_type = TopNScorer
    fits_by_blocks = True

    @property
    def predicts_ratings(self) -> bool:
        return False

    @property
    def claims(self) -> frozenset[str]:
        return frozenset({"user_shift", "user_scale", "user_order"})

    def learn(self, training: TrainingStatistics) -> None:
        return None
