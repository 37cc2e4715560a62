"""Opening a file, or a folder of parts, as a table or a matrix."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from consistent_core.data.conversion import as_table
from consistent_core.data.layouts import may_be_triples
from consistent_core.errors import InputError
from consistent_core.files.arrow import from_texts
from consistent_core.files.delimited import TextSheet
from consistent_core.files.layout import Layout, first_lines, first_rows
from consistent_core.files.matrices import Matrix, read_matrix_market, read_npz
from consistent_core.files.options import Reading, option
from consistent_core.files.rows import listed
from consistent_core.files.sheets import Kinds, Sheet
from consistent_core.files.sources import FilePath, Source, sources_at
from consistent_core.files.typed import ArraySheet, JsonSheet, ParquetSheet
from consistent_core.files.workbooks import sheet_as_text

FindLayout = Callable[[Source, Reading], Layout]

_PART_NUMBER = re.compile(r"[0-9a-f]{8}-[-0-9a-f]{27}|[0-9a-f]{16,}|\d+")


def open_table(path: FilePath, reading: Reading, layout: FindLayout) -> Sheet | Matrix:
    """What is at `path`. Only its first rows are read, and layout(...) says how a text has them."""
    sources = sources_at(path, reading.encoding)
    if reading.sheet is not None and reading.strict and sources[0].format != "workbook":
        raise InputError(f"{sources[0].name} is no workbook, so it has no sheet {reading.sheet!r}")
    if path != "-" and os.path.isdir(path):
        return Parts(path, sources, reading, layout)
    return _opened(sources[0], reading, layout)


def _opened(source: Source, reading: Reading, layout: FindLayout) -> Sheet | Matrix:
    match source.format:
        case "parquet":
            return ParquetSheet(source, reading)
        case "json":
            return JsonSheet(source, reading)
        case "mtx":
            return Matrix(source.name, read_matrix_market(source), reading)
        case "npz":
            kind = ArraySheet if isinstance(data := read_npz(source), dict) else Matrix
            if isinstance(data, np.ndarray) and not reading.wide and may_be_triples(as_table(data)):
                raise InputError(
                    f"{source.name} may hold ids with their ratings: if so, save them as arrays "
                    f"user, item and rating, and for users by items, give {option('wide', True)}"
                )
            return kind(source.name, data, reading)
        case "workbook":
            source = sheet_as_text(source, reading)
            reading = replace(reading, delimiter=",", decimal=None)
    return TextSheet(source, layout(source, reading), reading)


class Parts(Sheet):
    """The files of a folder as one table. A folder such as `day=3` adds a column at the end."""

    def __init__(
        self, path: FilePath, sources: list[Source], reading: Reading, layout: FindLayout
    ) -> None:
        self.name, self._rows = os.fspath(path), list[int]()
        names = [Path(source.name).relative_to(path).as_posix() for source in sources]
        self._keys = [dict(re.findall(r"([^/=]+)=([^/]*)/", name)) for name in names]
        alike = len({_PART_NUMBER.sub("", os.path.basename(name)) for name in names}) == 1
        # Spark also saves parts that hold nothing but the header.
        first = next((s for s in sources if len(s.start.strip().splitlines()) > 1), sources[0])
        if isinstance(opened := _opened(first, reading, layout), Matrix):
            raise InputError(f"{self.name} holds matrices, and not parts of a table: name a file")
        self._first = opened

        def like_first(source: Source, _: Reading) -> Layout:
            model = self._first.layout
            rows = first_rows(first_lines(source), model.delimiter, reading.header or 1)
            header = model.header and model.header.cells
            heads = [k for k, row in enumerate(rows) if row.cells == header]
            if heads or (alike and not (model.header and layout(source, reading).header)):
                return replace(model, body=rows[heads[0] + 1 :] if heads else rows)
            return replace(model, header=None, body=[])

        same = len({source.format for source in sources}) == 1
        self._parts: list[Any] = [
            self._first if s is first else _opened(s, reading, like_first) for s in sources if same
        ]
        self.header = self._first.header
        same = same and all(part.header == self.header for part in self._parts)
        if not (same and (alike or self.header)):
            raise InputError(f"{listed(names)} in {self.name} are not parts of one table: name one")
        self.is_typed, self.quoted_spaces = self._first.is_typed, set()
        self.layout, self.reading = self._first.layout, self._first.reading
        self.sample, self.index = list(self._first.sample), self._first.index
        self._width = len(self.sample)
        for key in self._keys[0] if self.header else ():
            if key not in self.header:
                self.header = [*self.header, key]
                self.sample.append([keys.get(key, "") for keys in self._keys])

    def chunks(self, kinds: Kinds) -> list[list[Any]]:
        stored = {k: kind for k, kind in kinds.items() if k < self._width} or {0: "text"}
        columns, self._rows = {k: list[Any]() for k in kinds}, []
        for number, part in enumerate(self._parts):
            part.quoted_spaces = self.quoted_spaces
            found = dict(zip(stored, part.chunks(stored), strict=True))
            self._rows.append(rows := sum(map(len, next(iter(found.values())))))
            for k in kinds:
                if k not in found:
                    key = from_texts([text := unquote(self.sample[k][number])])
                    key = key.cast("int64") if re.fullmatch(r"0|[1-9][0-9]{0,17}", text) else key
                    found[k] = [pa.repeat(key[0], rows)]
                columns[k] += found[k]
        return list(columns.values())

    def place(self, row: int) -> str:
        for part, rows in zip(self._parts, self._rows, strict=True):
            if row < rows:
                return part.place(row)
            row -= rows
        return self.name
