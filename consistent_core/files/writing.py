"""Writing tables as CSV, Parquet or a workbook, in memory that does not grow with them."""

import gzip
import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.files.arrow import from_numbers, from_texts, text_buffers
from consistent_core.files.sources import FilePath
from consistent_core.files.workbooks import write_sheets
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.atomic import own_descriptor, replacing
from consistent_core.runtime.threads import run_slices

_BATCH_ROWS = 1 << 18
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)(\s*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r\n])")
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|^\s|\s\Z')  # the reader trims cells that are not quoted


def check_output(path: FilePath | None, inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse an output that is one of `inputs`, under any name, or that cannot be written."""
    to_screen = path is None or path == "-"
    output = _regular_file(sys.stdout if to_screen else path)
    for given in filter(None, inputs):
        source = _regular_file(sys.stdin if given == "-" else given)
        folders = [] if path is None or to_screen else Path(path).resolve().parents
        if Path(given).resolve() in folders or (
            output and source and os.path.samestat(output, source)
        ):
            name = "standard input" if given == "-" else os.fspath(given)
            raise InputError(f"the output would overwrite an input, {name}: choose another file")
    if path is None or to_screen or own_descriptor(path) is not None:
        return
    folder = os.path.dirname(os.path.realpath(path))
    if os.fspath(path).lower().endswith((".xls", ".ods")):
        raise InputError(f"cannot write {os.fspath(path)}: of workbooks, only .xlsx is written")
    if os.path.isdir(path) or not os.path.basename(path):
        raise InputError(f"cannot write {os.fspath(path)!r}: it names a folder, not a file")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {os.fspath(path)}: permission denied")
    if output or not os.path.exists(path):
        if not os.path.isdir(folder):
            raise InputError(f"cannot write {os.fspath(path)}: there is no folder {folder}")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(f"cannot write {os.fspath(path)}: permission denied for {folder}")


def write_tables(
    tables: Iterable[Table],
    path: FilePath | None,
    raw: bool = False,
    inputs: Iterable[FilePath | None] = (),
) -> None:
    """Write tables with the same columns as one, to standard output if `path` is None or "-".

    The suffix chooses .xlsx, .parquet or .pq, or else UTF-8 CSV; it may be .tsv, and end in .gz.
    Unless `raw`, CSV text that a spreadsheet would run as a formula gets a leading apostrophe.
    A file is replaced only once all is written, and never if it is one of `inputs`.
    """
    check_output(path, inputs)
    name = "" if path is None or path == "-" else os.fspath(path).lower()
    with ExitStack() as stack:
        stream: Any
        if path is not None and name:
            stream = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        else:
            sys.stdout.flush()
            stream = sys.stdout.buffer
        if name.endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
        name = name.removesuffix(".gz")
        if is_workbook(name):
            write_sheets({"Results": tables}, stream)
        elif name.endswith((".parquet", ".pq")):
            _write_parquet(_batches(tables), stream)
        else:
            _write_csv(_batches(tables), stream, "\t" if name.endswith(".tsv") else ",", raw)
        stream.flush()


def is_workbook(path: FilePath | None) -> bool:
    return path is not None and os.fspath(path).lower().endswith(".xlsx")


def write_workbook(sheets: Mapping[str, Table], path: FilePath) -> None:
    """Write a sheet for each table, in place of `path` once all is written."""
    with replacing(path) as draft, draft.open("wb") as stream:
        write_sheets({title: [table] for title, table in sheets.items()}, stream)


def _regular_file(file: Any) -> os.stat_result | None:
    with suppress(OSError, ValueError, AttributeError):
        status = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())
        return status if stat.S_ISREG(status.st_mode) else None
    return None


def _batches(tables: Iterable[Table]) -> Iterator[dict[str, Array]]:
    """The rows, in batches that are worth a call to Arrow and no larger. The first may be empty."""
    waiting: list[Table] = []
    rows = 0
    for table in chain(tables, [None]):
        if table is not None:
            waiting.append(table)
            rows += len(table)
        if waiting and (table is None or 4 * rows >= _BATCH_ROWS):
            columns = Table.concatenate(waiting).columns
            for start in range(0, max(rows, 1), _BATCH_ROWS):
                yield {name: cells[start : start + _BATCH_ROWS] for name, cells in columns.items()}
            waiting, rows = [], 0


def _as_arrow(cells: Array, spell: Any = str) -> Any:
    """Numbers with nulls for NaN, or else each cell's text as spell(text) has it."""
    if cells.dtype.kind in "biuf":
        known = np.ma.filled(cells == cells, False)
        return from_numbers(np.ma.getdata(cells), None if known.all() else known)
    numbers: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(numbers.__getitem__, cells.tolist()), np.int32, cells.size)
    texts = ["" if cell is None or cell != cell else spell(str(cell)) for cell in numbers]
    return from_texts(texts).take(from_numbers(codes))


def _write_csv(batches: Iterator[dict[str, Array]], stream: Any, delimiter: str, raw: bool) -> None:
    """Arrow's own writer would quote all text or none, so its kernels join the cells."""
    nothing, between, end, point = from_texts(["", delimiter, "\n", ".0"])
    join = partial(pc.binary_join_element_wise, null_handling="replace")

    def spell(text: str) -> str:
        cell = "'" + text if not raw and _FORMULA.match(text) else text
        return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else cell

    def lines(columns: list[Array], part: slice) -> Array:
        texts = [_as_arrow(cells[part], spell).cast("string") for cells in columns]
        for k, cells in enumerate(column[part] for column in columns):
            whole = cells.dtype.kind == "f" and np.ma.filled(cells == cells.round(), False)
            if np.any(whole):
                whole &= np.abs(np.ma.getdata(cells)) < 1e10  # Arrow gives larger ones an exponent
                texts[k] = pc.if_else(from_numbers(whole), join(texts[k], point, nothing), texts[k])
        offsets, text = text_buffers(join(join(*texts, between), end, nothing))
        return text[offsets[0] : offsets[-1]]

    for number, batch in enumerate(batches):
        if number == 0:
            stream.write((delimiter.join(map(spell, batch)) + "\n").encode())
        if size := len((columns := list(batch.values()))[0]):
            for text in run_slices(partial(lines, columns), size, cost=20):
                stream.write(text.data)


def _write_parquet(batches: Iterator[dict[str, Array]], stream: Any) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (pa.table({name: _as_arrow(cells) for name, cells in b.items()}) for b in batches)
    if (first := next(tables, None)) is None:
        raise InputError("there is no table to write")
    with ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))
