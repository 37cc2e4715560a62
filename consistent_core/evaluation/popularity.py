"""The baseline that any list should beat."""

from dataclasses import dataclass, replace

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.linalg.factors import Factors
from consistent_core.lists.source import ListTerms
from consistent_core.models.base import Model
from consistent_core.models.scorer import Scorer
from consistent_core.models.svd.fill import without_factors


class PopularityScorer(Scorer["Popularity", Factors]):
    def fold_in_state(self, ratings: Ratings) -> Factors:
        return without_factors(ratings.shape[0], self.state.col)

    def list_terms(self) -> ListTerms:
        return replace(super().list_terms(), spread=1.0)


@dataclass(eq=False)
class Popularity(Model[Factors]):
    """Ranks items by the share of users who rated them, whatever their ratings."""

    scorer_type = PopularityScorer

    @property
    def predicts_ratings(self) -> bool:
        return False

    def learn(self, training: TrainingStatistics) -> Factors:
        return without_factors(training.ratings.shape[0], training.popularity)
