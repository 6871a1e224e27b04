"""Excel's workbooks since 2007."""

import datetime
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from linserve.readers.archives import ZIP_ERRORS
from linserve.readers.cells import Value
from linserve.readers.damage import refusing_damage
from linserve.readers.workbook import Sheet, Workbook
from linserve.readers.xlsx_size import check_workbook_size
from linserve_core.errors import LinserveError, quote

_PLAIN_TYPES = {str, bool, int, float, type(None)}


@contextmanager
def open_workbook(body: bytes) -> Iterator[Workbook]:
    """Once it is known to be within the limits."""
    cause = "The file is not an xlsx workbook, or is damaged. Save it again as xlsx or CSV."
    with refusing_damage(cause, CalamineError, *ZIP_ERRORS):
        check_workbook_size(body)
        with CalamineWorkbook.from_filelike(io.BytesIO(body)) as book:
            is_visible = {
                sheet.name: sheet.visible == SheetVisibleEnum.Visible
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
            }
            yield Workbook("xlsx", is_visible, partial(_sheet, book))


def _sheet(book: CalamineWorkbook, name: str) -> Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    last_row, last_column = sheet.end or (-1, -1)
    merges = [
        (range(top, bottom + 1), range(left, right + 1))
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
    ]
    return Sheet(last_row + 1, last_column + 1, partial(_rows, sheet), merges)


def _rows(sheet: CalamineSheet, count: int) -> list[list[Value]]:
    try:
        rows: list[list[Any]] = sheet.to_python(
            skip_empty_area=False, nrows=count, preserve_errors=True, empty_as_none=True
        )
    except BaseException as error:
        # A panic in Rust is no Exception, and its class can't be imported.
        if type(error).__name__ not in ("OverflowError", "PanicException"):
            raise
        raise LinserveError(
            "unreadable_file",
            f"Line {_first_unreadable_line(sheet)} of the sheet {quote(sheet.name)} has a number "
            "that is formatted as a date or a time, but is too large to be one. Format it as a "
            "number.",
        ) from None
    for row in rows:
        if not _PLAIN_TYPES.issuperset(map(type, row)):
            row[:] = map(_plain, row)
    return rows


def _first_unreadable_line(sheet: CalamineSheet) -> int:
    line = 1
    with suppress(BaseException):
        for _ in sheet.iter_rows():
            line += 1
    return line


def _plain(value: Any) -> Value:
    """Dates and errors become the text that a CSV export would hold."""
    if isinstance(value, CellError):
        return value.value
    return (
        str(value)
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta)
        else value
    )
