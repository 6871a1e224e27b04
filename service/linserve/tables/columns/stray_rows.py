"""Rows of a sheet that are not data: totals under it, and headers left by joining files."""

import re

import numpy as np

from linserve.tables.cells import Cells, value_text
from linserve.tables.spelling import tidy
from linserve.tables.table import UNNAMED, Table

_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totaal|合计|总计)( ?\(.*\))?:?", re.IGNORECASE
)
# On its own this may be a rating, so it counts only beside a total.
_AVERAGE = re.compile(r"(average|mean|平均):?", re.IGNORECASE)
_MOST_SUMMARY_ROWS = 4
_FEWEST_ROWS_ABOVE = 2


def totals_rows(table: Table) -> list[int]:
    """The last rows, as far as each starts with a word such as 'Total' that no other row has."""
    openings: dict[int, str] = {}
    if table.reading.is_sheet and not table.continues:
        for row in range(len(table) - 1, _FEWEST_ROWS_ABOVE - 1, -1)[:_MOST_SUMMARY_ROWS]:
            if not (opening := _summary_word(table, row)):
                break
            openings[row] = opening
    return sorted(openings) if any(map(_TOTAL.fullmatch, openings.values())) else []


def repeated_headers(table: Table, target: str | None) -> list[int]:
    if not table.reading.is_sheet or target is None or len(table.columns) < 2:
        return []
    values, codes = table.column(target).distinct()
    rows = np.flatnonzero(np.array([tidy(value_text(v)) == target for v in values])[codes])
    for name, cells in table.columns.items():
        if len(rows) and name != UNNAMED.format(1):
            values, codes = cells.take(rows).distinct()
            rows = rows[np.array([tidy(value_text(v)) == name for v in values])[codes]]
    return [int(row) for row in rows]


def _summary_word(table: Table, row: int) -> str | None:
    for cells in table.columns.values():
        if text := _text_at(cells, row):
            if not (_TOTAL.fullmatch(text) or _AVERAGE.fullmatch(text)):
                return None
            codes = cells.distinct()[1]
            return text if np.count_nonzero(codes == codes[row]) == 1 else None
    return None


def _text_at(cells: Cells, row: int) -> str:
    (value,), _ = cells.take(np.array([row])).distinct()
    return tidy(value_text(value))
