"""Tables whose columns have types: Parquet, JSON Lines, and arrays. A text "7" stays text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from consistent_core.errors import InputError
from consistent_core.files.arrow import from_numbers
from consistent_core.files.layout import first_lines
from consistent_core.files.matrices import reading_as
from consistent_core.files.options import Reading
from consistent_core.files.rows import shortened
from consistent_core.files.sheets import Kinds, Sheet
from consistent_core.files.sources import Source
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.memory import require_memory
from consistent_core.runtime.threads import run_tasks, thread_count

_SAMPLE, _PIECE, _BYTES_PER_CELL = 50, 1 << 22, 20
_JSON_TYPES = {str: "string", float: "double", int: "int64", bool: "bool"}


class ArraySheet(Sheet):
    def __init__(self, name: str, arrays: dict[str, Array], reading: Reading) -> None:
        self.name, self.header, self.reading = name, list(arrays), reading
        self._arrays = list(arrays.values())
        self.sample = [list(map(str, array.ravel()[:_SAMPLE])) for array in self._arrays]

    def chunks(self, kinds: Kinds) -> list[list[Any]]:
        with reading_as(self.name, "columns of one length"):
            table = pa.table({str(k): self._arrays[k] for k in kinds})
        return [column.chunks for column in table]


class ParquetSheet(Sheet):
    """The index of a pandas frame comes first, as it would in the frame's CSV file."""

    def __init__(self, source: Source, reading: Reading) -> None:
        self.name, self._source, self.reading = source.name, source, reading
        with self._file() as file:
            names, self._rows = file.schema_arrow.names, file.metadata.num_rows
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            first = next(file.iter_batches(_SAMPLE, use_threads=False), None)
        # A range is described and not stored.
        index = [
            f for f in index if f in names or (type(f) is dict and (f["name"] or reading.wide))
        ]
        self._fields = index + [name for name in names if name not in index]
        self.index = range(len(index))
        self.header = [str(f["name"] or "") if type(f) is dict else f for f in self._fields]
        self.header = ["" if name.startswith("__index_level_") else name for name in self.header]
        columns = (self._column(f, first)[:_SAMPLE] if first else None for f in self._fields)
        self.sample = [_as_texts(column) for column in columns]

    def chunks(self, kinds: Kinds) -> list[list[Any]]:
        require_memory(_BYTES_PER_CELL * self._rows * len(kinds), f"reading {self.name}")
        fields = [self._fields[k] for k in kinds]
        with self._file() as file:
            table = file.read([f for f in fields if type(f) is str], use_threads=thread_count() > 1)
        return [self._column(field, table).chunks for field in fields]

    def _column(self, field: Any, table: Any) -> Any:
        if type(field) is str:
            return table[field]
        labels = field["start"] + field["step"] * np.arange(self._rows)
        return pa.chunked_array([from_numbers(labels)])

    @contextmanager
    def _file(self) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with self._source.open() as stream, reading_as(self.name, "Parquet"):
            yield ParquetFile(stream, pre_buffer=False)


def _as_texts(column: Any) -> list[str]:
    try:
        return [] if column is None else [text or "" for text in column.cast("string").to_pylist()]
    except pa.ArrowException:
        return ["?"]


def _usual_type(values: list[Any]) -> type:
    types = [kind for kind in map(type, values) if kind in _JSON_TYPES]
    usual = max(_JSON_TYPES, key=types.count)
    return float if usual is int and float in types else usual


class JsonSheet(Sheet):
    """An object on each line. The first ones give the names and the types of the columns."""

    def __init__(self, source: Source, reading: Reading) -> None:
        self.name, self._source, self.reading = source.name, source, reading
        head = first_lines(source).count("\n") + 1
        records = [self._record(*line) for line in islice(self._lines(), head)]
        self.header = list(dict.fromkeys(key for record in records for key in record))
        values = [[record.get(key) for record in records] for key in self.header]
        self.sample = [["" if value is None else str(value) for value in cells] for cells in values]
        self._types = list(map(_usual_type, values))

    def chunks(self, kinds: Kinds) -> list[list[Any]]:
        from pyarrow.json import ParseOptions, ReadOptions, read_json

        types = {self.header[k]: self._types[k] for k in kinds}
        types |= {
            self.header[k]: float for k in kinds if (kinds[k], self._types[k]) == ("number", int)
        }
        schema = pa.schema({name: _JSON_TYPES[kind] for name, kind in types.items()})
        options = ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")

        def parse(piece: bytes) -> Any:
            whole = ReadOptions(use_threads=False, block_size=len(piece))
            return read_json(pa.BufferReader(piece), whole, options)

        tables, pieces = [], filter(bytes.strip, self._source.pieces(_PIECE))
        try:
            while batch := list(islice(pieces, thread_count())):
                tables += run_tasks(parse, batch)
        except pa.ArrowInvalid as error:
            for number, line in self._lines():
                record = self._record(number, line)
                for name, kind in types.items():
                    found = type(record.get(name))
                    if found not in (kind, type(None)) and (kind, found) != (float, int):
                        problem = f"{name!r} is not of the type {_JSON_TYPES[kind]}, as others are"
                        raise InputError(f"{self._shown(number, line)}: {problem}") from None
            raise InputError(f"cannot read {self.name} as JSON Lines: {error}") from None
        return [[chunk for table in tables for chunk in table[name].chunks] for name in types]

    def place(self, row: int) -> str:
        return self._shown(*next(islice(self._lines(), row, None), (row + 1, "")))

    def _shown(self, number: int, line: str) -> str:
        return f"{self.name}, line {number} ({shortened(line)})"

    def _lines(self) -> Iterator[tuple[int, str]]:
        pieces = map(bytes.decode, self._source.pieces(_PIECE >> 6))
        lines = (line.strip() for piece in pieces for line in piece.removesuffix("\n").split("\n"))
        return ((number, line) for number, line in enumerate(lines, 1) if line)

    def _record(self, number: int, line: str) -> dict[str, Any]:
        try:
            return {**json.loads(line, parse_constant=int)}
        except (ValueError, TypeError, RecursionError):
            problem = "JSON is read only as JSON Lines, a whole object on each line, without NaN"
            raise InputError(f"{self._shown(number, line)}: {problem}") from None
