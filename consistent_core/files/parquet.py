"""Columns of a Parquet file."""

from collections.abc import Sequence
from typing import Any

from consistent_core.errors import InputError
from consistent_core.files.database import database, first_line, literal
from consistent_core.files.sheets import Column, Sheet, fetch
from consistent_core.files.sources import Source
from consistent_core.runtime.memory import require_memory

_BYTES_PER_CELL = 20
_INTEGERS = {
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")
}
_FRACTIONS = {"float", "double", "decimal"}


class ParquetSheet(Sheet):
    """Columns keep their types: a text "7" stays text, and is not trimmed."""

    is_typed = True

    def __init__(self, source: Source) -> None:
        self.name = source.name
        self._scan = f"read_parquet({literal(source.release())}, hive_partitioning = false)"
        self._connection = source.cleanup.enter_context(database())
        table = self._run(self._connection.sql, f"from {self._scan}")
        self.header, self.width = table.columns, len(table.columns)
        unnamed = (k for k, name in enumerate(self.header) if name == "__index_level_0__")
        self.index_column = next(unnamed, None)  # pandas saves its row labels so
        self.used = [k for k in range(self.width) if k != self.index_column]
        self._types = [kind.id for kind in table.types]

    def read(
        self, ids: Sequence[int], numbers: Sequence[int] = (), texts: Sequence[int] = ()
    ) -> list[Column]:
        [(rows,)] = self._run(self._connection.sql(f"select count(*) from {self._scan}").fetchall)
        require_memory(_BYTES_PER_CELL * rows * (len(ids) + len(numbers)), f"reading {self.name}")
        cells = [(f"#{k + 1}", self._id_type(k)) for k in ids]
        for k in numbers:
            numeric = self._types[k] in _INTEGERS | _FRACTIONS | {"boolean"}
            cells.append((f"#{k + 1}", "double" if numeric else "varchar"))
        cells += [(f"#{k + 1}", "varchar") for k in texts]
        return self._run(fetch, self._connection, self._scan, cells)

    def place(self, row: int) -> str:
        return f"row {row + 1:,}"

    def _id_type(self, column: int) -> str:
        kind = self._types[column]
        return kind if kind in _INTEGERS else "double" if kind in ("float", "double") else "varchar"

    def _run(self, step: Any, *arguments: Any) -> Any:
        import duckdb

        try:
            return step(*arguments)
        except duckdb.OutOfMemoryException:
            raise
        except (duckdb.Error, UnicodeDecodeError) as error:
            raise InputError(f"cannot read {self.name} as Parquet: {first_line(error)}") from None
