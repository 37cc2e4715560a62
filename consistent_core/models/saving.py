"""Saving a fit: its settings, ratings and declared state, as the content of an archive."""

import os
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import scipy.sparse

from consistent_core.data.ratings import Ratings
from consistent_core.data.statistics import TrainingStatistics
from consistent_core.errors import InputError
from consistent_core.models.facts import KeptStatistics
from consistent_core.models.registry import SAVABLE
from consistent_core.models.scorer import Scorer
from consistent_core.storage.archive import write_archive
from consistent_core.storage.ratings import describe_ratings


def save(scorer: Scorer[Any, Any], path: str | os.PathLike[str], lists: bool) -> None:
    """Write a fit, and if asked its `lists`, to `path`, or leave `path` as it was."""
    # If the lists are all that a folded-in model has, its file would be of no use without them.
    only_lists = scorer.uses_learned_lists and not scorer.predicts_ratings
    has_lists = (lists or (only_lists and scorer.is_folded_in)) and learn_lists_to_keep(scorer)
    content = _describe(scorer.without_others())
    if has_lists:
        content["lists"] = _describe(scorer.lists.learned)
    write_archive(path, content)


def learn_lists_to_keep(scorer: Scorer[Any, Any]) -> bool:
    """Learn the lists if they are used, or could not be learned later. Say if there are any."""
    if isinstance(scorer.training, KeptStatistics):
        return scorer.lists.ready is not None
    wanted = scorer.uses_learned_lists or (scorer.is_folded_in and not scorer.needs_ratings)
    return wanted and scorer.lists.learned is not None


def _describe(value: Any, is_state: bool = True) -> Any:
    """`value` as JSON and arrays. Whatever is not a plain value is a dict with a "type"."""
    if value is None or isinstance(value, int | float | str | np.generic | np.ndarray):
        return value
    if isinstance(value, list | tuple | dict):
        kind = next(kind for kind in (list, tuple, dict) if isinstance(value, kind))
        parts = value.items() if isinstance(value, dict) else value
        return {"type": kind.__name__, "parts": [_describe(part, is_state) for part in parts]}
    if isinstance(value, Ratings):
        return {"type": "ratings", **describe_ratings(value)}
    if scipy.sparse.issparse(value):
        cells = value.tocoo()
        return {"type": "sparse", "shape": cells.shape, "cells": [cells.data, cells.row, cells.col]}
    if isinstance(value, TrainingStatistics):
        return _describe(value.facts if isinstance(value, KeptStatistics) else value.ratings)
    if isinstance(value, Scorer):
        return {
            **_describe(value.settings, is_state=False),
            "ratings": _describe(value.ratings),
            "training": _describe(value.training),
            "state": _describe(value.state),
            "ignored": value.ignored_ratings,
            "set_aside": _describe(value.set_aside),
        }
    if name := SAVABLE.name_of(type(value)):
        return {"type": "model", "name": name, "settings": _describe_fields(value, False)}
    if is_state and is_dataclass(value):
        return {"type": "record", "fields": _describe_fields(value, True)}
    raise InputError(
        f"a model with your own function or object in it ({type(value).__name__}) cannot be "
        "saved, since a saved model holds no code; use pickle if you trust where the file goes"
    )


def _describe_fields(value: Any, is_state: bool) -> dict[str, Any]:
    return {field.name: _describe(getattr(value, field.name), is_state) for field in fields(value)}
