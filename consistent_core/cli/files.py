"""The files that a command's options name."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any

from consistent_core.data.ids import Ids
from consistent_core.data.ratings import Ratings
from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.files.ratings import read_ratings
from consistent_core.files.side_files import read_names
from consistent_core.files.writing import check_output, write_tables
from consistent_core.runtime.arrays import Array
from consistent_core.storage.archive import is_archive

_INPUTS = "ratings pairs test new_ratings users items exclude names user_graph item_graph"
_OUTPUTS = "output judges residuals"
_READING = "user item rating duplicates wide encoding delimiter header decimal"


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


def ratings_in(path: str, options: Namespace, **more: Any) -> Ratings:
    if is_archive(path):
        raise InputError(f"{path} is a saved model, and this needs a file of ratings")
    return read_ratings(path, **{key: getattr(options, key) for key in _READING.split()}, **more)


def titles_for(items: Ids, options: Namespace) -> Callable[..., Table]:
    """A function that adds a title, if --names asks for it, for these item ids to a table."""
    names = options.names and read_names(options.names, items, options.encoding)

    def with_titles(table: Table, ids: Array) -> Table:
        return Table({**table.columns, "title": names(ids)}) if names else table

    return with_titles


def write(tables: Iterable[Table], options: Namespace) -> None:
    write_tables(tables, options.output, options.raw)


def _given(options: Namespace, names: str) -> list[str]:
    return [path for name in names.split() if (path := getattr(options, name, None)) is not None]
