"""Rows of a sheet that are not data: totals under it, and headers left by joining files."""

import re

import numpy as np

from linserve.tables.cells import Cells, value_text
from linserve.tables.spelling import tidy
from linserve.tables.table import UNNAMED, Table

_SUMMARY = re.compile(
    r"((grand |sub)?totals?|sum|average|mean|summe|gesamt|totaal|合计|总计|平均)( ?\(.*\))?:?",
    re.IGNORECASE,
)
_MOST_SUMMARY_ROWS = 4
_FEWEST_ROWS_ABOVE = 2


def totals_rows(table: Table) -> list[int]:
    """The last rows, as far as each starts with a word such as 'Total' that no other row has."""
    rows: list[int] = []
    if table.reading.is_sheet:
        for row in range(len(table) - 1, _FEWEST_ROWS_ABOVE - 1, -1)[:_MOST_SUMMARY_ROWS]:
            if not _is_summary(table, row):
                break
            rows.insert(0, row)
    return rows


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


def _is_summary(table: Table, row: int) -> bool:
    for cells in table.columns.values():
        if text := _text_at(cells, row):
            if not _SUMMARY.fullmatch(text):
                return False
            codes = cells.distinct()[1]
            return int(np.count_nonzero(codes == codes[row])) == 1
    return False


def _text_at(cells: Cells, row: int) -> str:
    (value,), _ = cells.take(np.array([row])).distinct()
    return tidy(value_text(value))
