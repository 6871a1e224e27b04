"""Rows of a sheet that are not data: totals under it, and headers left by joining files."""

from collections.abc import Callable

import numpy as np

from linserve.readers.cells import Cells
from linserve.readers.footer import AVERAGE, TOTAL
from linserve.readers.spelling import tidy
from linserve.readers.table import UNNAMED, Table

_MOST_SUMMARY_ROWS = 4
_FEWEST_ROWS_ABOVE, _ROWS_TO_SHOW_CLASSES = 2, 10
_ROUNDING = 1e-3

# Whether a model knows a column's text, as a level or a class.
IsKnown = Callable[[str, str], bool]


def totals_rows(
    table: Table, target: str | None = None, is_known: IsKnown | None = None
) -> list[int]:
    """The last rows, if they open with a word such as 'Total' and their other cells bear it out."""
    openings: dict[int, str] = {}
    if table.reading.is_sheet and not table.continues:
        for row in range(len(table) - 1, _FEWEST_ROWS_ABOVE - 1, -1)[:_MOST_SUMMARY_ROWS]:
            if not (opening := _summary_word(table, row, is_known)):
                break
            openings[row] = opening
    # On its own 'Average' may be a rating, so it counts only beside a total.
    totals = (row for row, opening in openings.items() if TOTAL.fullmatch(opening))
    is_borne_out = any(
        _lacks_data(table, row, target, is_known) or _holds_sums(table, row, min(openings))
        for row in totals
    )
    return sorted(openings) if is_borne_out else []


def repeated_headers(table: Table, target: str | None) -> list[int]:
    """The rows that repeat the header, as where files were joined end to end."""
    if not table.reading.is_sheet or target is None or len(table.columns) < 2:
        return []
    texts, codes = table.column(target).texts()
    rows = np.flatnonzero(np.array([tidy(text) == target for text in texts])[codes])
    for name, cells in table.columns.items():
        if len(rows) and name != UNNAMED.format(1):
            texts, codes = cells.take(rows).texts()
            rows = rows[np.array([tidy(text) == name for text in texts])[codes]]
    return [int(row) for row in rows]


def _summary_word(table: Table, row: int, is_known: IsKnown | None) -> str | None:
    for name, cells in table.columns.items():
        if text := _text_at(cells, row):
            is_word = TOTAL.fullmatch(text) or AVERAGE.fullmatch(text)
            return text if is_word and _is_new(table, name, row, is_known) else None
    return None


def _is_new(table: Table, name: str, row: int, is_known: IsKnown | None) -> bool:
    """Whether neither another row nor the model has this cell's value."""
    cells = table.columns[name]
    codes = cells.distinct()[1]
    is_unique = np.count_nonzero(codes == codes[row]) == 1
    return bool(is_unique) and not (is_known and is_known(name, _text_at(cells, row)))


def _lacks_data(table: Table, row: int, target: str | None, is_known: IsKnown | None) -> bool:
    """Whether most of its cells are blank, or its label is none of the table's."""
    if 2 * sum(not _text_at(cells, row) for cells in table.columns.values()) >= len(table.columns):
        return True
    if target is None:
        return False
    shows_every_class = is_known is not None or row >= _ROWS_TO_SHOW_CLASSES
    is_strange = shows_every_class and _is_new(table, target, row, is_known)
    return is_strange or not _text_at(table.columns[target], row)


def _holds_sums(table: Table, row: int, n_above: int) -> bool:
    """Whether half of its numbers, or more, add up their columns."""
    are_sums = []
    for cells in table.columns.values():
        numerals = cells.numerals
        if numerals.is_number[numerals.codes[row]]:
            readings = np.array([numerals.with_point, numerals.with_comma])[:, numerals.codes]
            with np.errstate(all="ignore"):
                totals = np.nansum(readings[:, :n_above], axis=1)
                are_sums.append(np.isclose(totals, readings[:, row], rtol=_ROUNDING, atol=0).any())
    return bool(are_sums) and 2 * sum(are_sums) >= len(are_sums)


def _text_at(cells: Cells, row: int) -> str:
    (text,), _ = cells.take(np.array([row])).texts()
    return tidy(text)
