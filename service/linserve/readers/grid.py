"""A grid of cells, from a sheet or a text file, as a table."""

from dataclasses import replace

import numpy as np

from linserve.readers.cells import Cells
from linserve.readers.header import Header
from linserve.readers.table import Reading, Table, column_name, numbered_table
from linserve_core.errors import Notice, counted
from linserve_core.records import Indices


def grid_table(header: Header, columns: list[Cells], lines: Indices, reading: Reading) -> Table:
    """Without its empty rows and nameless empty columns. `lines` has each row's in the file."""
    # In a table of one column, an empty row is a row whose cell is blank.
    is_kept = np.full(len(lines), len(columns) == 1)
    names, kept, has_empty_rows = [], [], True
    for index, (name, cells) in enumerate(zip(header.names, columns, strict=True)):
        is_used = bool(name.strip())
        # Once every row has shown a value, a named column needn't be looked at.
        if has_empty_rows or not is_used:
            filled = ~cells.blanks()
            is_kept |= filled
            has_empty_rows, is_used = not is_kept.all(), is_used or bool(filled.any())
        if is_used:
            names.append(column_name(name, index))
            kept.append(cells)
    rows = np.flatnonzero(is_kept)
    if len(rows) < len(lines):
        kept = [cells.take(rows) for cells in kept]
    reading = reading.model_copy(update={"empty_rows": len(lines) - len(rows)})
    table = numbered_table(names, kept, len(rows), reading)

    gaps, notices = np.flatnonzero(~is_kept[: rows[-1]]), []
    if reading.last_header_line:
        message = (
            f"Lines {reading.header_line} to {reading.last_header_line} were all taken for the "
            "header, and the names come from the first."
        )
        notices.append(Notice(code="header_rows", message=message))
    if len(gaps):
        message = (
            f"Passed over {counted(len(gaps), 'empty row')}, the first on line {lines[gaps[0]]}."
        )
        notices.append(Notice(code="empty_rows", message=message))
    return replace(
        table, lines=lines[rows], gaps=gaps, subheadings=header.subheadings, notices=notices
    )
