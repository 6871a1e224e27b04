"""Workbooks of any format: choosing the sheet, and reading it as a CSV export would hold it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linserve.readers import footer
from linserve.readers.cells import Value, cells_from_values, plain_value, value_text
from linserve.readers.grid import grid_table
from linserve.readers.header import ROWS_TO_SAMPLE, Header, by_look_then_by_name, find_header
from linserve.readers.limits import check_shape, check_sheet_cells
from linserve.readers.options import Expected, FileOptions
from linserve.readers.spelling import header_key
from linserve.readers.table import Format, Reading, Table
from linserve_core.errors import LinserveError, Notice, Remedy, quote, quote_some
from linserve_core.options import refuse_option

_TIMES_LONGER_THAN_SUMMARY = 10


@dataclass(frozen=True)
class Sheet:
    """One sheet, from A1 to its last filled row and column."""

    n_rows: int
    n_columns: int
    rows: Callable[[int], list[list[Value]]]
    """Gives that many, from the first, all of one length."""
    merges: Sequence[tuple[range, range]]
    """The rows and columns of each merged cell."""


@dataclass(frozen=True)
class Workbook:
    """What the reader of each format gives."""

    format: Format
    is_visible: dict[str, bool]
    """By each sheet's name, in order."""
    sheet: Callable[[str], Sheet]


@dataclass(frozen=True)
class _Choice:
    name: str
    sheet: Sheet
    header: Header
    rivals: Sequence[str] = ()

    @property
    def n_rows(self) -> int:
        return self.sheet.n_rows - self.header.rows.stop

    @property
    def keys(self) -> set[str]:
        return set(map(header_key, self.header.names)) - {""}


def read_workbook(book: Workbook, options: FileOptions, expected: Expected) -> Table:
    """Reads the named sheet, or else the one that holds the data."""
    sheets = _filled_sheets(book, options.sheet)
    chosen = by_look_then_by_name(partial(_choose, sheets, options.header), expected)
    header, start = chosen.header, chosen.header.rows.stop
    rows = _rows(chosen.sheet, chosen.sheet.n_rows)[start:]
    n_notes = footer.count_notes(_texts(rows[-ROWS_TO_SAMPLE:]), len(header.names))
    del rows[len(rows) - n_notes :]
    columns = [cells_from_values([row[i] for row in rows]) for i in range(len(header.names))]
    reading = Reading(
        format=book.format,
        sheet=chosen.name,
        header_line=header.rows.start + 1 if header.rows else None,
        last_header_line=start if len(header.rows) > 1 else None,
    )
    table = grid_table(header, columns, np.arange(len(rows), dtype=np.int32) + start + 1, reading)
    if chosen.rivals:
        message = (
            f"Only the sheet {quote(chosen.name)} was read, though {quote_some(chosen.rivals)} "
            "could have been."
        )
        remedy = Remedy(goal="read another", option="sheet")
        table.notices.insert(0, Notice(code="other_sheets", message=message).offering(remedy))
    if n_notes:
        table.notices.append(footer.notes_notice(n_notes, start + len(rows) + 1))
    visible = [name for name, is_visible in book.is_visible.items() if is_visible]
    return replace(table, sheets=visible)


def _filled_sheets(book: Workbook, name: str | None) -> dict[str, Sheet]:
    if name is not None and name not in book.is_visible:
        names = quote_some(list(book.is_visible))
        refuse_option(f"No sheet is named {quote(name)}. There are {names}.")
    sheets, n_cells = {}, 0
    for own, is_visible in book.is_visible.items():
        if (is_visible if name is None else own == name) and (sheet := book.sheet(own)).n_rows:
            check_shape(sheet.n_rows, sheet.n_columns)
            check_sheet_cells(n_cells := n_cells + sheet.n_rows * sheet.n_columns)
            sheets[own] = sheet
    if not sheets:
        raise LinserveError("no_rows", "The workbook has no sheet with anything on it.")
    return sheets


def _choose(sheets: dict[str, Sheet], has_header: bool | None, expected: Expected) -> _Choice:
    """Of those with most of the expected columns, the largest table, or the first one like it."""
    found = [
        _Choice(name, own, find_header(_texts(_rows(own, ROWS_TO_SAMPLE)), has_header, expected))
        for name, own in sheets.items()
    ]

    def merit(own: _Choice) -> tuple[int, bool, int]:
        # A cover sheet may hold the target's name too, but not a table.
        is_table = len(own.keys) > 1 and own.n_rows > 0
        return own.header.count_matches(expected.names), is_table, own.n_rows * len(own.keys)

    largest = max(found, key=merit)
    tables = [own for own in found if merit(own)[:2] == merit(largest)[:2]]
    alike = [
        own for own in tables if own is largest or 2 * len(own.keys & largest.keys) > len(own.keys)
    ]
    chosen = next(own for own in alike if own.n_rows * _TIMES_LONGER_THAN_SUMMARY >= largest.n_rows)
    rivals = [own.name for own in tables if own is not chosen and own.keys & chosen.keys]
    return replace(chosen, rivals=rivals)


def _rows(sheet: Sheet, count: int) -> list[list[Value]]:
    """With a merged cell's value in all that it covers. A title across the table stays one cell."""
    rows, n_covered = sheet.rows(count), 0
    for down, across in sheet.merges:
        down, across = (
            down[: max(len(rows) - down.start, 0)],
            across[: max(sheet.n_columns - across.start, 0)],
        )
        if down and across:
            # Only a damaged file's merged cells overlap, but they could do so without end.
            check_sheet_cells(n_covered := n_covered + len(down) * len(across))
            first = rows[down[0]]
            if len(across) > 1 and sum(cell not in (None, "") for cell in first) < 2:
                continue
            for row in down:
                rows[row][across.start : across.stop] = [first[across[0]]] * len(across)
    return rows


def _texts(rows: Iterable[list[Value]]) -> list[list[str]]:
    return [[value_text(plain_value(cell)) for cell in row] for row in rows]
