"""Files that go with the ratings: pairs to predict, lists of ids, titles and graphs.

Their ids mean what they mean in the ratings, whatever type the file alone would give them.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, takewhile

import numpy as np
import scipy.sparse

from consistent_core.data.columns import find_roles, is_index_name, plain_name, roles_by_name
from consistent_core.data.ids import Ids, factorize
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.cells import as_ids, as_numbers
from consistent_core.files.layout import (
    DELIMITERS,
    Layout,
    best_delimiters,
    find_layout,
    first_lines,
    first_rows,
)
from consistent_core.files.matching import Tell, are_known, matching
from consistent_core.files.matrices import Matrix
from consistent_core.files.options import Choice, Reading
from consistent_core.files.rows import WHOLE_LINE, Row, is_number, is_running, listed
from consistent_core.files.sheets import Coded, Column, Sheet, named
from consistent_core.files.sources import FilePath, Source
from consistent_core.files.tables import open_table
from consistent_core.runtime.arrays import Array

TITLE_NAMES = ("title", "name", "label")
_WEIGHT_NAMES = ("weight", "trust", "similarity", "strength", "value", "score")
_OTHER_NAMES = {"id", "ids", "source", "target", "from", "to", "truster", "trustor", "trustee"}
_WORDS = re.compile(r"(?!NULL$|NA$|\S*\d{3}\S*$).*[^\W\d]")  # not 1995, tt0114709 or 01-Jan-1995


@dataclass(frozen=True)
class IdList:
    """Ids in the order of a file, with any repeats."""

    typed: Array  # as the file has them, for output
    ids: Array  # in the type of the ratings' ids, for a model; see `matching`

    def as_typed(self, ids: Array) -> Array:
        """Any of `self.ids`, such as a column of a model's output, as the file has them."""
        distinct, typed = self._lookup
        return typed[distinct.positions(ids)]

    @cached_property
    def _lookup(self) -> tuple[Ids, Array]:
        distinct, codes = factorize(self.ids, "listed")
        typed = np.empty(len(distinct), self.typed.dtype)
        typed[codes] = self.typed
        return distinct, typed


@dataclass(frozen=True)
class Pairs:
    users: IdList
    items: IdList


def read_pairs(
    path: FilePath,
    like: Ratings,
    encoding: str | None = None,
    user: Choice = None,
    item: Choice = None,
    tell: Tell | None = None,
) -> Pairs:
    """The (user, item) pairs in the columns so named, or else in the first two.

    `user` and `item` chose the ratings' columns. If they are names, this file may use them too.
    """
    known, given = [like.users, like.items], {"user": user, "item": item}
    own = {role: c for role, c in given.items() if isinstance(c, str) and not c.isdigit()}
    sheet = _as_sheet(_opened(path, known, 2, encoding, own.values()), 2)
    chosen = {r: k for r, name in own.items() if (k := named(sheet.header, name)) is not None}
    columns = _id_columns(sheet, 2)[:2]
    if chosen or roles_by_name(sheet.header).keys() & given:
        found, unclear = find_roles(sheet.header, chosen, list(given), sheet.used)
        if unclear or len(set(found.values())) < 2:
            raise InputError(
                f"{sheet.name} has the columns {listed(sheet.header)}: head two user and item"
            )
        columns = [found["user"], found["item"]]
    cells = sheet.read(dict.fromkeys(columns, "id"))
    return Pairs(*(id_list(sheet, *pair, tell) for pair in zip(cells, known, strict=True)))


def read_ids(
    path: FilePath, ids: Ids, encoding: str | None = None, tell: Tell | None = None
) -> IdList:
    """One id a line, or the column named for the axis of `ids`, or else the first column."""
    sheet, key = keyed_sheet(path, ids, 1, encoding)
    return id_list(sheet, sheet.read({key: "id"})[0], ids, tell)


def read_names(
    path: FilePath, items: Ids, encoding: str | None = None, tell: Tell | None = None
) -> Callable[[Array], Array]:
    """A function from item ids to titles, or "": the column so named, or the first of words."""
    sheet, key = keyed_sheet(path, items, 2, encoding)

    def rank(k: int) -> tuple[bool, ...]:
        name, cells = plain_name(sheet.header[k] if sheet.header else ""), sheet.sample[k]
        titled, wordy = name.endswith(TITLE_NAMES), 2 * sum(bool(_WORDS.match(c)) for c in cells)
        usual = titled and "item" in roles_by_name([name])
        best = name == "title", usual, name in TITLE_NAMES, name.endswith("title")
        return *best, titled, wordy >= len(cells)

    column = max((k for k in sheet.used if k != key), key=rank)
    sheet.last_is_text = not sheet.header and column == len(sheet.sample) - 1
    ids, texts = sheet.read({key: "id", column: "text"})
    assert isinstance(texts, Coded)
    positions = items.positions(id_list(sheet, ids, items, tell).ids)
    rows = np.flatnonzero(positions >= 0)
    if not rows.size:
        raise InputError(f"no id in {sheet.name} is among the ratings', such as {items.name(0)}")
    codes = np.full(len(items) + 1, len(texts.texts))
    codes[positions[rows]] = texts.codes[rows]
    if (clashes := rows[codes[positions[rows]] != texts.codes[rows]]).size:
        item = items.name(positions[clashes[0]])
        raise sheet.error(int(clashes[0]), f"{item} has another title in another row")
    titles = np.array([*texts.texts, ""], object)[codes]  # the last is for unknown ids
    return lambda ids: titles[items.positions(ids)]


def read_graph(
    path: FilePath, ids: Ids, encoding: str | None = None, tell: Tell | None = None
) -> tuple[Array, Array, Array]:
    """Edges as (ids, ids, weights), from two columns of ids and perhaps one of weights.

    A square matrix, in a Matrix Market or SciPy `.npz` file, is indexed by integer id.
    """
    if isinstance(table := _opened(path, [ids, ids], 2, encoding), Matrix):
        if len(set(table.cells.shape)) != 1 or table.cells.ndim != 2:
            raise InputError(f"{table.name} must hold one square sparse matrix to be a graph")
        edges = scipy.sparse.coo_array(table.cells)
        nodes, codes = np.unique(np.concatenate([edges.row, edges.col]), return_inverse=True)
        starts, ends = np.split(matching(nodes.astype(np.int64), ids, tell)[codes], 2)
        return starts, ends, edges.data
    sheet = _as_sheet(table, 2)
    first, second, *rest = _id_columns(sheet, 2)
    weighty = [k for k in rest if plain_name(sheet.label(k)).endswith(_WEIGHT_NAMES)] or rest
    *cells, last = sheet.read({first: "id", second: "id"} | dict.fromkeys(weighty[:1], "number"))
    weights = as_numbers(last, "weight", sheet.error, sheet.reading) if rest else np.ones(len(last))
    starts, ends = (id_list(sheet, column, ids, tell).ids for column in [*cells, last][:2])
    return starts, ends, weights


def id_list(sheet: Sheet, column: Column, known: Ids, tell: Tell | None) -> IdList:
    own, codes = as_ids(column, known.axis, sheet.error, sheet.is_typed)
    return IdList(own.values[codes], matching(own.values, known, tell)[codes])


def keyed_sheet(path: FilePath, ids: Ids, least: int, encoding: str | None) -> tuple[Sheet, int]:
    """A table with a row for each id, and the column of the ids."""
    sheet = _as_sheet(_opened(path, [ids], least, encoding), least)

    def rank(k: int) -> tuple[bool, ...]:
        name = plain_name(sheet.label(k))
        usual, is_title = ids.axis in roles_by_name([name]), name.endswith(TITLE_NAMES)
        known = (usual or name == "id") and bool(are_known(sheet.sample[k], ids).any())
        is_id = usual and name.endswith(("id", ids.axis))
        return known and not is_title, known, is_id, name == "id", usual and not is_title

    return sheet, max(_id_columns(sheet, least), key=rank)


def _as_sheet(table: Sheet | Matrix, least: int) -> Sheet:
    if isinstance(table, Matrix):
        raise InputError(f"{table.name} must be a table, not a matrix")
    if len(table.used) < least:
        raise InputError(f"{table.name} must have at least {least} columns, but has only one")
    return table


def _id_columns(sheet: Sheet, least: int) -> list[int]:
    """The columns in use, without the row numbers that pandas and R put first."""
    first = sheet.used[0]
    numbered = sheet.header and is_index_name(sheet.header[first]) and len(sheet.used) > least
    return sheet.used[1:] if numbered and is_running(sheet.sample[first], 1) else sheet.used


def _opened(
    path: FilePath, known: list[Ids], least: int, encoding: str | None, names: Iterable[str] = ()
) -> Sheet | Matrix:
    """A file with at least `least` columns, whose first ones are ids of `known`."""
    layout = partial(_layout, known, least, _OTHER_NAMES.union(map(plain_name, names)))
    return open_table(path, Reading(encoding, strict=False), layout)


def _layout(known: list[Ids], least: int, names: set[str], source: Source, how: Reading) -> Layout:
    """Ids may look like anything, so those of the ratings are the evidence."""
    head = first_lines(source)
    splits = {mark: first_rows(head, mark) for mark in (WHOLE_LINE, *DELIMITERS)}
    cells = list({cell for rows in splits.values() for row in rows for cell in row.cells})
    ids = {cell for axis in known for cell in compress(cells, are_known(cells, axis))}

    def fits(row: Row) -> bool:
        return len(row.cells) >= least and not ids.isdisjoint(row.cells)

    def is_header(row: Row) -> bool:
        roles = roles_by_name(row.cells)
        usual = roles or names & set(map(plain_name, row.cells))
        if len(row.filled) < least or not usual or any(map(is_number, row.cells)):
            return False
        return len(roles) > 1 or ids.isdisjoint(row.cells)

    def is_data(row: Row) -> bool:
        return not ids.isdisjoint(row.cells) or any(map(is_number, row.cells))

    delimiter = how.delimiter or best_delimiters(splits, fits)[0]
    rows = splits[delimiter]
    if not how.delimiter and sum(map(fits, splits[WHOLE_LINE])) >= max(1, sum(map(fits, rows))):
        delimiter, rows = WHOLE_LINE, splits[WHOLE_LINE]
    if rows[1:] and not rows[0].cells[0] and is_running([row.cells[0] for row in rows[1:]], 1):
        return Layout(delimiter, [], rows[0], rows[1:])  # as pandas saves a frame with its index
    layout = find_layout(rows, delimiter, is_header, is_data)
    if not layout.body:
        raise InputError(f"{source.name} has no rows of data")
    if least == 1 and len(layout.body) == 1 and len(ids & set(layout.body[0].cells)) > 1:
        raise InputError(f"{source.name}, {layout.body[0]}: put each id on a line of its own")
    titles = list(takewhile(lambda row: len(row.filled) < least, layout.titles))
    if titles == layout.titles or (layout.header and len(roles_by_name(layout.header.cells)) > 1):
        return layout
    # Rows of unknown ids are data too, unless the first has a word above a column of numbers.
    first, *rest = rows[len(titles) :]
    numbers = [k for k in range(len(known), len(first.cells)) if is_number(rest[0].cell(k))]
    if least > 1 and any(map(first.cell, numbers)):
        return Layout(delimiter, titles, first, rest)
    return Layout(delimiter, titles, None, [first, *rest])
