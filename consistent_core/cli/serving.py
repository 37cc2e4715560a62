"""The commands that fit or load one model and serve from it."""

from argparse import Namespace
from collections.abc import Callable, Iterator

import numpy as np

from consistent_core.cli.choice import Choice
from consistent_core.cli.files import check_files, ids_in, pairs_in, ratings_in, titles_for, write
from consistent_core.cli.messages import note, note_count
from consistent_core.cli.source import fitted, loaded, source_of
from consistent_core.data.tables import Table
from consistent_core.errors import InputError, check_number
from consistent_core.models.top_n import TopN
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.permissions import as_private_as
from consistent_core.storage.archive import is_archive


def fit(options: Namespace) -> None:
    if options.output == "-":
        raise InputError("a model is saved to a file, not to standard output")
    choice = Choice(options)
    check_files(options)
    ratings = ratings_in(options.ratings, options)
    model = fitted(choice.model(ratings), ratings)
    with as_private_as(options.ratings, *choice.files.values()):
        model.save(options.output, lists=not options.no_lists)
    note(f"saved a model of {ratings.nnz:,} ratings, which the file contains, to {options.output}")


def recommend(options: Namespace) -> None:
    check_number("--familiarity", options.familiarity)
    source = source_of(options)
    users = ids_in(options.users, source.ratings.users, options) if options.users else None
    items = ids_in(options.items, source.ratings.items, options) if options.items else None
    pairs = pairs_in(options.exclude, source.ratings, options) if options.exclude else None
    with_titles = titles_for(source.ratings.items, options)
    batches = source.fitted().recommend_batches(
        users and users.ids,
        options.n,
        items and items.ids,
        pairs and (pairs.users.ids, pairs.items.ids),
        options.familiarity,
        options.reasons,
    )

    def tables() -> Iterator[Table]:
        rows = 0
        for top in batches:
            rows += len(top)
            if users:
                top.columns["user"] = users.as_typed(top.user)
            if options.reasons:
                top.columns["because"] = _masked(top.because, top.item)
            yield _titled(top, with_titles, "because")
        note_count(top.unknown_users, "users without ratings, who get popular items")
        if items and top.ignored_items == items.ids.size:
            note(f"the result has no rows: no item of {options.items} is in the ratings")
        elif not rows:
            barred = "rated, or is barred by --exclude from," if pairs else "already rated"
            among = f" of {options.items}" if items else ""
            note(f"the result has no rows: each user has {barred} every item{among}")

    write(tables(), options)


def similar(options: Namespace) -> None:
    check_files(options)
    if is_archive(options.ratings):
        model = loaded(options.ratings)
    else:  # every model gives the same answer, and this one has nothing else to learn
        model = TopN().fit(ratings_in(options.ratings, options))
    known, counts = model.ratings.items, model.scorer.training.counts
    queries = ids_in(options.items, known, options) if options.items else None
    with_titles = titles_for(known, options)
    asked = known.positions(queries.ids) if queries else np.arange(len(known))
    rated = asked[(asked >= 0) & (counts[asked] > 0)]
    table = model.similar_items(known.values[rated], options.n)
    write([_titled(table, with_titles, "query")], options)
    note_count(asked.size - rated.size, "items without ratings, left out")
    if not len(table):
        cause = "there is no other item" if rated.size else "none of --items has ratings"
        note(f"the result has no rows: {cause}")


def predict(options: Namespace) -> None:
    source = source_of(options, for_lists=False)
    if not (source.predicts_ratings or options.no_clip):
        raise InputError(
            "this model only ranks items, as the default for events does: use recommend, or "
            "--no-clip for its scores"
        )
    pairs = pairs_in(options.pairs, source.ratings, options)
    with_titles, model = titles_for(source.ratings.items, options), source.fitted()
    predictions = model.predict(pairs.users.ids, pairs.items.ids, clip=not options.no_clip)
    rows, columns = model.scorer.locate(pairs.users.ids, pairs.items.ids)
    table = Table({"user": pairs.users.typed, "item": pairs.items.typed, "prediction": predictions})
    write([with_titles(table, pairs.items.ids)], options)
    unknown = int(np.count_nonzero((rows | columns) < 0))
    note_count(unknown, "pairs with an unknown user or item, predicted from averages")


def _masked(ids: Array, like: Array) -> Array:
    """Ids or None as masked ids of the type of `like`, so that Parquet keeps integers."""
    absent = np.equal(ids, np.array(None))
    return np.ma.array(np.where(absent, like, ids).astype(like.dtype), mask=absent)


def _titled(table: Table, with_titles: Callable[..., Table], other: str) -> Table:
    """Under --names, with the titles of `item` and of the `other` column of items, if it is there.

    Without reasons `title` follows `score`, so it does with them too.
    """
    columns = with_titles(table, table.item).columns
    if "title" not in columns:
        return table
    first = [*list(columns)[: list(columns).index("score") + 1], "title"]
    columns = {name: columns[name] for name in first} | columns
    if other in columns:
        titles = with_titles(table, np.ma.getdata(table[other])).title
        columns[f"{other}_title"] = np.where(np.ma.getmaskarray(table[other]), "", titles)
    return Table(columns)
