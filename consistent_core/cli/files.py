"""The files that a command's options name."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from typing import Any

from consistent_core.cli.messages import note, note_count, summary
from consistent_core.data.columns import roles_by_name
from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.files.accounts import Account
from consistent_core.files.features import read_features
from consistent_core.files.layout import ratings_layout
from consistent_core.files.matching import Tell
from consistent_core.files.matrices import Matrix
from consistent_core.files.options import Choice, Reading
from consistent_core.files.ratings import ratings_of
from consistent_core.files.sheets import Sheet, named
from consistent_core.files.side_files import (
    IdList,
    Pairs,
    read_graph,
    read_ids,
    read_names,
    read_pairs,
)
from consistent_core.files.sources import EncodingError
from consistent_core.files.tables import open_table
from consistent_core.files.writing import check_output, write_tables
from consistent_core.runtime.arrays import Array
from consistent_core.storage.archive import is_archive

_INPUTS = (
    "ratings pairs test new_ratings users items exclude names user_graph item_graph item_features"
)
_OUTPUTS = "output judges residuals report"
_COLUMNS = ("user", "item", "rating", "time")


def check_files(options: Namespace) -> None:
    """Refuse, before any long work, a missing input or an output that would lose something."""
    inputs, outputs = _given(options, _INPUTS), _given(options, _OUTPUTS)
    if inputs.count("-") > 1:
        raise InputError("only one file can be read from standard input (-)")
    for path in inputs:
        if path != "-":
            os.stat(path)
    if getattr(options, "output", None) is None:
        outputs.append("-")
    for output in outputs:
        check_output(output, inputs)
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise InputError("two outputs name the same file")


def table_in(path: str, options: Namespace, strict: bool = True) -> Sheet | Matrix:
    """The file as named columns or as a matrix, by the reading options."""
    if is_archive(path):
        raise InputError(f"{path} is a saved model, and this needs a file of ratings")
    given = {f.name: getattr(options, f.name) for f in fields(Reading) if f.name != "strict"}
    names = [getattr(options, key, None) for key in (*_COLUMNS, "judge", "entry")]
    strict = strict and not (options.skip and _given(options, "new_ratings"))  # it may be for that
    return open_table(path, Reading(**given, strict=strict), partial(ratings_layout, names=names))


def ratings_in(
    path: str, options: Namespace, like: Ratings | None = None, new_users: bool = False
) -> Ratings:
    """The ratings of the command, or with `like` those of a second file. Says what was read."""
    table = table_in(path, options, strict=like is None)
    choices = _choices(table.header if isinstance(table, Sheet) else [], options, like is not None)
    ratings, account = ratings_of(table, choices, options.duplicates, like, new_users, _about(path))
    summary(account.line(ratings) + f"; in {table.name}" * (like is not None))
    note_twins(ratings)
    return ratings


def note_twins(ratings: Ratings) -> None:
    for ids in filter(lambda ids: ids.are_text, (ratings.users, ratings.items)):
        plain = {text.casefold().strip().removesuffix(".0") for text in ids.values}
        text = f"{ids.axis} ids that differ only in case, padding or a final .0, and stay apart"
        note_count(len(ids) - len(plain), text)


def say_loaded(path: str, ratings: Ratings) -> None:
    summary(f"{Account().line(ratings)}; in the saved model {path}")


def pairs_in(path: str, ratings: Ratings, options: Namespace) -> Pairs:
    return read_pairs(path, ratings, options.encoding, options.user, options.item, _about(path))


def ids_in(path: str, ids: Ids, options: Namespace) -> IdList:
    return read_ids(path, ids, options.encoding, _about(path))


def graph_in(path: str, ids: Ids, options: Namespace) -> tuple[Array, Array, Array]:
    return read_graph(path, ids, options.encoding, _about(path))


def features_in(path: str, items: Ids, options: Namespace) -> tuple[Array, Any]:
    encoding = (
        getattr(options, "names_encoding", None)
        if path == getattr(options, "names", None)
        else None
    )
    return read_features(path, items, encoding or options.encoding, _about(path))


def titles_for(items: Ids, options: Namespace) -> Callable[..., Table]:
    """A function that adds a title, if --names asks for it, for these item ids to a table."""
    path, encoding = options.names, options.names_encoding or options.encoding
    try:
        names = path and read_names(path, items, encoding, _about(path))
    except EncodingError as error:
        raise InputError(str(error).replace("encoding= (--encoding)", "--names-encoding")) from None

    def with_titles(table: Table, ids: Array) -> Table:
        return Table({**table.columns, "title": names(ids)}) if names else table

    return with_titles


def write(tables: Iterable[Table], options: Namespace) -> None:
    write_tables(tables, options.output, options.raw)


def _choices(header: list[str], options: Namespace, is_second: bool) -> dict[str, Choice]:
    """The column options that are meant for this file: each must suit one of the two, not both."""
    choices: dict[str, Choice] = {role: getattr(options, role) for role in _COLUMNS}
    first, usual = getattr(options, "first_header", None), roles_by_name(header)
    has_second = bool(_given(options, "test new_ratings"))
    if not is_second:
        options.first_header = header
    for role, choice in choices.items():
        if not isinstance(choice, str) or named(header, choice) is not None:
            continue
        if not is_second:
            is_other = has_second and role in usual and not choice.isdecimal() and choice != "none"
            choices[role] = None if is_other else choice
        elif first is None:  # of a saved model, so the options are for this file alone
            choices[role] = None if role == "time" and not choice.isdecimal() and header else choice
        elif (place := named(first, choice)) is not None:
            choices[role] = None if header or role == "time" else place
        elif choice.isdecimal() and header != first and len(usual) > 1:
            choices[role] = None
    return choices


def _about(path: str) -> Tell:
    return lambda text: note(f"{path}: {text}")


def _given(options: Namespace, names: str) -> list[str]:
    return [path for name in names.split() if (path := getattr(options, name, None)) is not None]
