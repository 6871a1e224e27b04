"""Bounds on the size of a table, checked before the memory is spent."""

from linserve_core.errors import LinserveError
from linserve_core.limits import check_limit

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 100_000_000
MAX_SHEET_CELLS = 25_000_000
MAX_UNPACKED_BYTES = 2**30


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuses a table with too many columns, rows or cells."""
    check_limit(n_columns, MAX_COLUMNS, "columns", "Send fewer columns.")
    check_limit(n_rows, MAX_ROWS, "rows", "Send fewer rows.")
    check_cells(n_rows * n_columns)


def check_cells(n_cells: int) -> None:
    """Refuses too many cells, each element of a vector being one."""
    check_limit(n_cells, MAX_CELLS, "cells", "Send fewer rows or columns.")


def check_sheet_cells(n_cells: int) -> None:
    """Refuses sheets that are too large, since they are laid out as whole rectangles."""
    check_limit(
        n_cells,
        MAX_SHEET_CELLS,
        "cells from A1 to the sheets' last filled rows and columns",
        "Delete stray cells far from the table, and the other sheets, or save it as CSV.",
    )


def check_unpacked(n_bytes: int) -> None:
    """Refuses a compressed file that grows too large."""
    if n_bytes > MAX_UNPACKED_BYTES:
        raise LinserveError(
            "body_too_large",
            f"The file unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20:,} MB. "
            "Send fewer rows or columns.",
        )
