"""The commands that fit or load one model and serve from it."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from consistent_core.cli.choice import Choice, refuse_model_options
from consistent_core.cli.files import check_files, ratings_in, titles_for, write
from consistent_core.cli.messages import note, note_count
from consistent_core.data.ratings import Ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_number
from consistent_core.files.side_files import Pairs, read_ids, read_pairs
from consistent_core.models.base import Model
from consistent_core.models.loading import load
from consistent_core.runtime.permissions import as_private_as
from consistent_core.storage.archive import is_archive


def fit(options: Namespace) -> None:
    if options.output == "-":
        raise InputError("a model is saved to a file, not to standard output")
    choice = Choice(options)
    check_files(options)
    ratings = ratings_in(options.ratings, options)
    model = _fitted(choice.model(ratings), ratings)
    with as_private_as(*filter(None, [options.ratings, options.user_graph, options.item_graph])):
        model.save(options.output)
    note(f"saved a model of {ratings.nnz:,} ratings, which the file contains, to {options.output}")


def recommend(options: Namespace) -> None:
    check_number("--familiarity", options.familiarity)
    ratings, fitted = _source(options)
    users, items = (
        read_ids(path, ids, options.encoding) if path else None
        for path, ids in [(options.users, ratings.users), (options.items, ratings.items)]
    )
    pairs = _pairs_in(options.exclude, ratings, options) if options.exclude else None
    with_titles = titles_for(ratings.items, options)
    batches = fitted().recommend_batches(
        users and users.ids,
        options.n,
        items and items.ids,
        pairs and (pairs.users.ids, pairs.items.ids),
        options.familiarity,
    )

    def tables() -> Iterator[Table]:
        for top in batches:
            if users:
                top.columns["user"] = users.as_typed(top.user)
            yield with_titles(top, top.item)
        note_count(top.unknown_users, "users without ratings, who get popular items")
        note_count(top.ignored_items, "candidate items without ratings, ignored")

    write(tables(), options)


def predict(options: Namespace) -> None:
    ratings, fitted = _source(options)
    pairs = _pairs_in(options.pairs, ratings, options)
    with_titles, model = titles_for(ratings.items, options), fitted()
    if not (model.predicts_ratings or options.no_clip):
        raise InputError("this model only ranks items: use recommend, or --no-clip for its scores")
    predictions = model.predict(pairs.users.ids, pairs.items.ids, clip=not options.no_clip)
    rows, columns = model.scorer.locate(pairs.users.ids, pairs.items.ids)
    table = Table({"user": pairs.users.typed, "item": pairs.items.typed, "prediction": predictions})
    write([with_titles(table, pairs.items.ids)], options)
    unknown = int(np.count_nonzero((rows | columns) < 0))
    note_count(unknown, "pairs with an unknown user or item, predicted from averages")


def _pairs_in(path: str, ratings: Ratings, options: Namespace) -> Pairs:
    return read_pairs(path, ratings, options.encoding, options.user, options.item)


def _source(options: Namespace) -> tuple[Ratings, Callable[[], Model[Any]]]:
    """Ratings with the ids to be served, and the slow step: so other files are checked first."""
    check_files(options)
    if is_archive(options.ratings):
        refuse_model_options(options)
        model = load(options.ratings)
        training = model.ratings
    else:
        choice = Choice(options)
        training = ratings_in(options.ratings, options)
        model = choice.model(training)
    if not options.new_ratings:
        return training, lambda: _fitted(model, training)
    newcomers = ratings_in(options.new_ratings, options, like=training, new_users=True)

    def folded_in() -> Model[Any]:
        served = _fitted(model, training).fold_in(newcomers)
        note_count(served.ignored_ratings, "new ratings of unknown items, ignored")
        return served

    return newcomers.on_items(training.items), folded_in


def _fitted(model: Model[Any], ratings: Ratings) -> Model[Any]:
    if model.settings is model:  # not fitted yet
        model.fit(ratings)
    inner: Any = getattr(model, "inner", model)
    if dropped := getattr(inner, "ignored_nodes", None):
        note_count(dropped.users + dropped.items, "nodes of the graphs without ratings, dropped")
    if getattr(inner, "rank", None) == "auto":
        note(f"validation chose rank {inner.chosen_rank}")
    return model
