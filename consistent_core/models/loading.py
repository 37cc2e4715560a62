"""Opening a saved model, with every part checked against what the model declares."""

import os
from dataclasses import replace
from typing import Any

import scipy.sparse

from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import check_count
from consistent_core.lists.learned import LearnedLists
from consistent_core.models.base import Model, model_of
from consistent_core.models.registry import SAVABLE
from consistent_core.models.scorer import Scorer
from consistent_core.storage.archive import DamagedFileError, read_archive
from consistent_core.storage.ratings import RatingsReader
from consistent_core.storage.state import Record, rebuild


class _Reader(RatingsReader):
    def training(self, node: dict[str, Any]) -> TrainingStatistics:
        """Fits that shared their training ratings share all that follows from them again."""
        return self._once(TrainingStatistics, self.ratings(node))


def load(path: str | os.PathLike[str]) -> Model[Any]:
    """The model that `Model.save` wrote. Nothing in the file is run, and all of it is checked."""
    content = read_archive(path)
    try:
        scorer = _restore(content, _Reader())
        if not isinstance(scorer, Scorer):
            raise ValueError("it holds no fitted model")
        if "lists" in content:
            lists = _restore(content["lists"], _Reader())
            scorer.lists.ready = rebuild(lists, LearnedLists, scorer.ratings.shape)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise DamagedFileError(path, error) from None
    return model_of(scorer)


def _restore(node: Any, reader: _Reader) -> Any:
    if not isinstance(node, dict):
        return node
    if container := {"list": list, "tuple": tuple, "dict": dict}.get(node["type"]):
        return container(_restore(part, reader) for part in node["parts"])
    if node["type"] == "ratings":
        return reader.ratings(node)
    if node["type"] == "sparse":
        values, *positions = node["cells"]
        return scipy.sparse.coo_array((values, positions), shape=tuple(node["shape"]))
    if node["type"] == "record":
        return Record({name: _restore(part, reader) for name, part in node["fields"].items()})
    settings = {name: _restore(part, reader) for name, part in node["settings"].items()}
    model = SAVABLE[node["name"]](**settings)
    return _restore_scorer(model, node, reader) if "state" in node else model


def _restore_scorer(
    settings: Model[Any], node: dict[str, Any], reader: _Reader
) -> Scorer[Any, Any]:
    ratings, training = reader.ratings(node["ratings"]), reader.training(node["training"])
    if ratings.shape[1] != training.ratings.shape[1] or not training.ratings.nnz:
        raise ValueError("its ratings do not go with its training ratings")
    state = rebuild(_restore(node["state"], reader), settings.scorer_type.state_type, ratings.shape)
    ignored = check_count("the count of ignored ratings", node["ignored"], least=0)
    return replace(settings.scorer_for(training, state), ratings=ratings, ignored_ratings=ignored)
