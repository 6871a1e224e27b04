"""Lists of numbers as a vector column."""

import numpy as np

from linserve.readers.cells import ListCells, NestedCells
from linserve.readers.limits import check_cells
from linserve.readers.table import Table
from linserve_core.errors import counted
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats


def read_vector(table: Table, name: str, size: int) -> Floats:
    """Rows × elements, with NaN throughout a blank."""
    cells = table.needed(name)
    check_cells(len(table) * size)
    if isinstance(cells, ListCells):
        is_blank, is_whole = cells.lengths == ListCells.BLANK, cells.lengths == size
    else:
        is_blank = cells.blanks() & (not isinstance(cells, NestedCells))
        is_whole = np.zeros_like(is_blank)
    if (is_faulty := ~(is_blank | is_whole)).any():
        row = int(is_faulty.argmax())
        length = cells.lengths[row] if isinstance(cells, ListCells) else -1
        found = (
            f"has {counted(int(length), 'number')}" if length >= 0 else "is not a list of numbers"
        )
        remedy = (
            "Send vectors as JSON or Parquet."
            if table.reading.is_sheet
            else "Write null for a blank."
        )
        fault = f"{found}, but it is a vector of {size:,}. {remedy}"
        table.refuse("invalid_cell", name, row, fault)
    if isinstance(cells, ListCells) and is_whole.all():
        matrix = cells.numbers.reshape(-1, size)
    else:
        matrix = np.full((len(table), size), np.nan)
        if isinstance(cells, ListCells):
            matrix[is_whole] = cells.numbers.reshape(-1, size)
    # A NaN among numbers fails both tests.
    is_sound = np.maximum(-matrix.min(axis=1), matrix.max(axis=1)) <= MAX_MAGNITUDE
    is_sound[~is_sound] = np.isnan(matrix[~is_sound]).all(axis=1)
    if not is_sound.all():
        fault = f"has an element that is blank, infinite or beyond ±{MAX_MAGNITUDE:g}. Correct it."
        table.refuse("invalid_number", name, int(is_sound.argmin()), fault)
    return matrix
