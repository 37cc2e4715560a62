"""Opening a saved model, with every part checked against what the model declares."""

import os
from dataclasses import replace
from typing import Any

import scipy.sparse

from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import check_count
from consistent_core.lists.learned import LearnedLists
from consistent_core.models.base import Model, model_of
from consistent_core.models.facts import Facts, KeptStatistics
from consistent_core.models.registry import SAVABLE
from consistent_core.models.scorer import Scorer
from consistent_core.storage.archive import DamagedFileError, read_archive
from consistent_core.storage.ratings import RatingsReader
from consistent_core.storage.state import Record, rebuild


class _Reader(RatingsReader):
    def training(self, node: dict[str, Any], shape: tuple[int, int]) -> TrainingStatistics:
        """Fits that shared their training ratings share all that follows from them again."""
        if node["type"] == "ratings":
            ratings = self.ratings(node)
            if ratings.shape[1] != shape[1] or not ratings.nnz:
                raise ValueError("its ratings do not go with its training ratings")
            return self._once(TrainingStatistics, ratings)
        facts = rebuild(_restore(node, self), Facts, shape)
        return self._made.setdefault((Facts, id(facts.item_effects)), KeptStatistics(facts))


def load(path: str | os.PathLike[str]) -> Model[Any]:
    """The model that `Model.save` wrote. Nothing in the file is run, and all of it is checked.

    Parameters
    ----------
    path : str or path
    """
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
    ratings = reader.ratings(node["ratings"])
    training = reader.training(node["training"], ratings.shape)
    state = rebuild(_restore(node["state"], reader), settings.scorer_type.state_type, ratings.shape)
    ignored = check_count("the count of ignored ratings", node["ignored"], least=0)
    aside = reader.ratings(node["set_aside"]) if node.get("set_aside") else None
    scorer = settings.scorer_for(training, state, ratings)
    if scorer.needs_ratings and isinstance(training, KeptStatistics):
        raise ValueError("it lacks the training ratings that its method needs")
    return replace(scorer, ignored_ratings=ignored, set_aside=aside)
