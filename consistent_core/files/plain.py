"""Large files without quotes or uneven rows, which Arrow parses twice as fast as DuckDB."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from consistent_core.files.sheets import Coded, Column
from consistent_core.runtime.threads import run_tasks

_NUMBERS = {"integer": "int32", "bigint": "int64", "double": "float64"}


@dataclass(frozen=True)
class Piece:
    """Whole lines of a file: their bytes, and the rows that they hold if none is empty."""

    span: slice
    rows: slice


def read_plain(
    path: Path, pieces: Sequence[Piece], delimiter: str, width: int, cells: list[tuple[str, str]]
) -> list[Column] | None:
    """The (name, SQL type) columns, or None if a row or a number is irregular."""
    import pyarrow
    from pyarrow import csv

    options = (
        csv.ReadOptions(use_threads=False, column_names=[f"c{k}" for k in range(width)]),
        csv.ParseOptions(delimiter=delimiter, quote_char=False),
        csv.ConvertOptions(
            check_utf8=False,
            column_types={name: _NUMBERS.get(kind, "string") for name, kind in cells},
            null_values=[],
            include_columns=[name for name, _ in cells],
        ),
    )
    room = pieces[-1].rows.stop
    numbers = {name: np.empty(room, _NUMBERS[kind]) for name, kind in cells if kind in _NUMBERS}

    def parse(piece: Piece) -> Any:
        """Numbers are copied out at once, so that the next piece can reuse their memory."""
        stream = file.get_stream(piece.span.start, piece.span.stop - piece.span.start)
        table = csv.read_csv(stream, *options, memory_pool=pyarrow.system_memory_pool())
        for name, out in numbers.items():
            chunks = [np.from_dlpack(chunk) for chunk in table[name].chunks]
            np.concatenate([out[:0], *chunks], out=out[piece.rows][: table.num_rows])
        return table.select([name for name, _ in cells if name not in numbers])

    def column(name: str) -> Column:
        if name in numbers:
            out = numbers[name]
            return out[: filled[-1].stop] if gapless else np.concatenate([out[k] for k in filled])
        coded = pyarrow.concat_tables(texts)[name].dictionary_encode().chunks
        codes = np.concatenate([np.from_dlpack(chunk.indices) for chunk in coded])
        return Coded(coded[-1].dictionary.to_pylist(), codes.view(np.uint32))  # one for all chunks

    try:
        with pyarrow.OSFile(str(path)) as file:
            texts = run_tasks(parse, pieces)
    except pyarrow.ArrowInvalid:
        return None
    filled = [
        slice(piece.rows.start, piece.rows.start + table.num_rows)
        for piece, table in zip(pieces, texts, strict=True)
    ]
    gapless = filled[:-1] == [piece.rows for piece in pieces[:-1]]
    return run_tasks(column, [name for name, _ in cells]) if any(map(len, texts)) else None
