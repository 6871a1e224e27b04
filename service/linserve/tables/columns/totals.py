"""The row of totals that people put under a table."""

import numpy as np

from linserve.tables.columns.levels import value_text
from linserve.tables.spelling import tidy
from linserve.tables.table import Table

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "合计", "总计"}


def ends_with_totals(table: Table) -> bool:
    """Whether the last row starts with 'Total', a word found nowhere else in that column."""
    if not table.reading.is_sheet or len(table) < 3:
        return False
    last = np.array([len(table) - 1])
    for cells in table.columns.values():
        (value,), _ = cells.take(last).distinct()
        if text := tidy(value_text(value)):
            if text.casefold().rstrip(":") not in _TOTALS:
                return False
            codes = cells.distinct()[1]
            return bool((codes[:-1] != codes[-1]).all())
    return False
