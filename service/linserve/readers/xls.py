"""Excel's workbooks before 2007.

xlrd reads them, since the reader of xlsx would lay out any size that a damaged one claimed.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import xlrd

from linserve.readers.cells import Value
from linserve.readers.damage import refusing_damage
from linserve.readers.limits import check_sheet_cells
from linserve.readers.workbook import Sheet, Workbook

_DAYS_TO_YEAR_9999 = 2_950_000


@contextmanager
def open_workbook(body: bytes) -> Iterator[Workbook]:
    """Its sheets are loaded one by one, each only while all so far are within the limit."""
    cause = (
        "The file is not an xls workbook, or is damaged, or has a password. Save it again as "
        "xlsx or CSV, with no password."
    )
    # A broken file can raise nearly anything.
    with refusing_damage(cause, Exception):
        book = xlrd.open_workbook(
            file_contents=body,
            logfile=io.StringIO(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
        )
        sheets, n_cells = {}, 0
        for sheet in book:
            check_sheet_cells(n_cells := n_cells + sheet.nrows * sheet.ncols)
            sheets[sheet.name] = sheet
    is_visible = {name: not sheet.visibility for name, sheet in sheets.items()}
    yield Workbook("xls", is_visible, lambda name: _sheet(sheets[name]))


def _sheet(sheet: Any) -> Sheet:
    # xlrd counts cells that have only a format, too.
    widths = [
        max((index for index, own in enumerate(sheet.row_values(row), 1) if own != ""), default=0)
        for row in range(sheet.nrows)
    ]
    while widths and not widths[-1]:
        widths.pop()
    width = max(widths, default=0)

    def rows(count: int) -> list[list[Value]]:
        cells = (sheet.row_slice(row, 0, own) for row, own in enumerate(widths[:count]))
        values = ([_value(cell, sheet.book.datemode) for cell in row] for row in cells)
        return [row + [None] * (width - len(row)) for row in values]

    merges = [(range(*ends[:2]), range(*ends[2:])) for ends in sheet.merged_cells]
    return Sheet(len(widths), width, rows, merges)


def _value(cell: Any, date_mode: int) -> Value:
    """Dates and errors become the text that a CSV export would hold."""
    if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < _DAYS_TO_YEAR_9999:
        time = xlrd.xldate_as_datetime(cell.value, date_mode)
        return str(time.time() if cell.value < 1 else time if cell.value % 1 else time.date())
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(cell.value, "#N/A")
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    return None if cell.value == "" else cell.value
