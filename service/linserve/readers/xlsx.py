"""Excel workbooks: choosing the sheet, and reading its cells as a CSV export would hold them."""

import datetime
import io
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from linserve.readers.cells import Cells, Value, cells_from_values, value_text
from linserve.readers.header import ROWS_TO_SEARCH, Header, find_header
from linserve.readers.limits import check_shape
from linserve.readers.table import Reading, Table, sheet_table
from linserve.readers.xlsx_size import check_workbook_size
from linserve_core.errors import LinserveError, Notice, Remedy, quote, quote_some
from linserve_core.options import refuse_option

_TIMES_LONGER_THAN_SUMMARY = 10
# What zipfile raises for a damaged, encrypted or oddly compressed archive.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_xlsx(body: bytes, sheet_name: str | None, wanted: Sequence[str]) -> Table:
    """Reads the named sheet, or else the one that best holds the `wanted` columns."""
    try:
        check_workbook_size(body)
        with CalamineWorkbook.from_filelike(io.BytesIO(body)) as workbook:
            sheet, header, alike = _choose_sheet(workbook, sheet_name, wanted)
            rows = _rows(sheet)
    except LinserveError:
        raise
    except (CalamineError, *_ZIP_ERRORS):
        raise LinserveError(
            "unreadable_file",
            "The file is not an xlsx workbook, or is damaged. Save it again as xlsx or CSV.",
        ) from None

    headers, data = _texts(rows[header.row]), rows[header.row + 1 :]
    columns = [_cells([row[index] for row in data]) for index in range(len(headers))]
    lines = np.arange(len(data), dtype=np.int32) + header.row + 2
    reading = Reading(format="xlsx", sheet=sheet.name, header_line=header.row + 1)
    table = sheet_table(headers, columns, lines, reading)
    if not alike:
        return table
    message = (
        f"Only the sheet {quote(sheet.name)} was read, though {quote_some(alike)} could have been."
    )
    remedy = Remedy(goal="read another", option="sheet")
    return replace(
        table,
        notices=[Notice(code="other_sheets", message=message).offering(remedy), *table.notices],
    )


def _choose_sheet(
    workbook: CalamineWorkbook, name: str | None, wanted: Sequence[str]
) -> tuple[CalamineSheet, Header, list[str]]:
    """The first sheet with most of the wanted columns that is no summary, and others as good."""
    if name is not None and name not in workbook.sheet_names:
        refuse_option(
            f"No sheet is named {quote(name)}. There are {quote_some(workbook.sheet_names)}."
        )
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    best: tuple[CalamineSheet, Header] | None = None
    best_fit, others = (-1, False), list[str]()
    for candidate in visible if name is None else [name]:
        sheet = workbook.get_sheet_by_name(candidate, load_merged_cells=False)
        if sheet.end is None:
            continue
        check_shape(sheet.end[0] + 1, sheet.end[1] + 1)
        header = find_header([_texts(row) for row in _rows(sheet, ROWS_TO_SEARCH)], wanted)
        # A cover sheet may hold the target's name too, but not a table.
        fit = (header.matches, sheet.width > 1 and sheet.end[0] > header.row)
        if fit > best_fit:
            best, best_fit, others = (sheet, header), fit, []
        elif best and fit == best_fit:
            is_far_larger = sheet.height > _TIMES_LONGER_THAN_SUMMARY * best[0].height
            others.append(best[0].name if is_far_larger else candidate)
            best = (sheet, header) if is_far_larger else best
    if best is None:
        raise LinserveError("no_rows", "The workbook has no sheet with anything on it.")
    return *best, others


def _rows(sheet: CalamineSheet, count: int | None = None) -> list[list[Any]]:
    try:
        return sheet.to_python(
            skip_empty_area=False, nrows=count, preserve_errors=True, empty_as_none=True
        )
    except BaseException as error:
        # A panic in Rust is no Exception, and its class can't be imported.
        if type(error).__name__ not in ("OverflowError", "PanicException"):
            raise
    raise LinserveError(
        "unreadable_file",
        f"Line {_first_unreadable_line(sheet)} of the sheet {quote(sheet.name)} has a number that "
        "is formatted as a date or a time, but is too large to be one. Format it as a number.",
    )


def _first_unreadable_line(sheet: CalamineSheet) -> int:
    line = 1
    with suppress(BaseException):
        for _ in sheet.iter_rows():
            line += 1
    return line


def _texts(row: list[Any]) -> list[str]:
    return [value_text(_plain(value)) for value in row]


def _cells(values: list[Any]) -> Cells:
    if not set(map(type, values)) <= {str, bool, int, float, type(None)}:
        values = list(map(_plain, values))
    return cells_from_values(values)


def _plain(value: Any) -> Value:
    """Dates and errors become the text that a CSV export would hold."""
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
