"""Lists of numbers as a vector column."""

import numpy as np

from linserve.readers.cells import ListCells, NestedCells
from linserve.readers.limits import check_cells
from linserve.readers.table import Table
from linserve_core.errors import counted
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats


def read_vector(table: Table, name: str, size: int) -> Floats:
    """Reads lists of `size` numbers as rows × elements, with NaN throughout a blank."""
    cells = table.needed(name)
    check_cells(len(table) * size)
    if not isinstance(cells, ListCells):
        is_blank = cells.blanks() & (not isinstance(cells, NestedCells))
        lengths = np.where(is_blank, ListCells.BLANK, ListCells.NOT_NUMBERS)
        cells = ListCells(lengths, np.empty(0), is_throughout=False)
    is_whole = cells.lengths == size
    if (is_faulty := ~is_whole & (cells.lengths != ListCells.BLANK)).any():
        length = int(cells.lengths[is_faulty][0])
        found = f"has {counted(length, 'number')}" if length >= 0 else "is not a list of numbers"
        is_sheet = table.reading.is_sheet
        remedy = "Send vectors as JSON or Parquet." if is_sheet else "Write null for a blank."
        fault = f"{found}, but it is a vector of {size:,}. {remedy}"
        table.refuse_any("invalid_cell", name, is_faulty, fault)
    matrix = cells.numbers.reshape(-1, size)
    if not is_whole.all():
        matrix = np.full((len(table), size), np.nan)
        matrix[is_whole] = cells.numbers.reshape(-1, size)
    # A NaN among numbers fails both tests.
    is_sound = np.maximum(-matrix.min(axis=1), matrix.max(axis=1)) <= MAX_MAGNITUDE
    is_sound[~is_sound] = np.isnan(matrix[~is_sound]).all(axis=1)
    fault = f"has an element that is blank, infinite or beyond ±{MAX_MAGNITUDE:g}. Correct it."
    table.refuse_any("invalid_number", name, ~is_sound, fault)
    return matrix
