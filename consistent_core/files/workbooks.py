"""Spreadsheet workbooks, in and out."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from consistent_core.data.tables import Table
from consistent_core.errors import InputError
from consistent_core.files.matrices import reading_as
from consistent_core.files.options import Reading, option
from consistent_core.files.rows import listed
from consistent_core.files.sheets import named
from consistent_core.files.sources import Source
from consistent_core.runtime.memory import require_memory

_MOST_ROWS, _LONGEST_TEXT, _BYTES_PER_CELL = 1_048_576, 32_767, 64
_EXACT = 10**15  # a spreadsheet keeps 15 digits


def sheet_as_text(source: Source, reading: Reading) -> Source:
    """A sheet as CSV, so that titles, headers and numbers follow the rules of text."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with source.open() as stream, reading_as(source.name, "a workbook"):
        require_memory(_BYTES_PER_CELL * _most_cells(stream), f"the cells of {source.name}")
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        found = None if reading.sheet is None else named(book.sheet_names, str(reading.sheet))
        usual = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        names = [s.name for s in book.sheets_metadata if (s.typ, s.visible) == usual]
        names = names if found is None else [book.sheet_names[found]]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        sheets = [sheet for sheet in sheets if sheet.height]
        if len(sheets) > 1 or (found is None and reading.strict and reading.sheet is not None):
            advice = (
                f"choose one with {option('sheet')}" if reading.strict else "save one by itself"
            )
            raise InputError(f"{source.name} has the sheets {listed(names)}: {advice}")
        rows = sheets[0].to_python(skip_empty_area=False, preserve_errors=True) if sheets else []
    csv.writer(text := io.StringIO()).writerows(map(_as_text, row) for row in rows)
    return Source(source.name, partial(io.BytesIO, text.getvalue().encode()), None)


def _most_cells(stream: Any) -> int:
    """Calamine makes room for every cell up to the farthest, and aborts if it cannot."""
    most = 0
    archive: Any = zipfile.is_zipfile(stream) and zipfile.ZipFile(stream)
    for name in archive.namelist() if archive else []:
        if "worksheets/" in name:
            cells = re.findall(rb'\br="([A-Z]+)(\d+)"[^>/]*>', archive.read(name)) or [(b"A", 1)]
            width = max(int(letters, 36) for letters in {letters for letters, _ in cells})
            most = max(most, width * max(int(row) for _, row in cells))
    return most


def _as_text(cell: Any) -> str:
    if isinstance(cell, int | float):  # a spreadsheet has no integers, and TRUE counts as 1
        return str(int(cell) if cell % 1 == 0 and abs(cell) < 2**63 else cell)
    return str(getattr(cell, "value", cell)).strip()  # an error such as #DIV/0! has a value


def write_sheets(sheets: Mapping[str, Iterable[Table]], stream: Any) -> None:
    """Write each stream of tables as a sheet. Text stays text, whatever it starts with."""
    from xlsxwriter import Workbook

    with Workbook(stream, {"constant_memory": True}) as book:
        bold = book.add_format({"bold": True})
        for title, tables in sheets.items():
            sheet, row = book.add_worksheet(title), 0
            sheet.freeze_panes(1, 0)
            for table in tables:
                if row + len(table) >= _MOST_ROWS:
                    raise InputError(f"a sheet holds {_MOST_ROWS:,} rows: write CSV or Parquet")
                for column, name in enumerate([] if row else table.columns):
                    widths = (len(v) for v in table[name][:1000] if isinstance(v, str))
                    sheet.set_column(column, column, min(60, 2 + max(10, len(name), *widths)))
                    sheet.write_string(0, column, name, bold)
                columns = (values.tolist() for values in table.columns.values())
                for cells in zip(*columns, strict=True):
                    row += 1
                    for column, cell in enumerate(cells):
                        _write_cell(sheet, row, column, cell)


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float) and abs(cell) < (_EXACT if type(cell) is int else 1e308):
        sheet.write_number(row, column, cell)
    elif cell is not None and cell == cell and (text := str(cell)):
        if len(text) > _LONGEST_TEXT:
            raise InputError(f"a cell holds {_LONGEST_TEXT:,} characters: write CSV or Parquet")
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for markup
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)
