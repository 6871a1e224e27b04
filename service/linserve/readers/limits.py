"""Bounds on the size of a table, checked before the memory is spent.

A few kilobytes can hold a million rows, so only these checks can tell what a request will cost.
Each therefore also holds the work to the memory that it was given.
"""

from contextvars import ContextVar

from linserve_core.errors import LinserveError
from linserve_core.limits import check_limit, check_probabilities

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000
MAX_CELL_LENGTH = 1_000_000
# Enough for the longest cell, in any script.
MAX_LINE_BYTES = 4 * 2**20
MAX_SHEET_CELLS = 25_000_000
MAX_UNPACKED_BYTES = 2**30
# About the most memory that a cell takes while it is read, or a number while it is written.
BYTES_PER_CELL = 32
# The same for an object of a JSON answer, and for a byte of a body.
BYTES_PER_OBJECT = 128
GROWTH_WHEN_READ = 16

_CELLS_PER_ROW = 4
_MOST_CELLS_OF_SPARSE_SHEET, _SPARSE = 4_000_000, 0.1

allowance: ContextVar[int | None] = ContextVar("allowance", default=None)
"""The bytes of memory that the work in hand may take. None is any number."""


class OverAllowance(Exception):
    """The work must start again with more memory. Its one argument is how many bytes, at least."""


def check_allowance(n_bytes: int) -> None:
    if (most := allowance.get()) is not None and n_bytes > most:
        raise OverAllowance(n_bytes)


def check_scores(n_rows: int, n_classes: int) -> None:
    """Refuses too many probabilities, for work that holds them all at once."""
    check_probabilities(n_rows, n_classes)
    check_allowance(n_rows * (n_classes + _CELLS_PER_ROW) * BYTES_PER_CELL)


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuses a table with too many columns, rows or cells."""
    check_limit(n_columns, MAX_COLUMNS, "columns", "Send fewer columns.")
    check_limit(n_rows, MAX_ROWS, "rows", "Send fewer rows.")
    _check_cell_limit(n_rows * n_columns)
    check_allowance(n_rows * (n_columns + _CELLS_PER_ROW) * BYTES_PER_CELL)


def check_cells(n_cells: int) -> None:
    """Refuses too many cells, each element of a vector being one."""
    _check_cell_limit(n_cells)
    check_allowance(n_cells * BYTES_PER_CELL)


def check_sheet_cells(n_cells: int) -> None:
    """Refuses sheets that are too large, since they are laid out as whole rectangles."""
    check_limit(
        n_cells,
        MAX_SHEET_CELLS,
        "cells from A1 to the sheets' last filled rows and columns",
        "Delete stray cells far from the table, and the other sheets, or save it as CSV.",
    )
    check_allowance(n_cells * 2 * BYTES_PER_CELL)


def check_not_stray(n_cells: int, n_filled: int, furthest: str) -> None:
    """Refuses a large sheet that is nearly empty, as a cell far from the table makes it."""
    if n_filled < _SPARSE * n_cells:
        check_limit(
            n_cells,
            _MOST_CELLS_OF_SPARSE_SHEET,
            f"cells from A1 to {furthest} of a sheet that is nearly empty",
            "Delete stray cells far from the table, or save it as CSV.",
        )


def check_unpacked(n_bytes: int) -> None:
    """Refuses a compressed file that grows too large."""
    if n_bytes > MAX_UNPACKED_BYTES:
        raise LinserveError(
            "body_too_large",
            f"The file unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20:,} MB. "
            "Send fewer rows or columns.",
        )
    check_allowance(n_bytes * 2)


def _check_cell_limit(n_cells: int) -> None:
    check_limit(n_cells, MAX_CELLS, "cells", "Send fewer rows or columns.")
