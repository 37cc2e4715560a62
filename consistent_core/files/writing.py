"""Writing a stream of tables as CSV or Parquet, in memory that does not grow with it."""

import gzip
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.files.database import database, first_line, literal
from consistent_core.files.sources import FilePath
from consistent_core.runtime.arrays import Array
from consistent_core.runtime.atomic import replacing

_BATCH_ROWS = 1 << 18
_FORMULA = r"^([\s\pZ]*[-=+@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}]|[\t\r\n])"
_NEGATIVE_NUMBER = r"-[0-9]+(\.[0-9]+)?"
_NEEDS_QUOTES = r'[",;|\t\r\n]|^[\s\pZ]|[\s\pZ]$'  # the reader trims cells that are not quoted


def check_output(path: FilePath | None, inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse an output that is one of `inputs`, under any name, or that cannot be written."""
    to_screen = path is None or path == "-"
    output = _regular_file(sys.stdout if to_screen else path)
    for given in filter(None, inputs):
        source = _regular_file(sys.stdin if given == "-" else given)
        if output and source and os.path.samestat(output, source):
            name = "standard input" if given == "-" else os.fspath(given)
            raise InputError(f"the output would overwrite an input, {name}: choose another file")
    if path is None or to_screen:
        return
    folder = os.path.dirname(os.path.realpath(path))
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

    The suffix chooses Parquet (.parquet, .pq) or UTF-8 CSV, which may be .tsv and may end in .gz.
    Unless `raw`, CSV text that a spreadsheet would run as a formula gets a leading apostrophe.
    A file is replaced only once all is written, and never if it is one of `inputs`.
    """
    import duckdb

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
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tables-")))
        try:
            if name.endswith((".parquet", ".pq")):
                _write_parquet(_batches(tables), stream, folder)
            else:
                _write_csv(
                    _batches(tables), stream, folder, "\t" if name.endswith(".tsv") else ",", raw
                )
        except duckdb.IOException as error:
            raise OSError(first_line(error)) from None
        stream.flush()


def _regular_file(file: Any) -> os.stat_result | None:
    with suppress(OSError, ValueError, AttributeError):
        status = os.stat(file if isinstance(file, str | os.PathLike) else file.fileno())
        return status if stat.S_ISREG(status.st_mode) else None
    return None


def _batches(tables: Iterable[Table]) -> Iterator[dict[str, Array]]:
    """The rows, in batches that are worth a query and no larger. The first may be empty."""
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


def _register(connection: Any, columns: Iterable[Array]) -> list[bool]:
    """Show the columns to DuckDB as `batch`, named c0, c1, ... Returns which are text."""
    arrays = [
        cells.astype(object) if cells.dtype.kind in "UT" else np.ascontiguousarray(cells)
        for cells in columns
    ]
    connection.register("batch", {f"c{k}": cells for k, cells in enumerate(arrays)})
    return [cells.dtype == object for cells in arrays]


def _write_csv(
    batches: Iterator[dict[str, Array]], stream: BinaryIO, folder: Path, delimiter: str, raw: bool
) -> None:
    # DuckDB can only write whole files, and the stream may be a pipe.
    part = folder / "part"
    options = f"format csv, header false, delimiter {literal(delimiter)}, quote '', escape ''"

    def append(columns: Iterable[Array]) -> None:
        texts = _register(connection, columns)
        cells = (_csv_text(f"c{k}", raw) if text else f"c{k}" for k, text in enumerate(texts))
        connection.execute(
            f"copy (select {', '.join(cells)} from batch) to {literal(part)} ({options})"
        )
        with part.open("rb") as written:
            shutil.copyfileobj(written, stream)
        part.unlink()

    with database() as connection:
        for number, batch in enumerate(batches):
            if number == 0:
                append(np.array([name], object) for name in batch)
            append(batch.values())


def _csv_text(column: str, raw: bool) -> str:
    text = f"{column}::varchar"
    guarded = f"""case when regexp_matches({text}, {literal(_FORMULA)})
        and not regexp_full_match({text}, {literal(_NEGATIVE_NUMBER)})
        then '''' || {text} else {text} end"""
    cell = text if raw else guarded
    return f"""case when regexp_matches({text}, {literal(_NEEDS_QUOTES)})
        then '"' || replace({cell}, '"', '""') || '"' else {cell} end"""


def _write_parquet(batches: Iterator[dict[str, Array]], stream: BinaryIO, folder: Path) -> None:
    """A Parquet file cannot be appended to, so the batches wait on disk."""
    parts, whole = [], folder / "whole"
    with database(threads=1) as connection:  # more threads would hold rows back to keep the order
        for number, batch in enumerate(batches):
            texts = _register(connection, batch.values())
            names = ('"' + name.replace('"', '""') + '"' for name in batch)
            cells = ", ".join(
                f"c{k}{'::varchar' * texts[k]} as {name}" for k, name in enumerate(names)
            )
            parts.append(literal(folder / f"part{number}"))
            connection.execute(f"copy (select {cells} from batch) to {parts[-1]} (format parquet)")
        if not parts:
            raise InputError("there is no table to write")
        joined = (
            f"read_parquet([{', '.join(parts)}], union_by_name = true, hive_partitioning = false)"
        )
        connection.execute(f"copy (from {joined}) to {literal(whole)} (format parquet)")
    with whole.open("rb") as written:
        shutil.copyfileobj(written, stream)
