"""The model that a command serves from: fitted or loaded, and with any new ratings folded in."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from consistent_core.cli.choice import Choice, refuse_model_options
from consistent_core.cli.files import check_files, ratings_in, say_loaded
from consistent_core.cli.messages import note, note_count
from consistent_core.data.history import with_history
from consistent_core.data.ids import union
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.matching import matching
from consistent_core.models.base import Model
from consistent_core.models.loading import load
from consistent_core.storage.archive import is_archive


class Source(NamedTuple):
    """The slow step comes last, so that a mistake in another file is found at once."""

    ratings: Ratings  # with the ids to be served
    predicts_ratings: bool
    fitted: Callable[[], Model[Any]]


def source_of(options: Namespace, for_lists: bool = True) -> Source:
    check_files(options)
    if options.replace_history and not options.new_ratings:
        raise InputError("--replace-history needs --new-ratings")
    if is_archive(options.ratings):
        refuse_model_options(options)
        model = loaded(options.ratings)
        stored = model.ratings
    else:
        choice = Choice(options)
        stored = ratings_in(options.ratings, options)
        model = choice.model(stored, for_lists)
    known = _with_featured_items(stored, model)
    if not options.new_ratings:
        return Source(known, model.predicts_ratings, lambda: fitted(model, stored))
    new = _new_ratings(known, options)

    def folded_in() -> Model[Any]:
        served = fitted(model, stored).fold_in(new)
        note_count(served.ignored_ratings, "new ratings of unknown items, ignored")
        return served

    return Source(new.on_items(known.items), model.predicts_ratings, folded_in)


def loaded(path: str) -> Model[Any]:
    model = load(path)
    say_loaded(path, model.ratings)
    return model


def fitted(model: Model[Any], ratings: Ratings) -> Model[Any]:
    if model.settings is model:  # not fitted yet
        model.fit(ratings)
    inner: Any = getattr(model, "inner", model)
    if dropped := getattr(inner, "ignored_nodes", None):
        note_count(dropped.users + dropped.items, "nodes of the graphs without ratings, dropped")
    if getattr(inner, "rank", None) == "auto":
        note(f"validation chose rank {inner.chosen_rank}")
    return model


def _new_ratings(stored: Ratings, options: Namespace) -> Ratings:
    """The ratings to fold in. One file's user "3" may be the other's 3."""
    new = ratings_in(options.new_ratings, options, like=stored, new_users=True)
    rows = stored.users.positions(matching(new.user_ids, stored.users))
    matched = np.count_nonzero(stored.blocks.row_counts[rows[rows >= 0]])
    fate = "are set aside" if options.replace_history else "count too, unless --replace-history"
    note(
        f"{options.new_ratings}: ids that match known users: {matched:,} of {rows.size:,}"
        + (f"; their stored ratings {fate}" if matched else "")
    )
    return new if options.replace_history else with_history(new, stored, rows)


def _with_featured_items(ratings: Ratings, model: Model[Any]) -> Ratings:
    """Items with features and no ratings can be asked for, and have titles."""
    features = getattr(getattr(model, "model", model), "item_features", None)
    if features is None:
        return ratings
    items = union([ratings.item_ids, features.user_ids], "item")[0]
    return ratings if len(items) == len(ratings.items) else ratings.on_items(items)
