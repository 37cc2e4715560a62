"""A table in any format, whose columns come as numbers or as codes into their distinct texts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from consistent_core.data.columns import plain_name, roles_by_name
from consistent_core.data.times import as_times
from consistent_core.errors import InputError
from consistent_core.files.arrow import to_numbers
from consistent_core.files.options import Choice, Reading, option
from consistent_core.files.rows import MISSING_MARKS, listed
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.threads import run_tasks

Kinds = Mapping[int, str]
"""What to read each column as: "id", "number", "time" or "text"."""


@dataclass(frozen=True)
class Coded:
    """A column of text: row k holds texts[codes[k]]. A blank cell is ""."""

    texts: list[str]
    codes: Array

    def __len__(self) -> int:
        return self.codes.size

    def __getitem__(self, keep: Array) -> "Coded":
        """The rows where `keep`, with only the texts that they hold."""
        codes, used = self.codes[keep], np.zeros(len(self.texts), bool)
        used[codes] = True
        return Coded(list(compress(self.texts, used)), (used.cumsum() - 1).astype(np.uint32)[codes])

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
    reading: Reading
    header: list[str]  # empty if there is none
    sample: list[list[str]]  # the first cells of each column, as text
    is_typed = True  # whether the file tells text from integers
    quoted_spaces: set[str]  # if it does not, the cells that keep the spaces around them
    index: Sequence[int] = ()  # the columns that pandas saved as the rows' labels
    layout: Any = None  # of a text
    last_is_text = False  # if so, a text's surplus cells belong to its last column

    @abstractmethod
    def chunks(self, kinds: Kinds) -> list[list[Any]]:
        """Each of these columns as Arrow arrays, which need not be of one type."""

    def place(self, row: int) -> str:
        """Where a row is, for messages."""
        return f"{self.name}, row {row + 1:,}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

    def read(self, kinds: Kinds) -> list[Column]:
        """These columns, in one pass over the file."""
        chunks, wanted = self.chunks(kinds), list(kinds.items())

        def gather(k: int) -> Column:
            parts, chunks[k] = chunks[k], []  # frees each column's parts as soon as they are joined
            try:
                kind = wanted[k][1]
                column = _joined([_plain(p, kind) for p in parts] if self.is_typed else parts, kind)
            except pa.ArrowException:
                label = self.label(wanted[k][0])
                raise InputError(f"{label} of {self.name} holds neither numbers nor text") from None
            if self.is_typed or not isinstance(column, Coded):
                return column
            kept = self.quoted_spaces  # a byte-order mark is left where files were joined
            texts = [t if t in kept else t.removeprefix("\ufeff").strip() for t in column.texts]
            return column if texts == column.texts else column.renamed(texts)

        columns = run_tasks(gather, range(len(chunks)))
        pa.default_memory_pool().release_unused()  # or it stays beside the matrix
        return columns

    @cached_property
    def used(self) -> list[int]:
        """The columns that are neither blank nor skipped."""
        names = self.header or [""] * len(self.sample)
        if self.reading.strict:
            skips: set[Any] = {self.column(choice, option("skip")) for choice in self.reading.skip}
        else:
            skips = set(map(self.find, self.reading.skip)) - set(roles_by_name(names).values())
        return [k for k, n in enumerate(names) if k not in skips and any([n, *self.sample[k]])]

    def filled(self, column: int) -> list[str]:
        """The first cells of a column, without those that stand for no value."""
        marks = {*MISSING_MARKS, *self.reading.missing}
        return [cell for cell in self.sample[column] if cell.casefold() not in marks]

    def label(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else f"column {column}"

    def find(self, choice: Choice) -> int | None:
        """The column of this name, or at this position."""
        if isinstance(choice, bool) or not isinstance(choice, str | Integral):
            raise InputError(f"expected a column's name or position, not {choice!r}")
        column = named(self.header, choice) if isinstance(choice, str) else None
        if column is None and str(choice).isdecimal() and int(choice) < len(self.sample):
            return int(choice)
        return column

    def column(self, choice: Choice, flag: str) -> int:
        """Like `find`, but an absent column is an error that names the option `flag`."""
        if (column := self.find(choice)) is None:
            names = f"its columns are {listed(self.header)}" if self.header else "it has no header"
            raise InputError(
                f"{self.name} has no column {choice!r} for {flag}, or more than one: {names}; a "
                f"position from 0 to {len(self.sample) - 1} works too"
            )
        return column


def named(names: Sequence[str], name: str) -> int | None:
    """The one column of this name, or else the one that differs only in case and punctuation."""
    matches = [k for k, other in enumerate(names) if other == name] or [
        k for k, other in enumerate(names) if other and plain_name(other) == plain_name(name)
    ]
    return matches[0] if len(matches) == 1 else None


def _joined(parts: list[Any], kind: str) -> Column:
    if not (parts := [part for part in parts if len(part)]):
        return Coded([], np.empty(0, np.uint32))
    types = {str(part.type) for part in parts}
    numeric = all(pa.types.is_integer(p.type) or pa.types.is_floating(p.type) for p in parts)
    if numeric and kind != "text" and not (len(types) > 1 and "uint64" in types):
        dtype = np.float64 if kind == "number" else None
        numbers = np.concatenate(list(map(to_numbers, parts)), dtype=dtype)
        if not any(part.null_count for part in parts):
            return numbers
        nulls = [to_numbers(part.is_null().cast("uint8")) for part in parts]
        return np.ma.masked_array(numbers, np.concatenate(nulls))
    if kind == "time" and len(types) == 1:
        with suppress(InputError):
            return as_times(pa.chunked_array(parts))
    # Of a part that is coded already, only the dictionary is coded again.
    own = [getattr(part, "dictionary", part) for part in parts]
    own = [part.cast("double") if part.type == "float" else part for part in own]
    texts = pa.chunked_array([part.cast("string") for part in own])
    coded = texts.dictionary_encode(null_encoding="encode").chunks
    codes, start = np.empty(sum(map(len, parts)), np.int32), 0
    for part, again in zip(parts, coded, strict=True):
        is_coded = pa.types.is_dictionary(part.type)
        indices = again.indices.take(part.indices) if is_coded else again.indices
        codes[start : (start := start + len(part))] = to_numbers(indices)
    column = Coded(coded[-1].dictionary.to_pylist(), codes.view(np.uint32))  # one serves all
    return column.renamed(text or "" for text in column.texts) if texts.null_count else column


def _plain(part: Any, kind: str) -> Any:
    """A typed file's column without its dictionary, which may hold ids that no row has."""
    if pa.types.is_dictionary(part.type):
        part = part.dictionary_decode()
    if pa.types.is_decimal(part.type) and kind != "number":
        with suppress(pa.ArrowInvalid):
            return part.cast("int64")
    elif pa.types.is_floating(part.type) or (kind == "number" and part.type == "bool"):
        return part.cast("double")
    return part
