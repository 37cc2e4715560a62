"""Files that go with the ratings: pairs to predict, lists of ids, titles and graphs.

Their ids mean what they mean in the ratings, whatever type the file alone would give them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, takewhile

import numpy as np
import scipy.sparse

from consistent_core.data.columns import plain_name, roles_by_name
from consistent_core.data.ids import Ids, factorize
from consistent_core.data.ratings import Ratings
from consistent_core.errors import InputError
from consistent_core.files.cells import are_known, as_ids, as_numbers, matching
from consistent_core.files.delimited import TextSheet
from consistent_core.files.layout import (
    DELIMITERS,
    Layout,
    best_delimiters,
    find_layout,
    first_lines,
)
from consistent_core.files.matrices import read_matrix_market, read_npz
from consistent_core.files.parquet import ParquetSheet
from consistent_core.files.roles import Choice, find_columns, named_columns
from consistent_core.files.rows import WHOLE_LINE, Row, is_number, split_rows
from consistent_core.files.sheets import Coded, Column, Sheet
from consistent_core.files.sources import FilePath, Source, opened
from consistent_core.runtime.arrays import Array

_TITLE_NAMES = ("title", "name", "label")
_WEIGHT_NAMES = ("weight", "trust", "similarity", "strength", "value", "score")
_OTHER_NAMES = {"id", "ids", "source", "target", "from", "to", "truster", "trustor", "trustee"}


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


@dataclass(frozen=True)
class Names:
    """Call it with item ids for their titles, or "" where there is none."""

    items: Ids
    titles: Array  # by position in `items`, and a last one for unknown ids

    def __call__(self, ids: Array) -> Array:
        return self.titles[self.items.positions(ids)]


def read_pairs(
    path: FilePath,
    like: Ratings,
    encoding: str | None = None,
    user: Choice = None,
    item: Choice = None,
) -> Pairs:
    """The (user, item) pairs in the columns so named, or else in the first two.

    `user` and `item` chose the ratings' columns. If they are names, this file may use them too.
    """
    known, given = (like.users, like.items), {"user": user, "item": item}
    own = {role: c for role, c in given.items() if isinstance(c, str) and not c.isdigit()}
    with opened(path) as source:
        sheet = _sheet(source, known, 2, encoding, own.values())
        choices = dict.fromkeys(given) | named_columns(sheet.header, dict.fromkeys(given) | own)
        names = sheet.header if any(k is not None for k in choices.values()) else []
        users, items = sheet.read(find_columns(sheet.name, names, sheet.used, choices))
        return Pairs(_id_list(sheet, users, like.users), _id_list(sheet, items, like.items))


def read_ids(path: FilePath, ids: Ids, encoding: str | None = None) -> IdList:
    """One id a line, or the column named for the axis of `ids`, or else the first column."""
    with opened(path) as source:
        sheet = _sheet(source, [ids], 1, encoding)
        (column,) = sheet.read([_id_column(sheet, ids)])
        return _id_list(sheet, column, ids)


def read_names(path: FilePath, items: Ids, encoding: str | None = None) -> Names:
    """Titles from the column so named, or else from the first beside the ids."""
    with opened(path) as source:
        sheet = _sheet(source, [items], 2, encoding)
        key = _id_column(sheet, items)
        if sheet.header and plain_name(sheet.header[key]).endswith(_TITLE_NAMES):
            key = sheet.used[0]
        others = [k for k in sheet.used if k != key]
        ids, texts = sheet.read([key], texts=[_named(sheet, others, _TITLE_NAMES)])
        assert isinstance(texts, Coded)
        positions = items.positions(_id_list(sheet, ids, items).ids)
        rows = np.flatnonzero(positions >= 0)
        if not rows.size:
            raise InputError(
                f"no id in {sheet.name} is among the ratings', such as {items.name(0)}"
            )
        codes = np.full(len(items) + 1, len(texts.texts))
        codes[positions[rows]] = texts.codes[rows]
        if (clashes := rows[codes[positions[rows]] != texts.codes[rows]]).size:
            item = items.name(positions[clashes[0]])
            raise sheet.error(int(clashes[0]), f"{item} has another title in another row")
        return Names(items, np.array([*texts.texts, ""], object)[codes])


def read_graph(path: FilePath, ids: Ids, encoding: str | None = None) -> tuple[Array, Array, Array]:
    """Edges as (ids, ids, weights), from two columns of ids and perhaps one of weights.

    A square matrix, in a Matrix Market or SciPy `.npz` file, is indexed by integer id.
    """
    with opened(path) as source:
        if source.format in ("npz", "mtx"):
            return _matrix_edges(source, ids, encoding)
        sheet = _sheet(source, [ids, ids], 2, encoding)
        weighted = [_named(sheet, sheet.used[2:], _WEIGHT_NAMES)] if sheet.used[2:] else []
        starts, ends, *weights = sheet.read(sheet.used[:2], weighted)
        nodes = _id_list(sheet, starts, ids).ids, _id_list(sheet, ends, ids).ids
        if weights:
            return *nodes, as_numbers(weights[0], "weight", sheet.error)
        return *nodes, np.ones(nodes[0].size)


def _matrix_edges(source: Source, ids: Ids, encoding: str | None) -> tuple[Array, Array, Array]:
    matrix = read_npz(source) if source.format == "npz" else read_matrix_market(source, encoding)
    if isinstance(matrix, dict) or len(set(matrix.shape)) != 1 or matrix.ndim != 2:
        raise InputError(f"{source.name} must hold one square sparse matrix to be a graph")
    edges = scipy.sparse.coo_array(matrix)
    nodes, codes = np.unique(np.concatenate([edges.row, edges.col]), return_inverse=True)
    starts, ends = np.split(matching(nodes.astype(np.int64), ids)[codes], 2)
    return starts, ends, edges.data


def _id_list(sheet: Sheet, column: Column, known: Ids) -> IdList:
    own, codes = as_ids(column, known.axis, sheet.error, sheet.is_typed)
    return IdList(own.values[codes], matching(own.values, known)[codes])


def _id_column(sheet: Sheet, ids: Ids) -> int:
    names = [plain_name(name) for name in sheet.header]
    column = roles_by_name(names).get(ids.axis, sheet.used[0])
    if "id" in names and not names[column].endswith(("id", ids.axis)):
        return names.index("id")
    return column


def _named(sheet: Sheet, columns: Sequence[int], endings: tuple[str, ...]) -> int:
    """The first of `columns` whose name has one of the `endings`, or else the first."""
    named = (k for k in columns if sheet.header and plain_name(sheet.header[k]).endswith(endings))
    return next(named, columns[0])


def _sheet(
    source: Source,
    known: Sequence[Ids],
    least: int,
    encoding: str | None,
    names: Iterable[str] = (),
) -> Sheet:
    """The rows of a file with at least `least` columns, whose first ones are ids of `known`."""
    sheet: Sheet
    if source.format == "parquet":
        sheet = ParquetSheet(source)
    elif source.format == "text":
        source.decode(encoding)
        layout = _layout(source, known, least, _OTHER_NAMES.union(map(plain_name, names)))
        if not layout.body:
            raise InputError(f"{source.name} has no rows of data")
        sheet = TextSheet(source, layout)
    else:
        raise InputError(f"{source.name} must be delimited text or Parquet")
    if len(sheet.used) < least:
        raise InputError(f"{source.name} must have at least {least} columns, but has only one")
    return sheet


def _layout(source: Source, known: Sequence[Ids], least: int, names: set[str]) -> Layout:
    """Ids may look like anything, so those of the ratings are the evidence."""
    lines = first_lines(source)
    splits = {mark: list(split_rows(lines, mark)) for mark in (WHOLE_LINE, *DELIMITERS)}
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

    delimiter = best_delimiters(lines, fits, list(splits) if least == 1 else DELIMITERS)[0]
    rows = splits[delimiter]
    if sum(map(fits, splits[WHOLE_LINE])) >= max(1, sum(map(fits, rows))):
        delimiter, rows = WHOLE_LINE, splits[WHOLE_LINE]
    layout = find_layout(lines, delimiter, is_header, is_data)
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
