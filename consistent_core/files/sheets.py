"""Columns of a file, fetched through DuckDB as numbers or as codes into their distinct texts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from consistent_core.errors import InputError
from consistent_core.runtime.arrays import Array


@dataclass(frozen=True)
class Coded:
    """A column of text: row k holds texts[codes[k]]. A blank cell is ""."""

    texts: list[str]
    codes: Array

    def __len__(self) -> int:
        return self.codes.size

    def __getitem__(self, keep: Array) -> "Coded":
        """The rows where `keep`, with only the texts that they hold."""
        codes = self.codes[keep]
        used = np.zeros(len(self.texts), bool)
        used[codes] = True
        texts = [text for text, stays in zip(self.texts, used.tolist(), strict=True) if stays]
        return Coded(texts, (used.cumsum() - 1).astype(np.uint32)[codes])

    def renamed(self, texts: Iterable[str]) -> "Coded":
        """The column with another text for each of its own. Equal ones merge."""
        numbers: dict[str, int] = {}
        merged = np.array([numbers.setdefault(text, len(numbers)) for text in texts], np.uint32)
        return Coded(list(numbers), merged[self.codes])

    def first_row(self, text: str) -> int:
        return int((self.codes == self.texts.index(text)).argmax())


Column = Coded | Array  # an array is masked where a cell is blank


class Sheet(ABC):
    """The rows of data in a file."""

    name: str
    header: list[str]  # empty if there is none
    width: int
    used: list[int]  # the columns that hold data
    is_typed: bool  # whether the file tells text from integers

    @abstractmethod
    def read(
        self, ids: Sequence[int], numbers: Sequence[int] = (), texts: Sequence[int] = ()
    ) -> list[Column]:
        """The columns at these positions: those of ids, then of numbers, then of texts."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a row is, for messages."""

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.place(row)}: {problem}")


def blank_cells(column: Column) -> Array | None:
    """Which cells are blank, or None if none is."""
    if isinstance(column, Coded):
        return column.codes == column.texts.index("") if "" in column.texts else None
    return np.ma.getmaskarray(column) if np.ma.is_masked(column) else None


def fetch(connection: Any, source: str, cells: Sequence[tuple[str, str]]) -> list[Column]:
    """A column for each (expression, SQL type) over `source`, which is scanned once."""
    texts = [k for k, (_, kind) in enumerate(cells) if kind == "varchar"]
    casts = [f"{cell}::{kind}" for cell, kind in cells]
    for k in texts:
        casts[k] = f"coalesce({casts[k]}, '')"
    query = f"select {', '.join(f'{cast} as v{k}' for k, cast in enumerate(casts))} from {source}"
    if not texts:
        return list(connection.sql(query).fetchnumpy().values())
    connection.execute(f"create temp table cells as {query}")
    distinct: dict[int, list[str]] = {k: [] for k in texts}
    outputs = [f"v{k}" for k in range(len(cells))]
    for k in texts if connection.sql("from cells limit 1").fetchall() else []:
        connection.execute(f"drop type if exists codes{k}")
        connection.execute(f"create type codes{k} as enum (select distinct v{k} from cells)")
        listed = connection.sql(f"select unnest(enum_range(null::codes{k})) as texts")
        distinct[k] = listed.fetchnumpy()["texts"].tolist()
        outputs[k] = f"enum_code(v{k}::codes{k})::uinteger"
    arrays = connection.sql(f"select {', '.join(outputs)} from cells").fetchnumpy().values()
    connection.execute("drop table cells")
    return [
        Coded(distinct[k], array.astype(np.uint32, copy=False)) if k in texts else array
        for k, array in enumerate(arrays)
    ]
