"""Finding the row of column names beneath any titles and export details."""

from collections.abc import Sequence
from typing import NamedTuple

from linserve.readers.numerals import Form, read_numeral
from linserve.readers.spelling import header_key

ROWS_TO_SEARCH = 50


class Header(NamedTuple):
    """Which row holds the column names."""

    row: int
    matches: int
    """How many of the wanted names it holds."""


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> Header:
    """Finds the header: of the rows with most wanted names, the first with the most words."""
    keys = set(map(header_key, wanted))
    filled = {i: row for i, row in enumerate(rows[:ROWS_TO_SEARCH]) if any(map(str.strip, row))}
    matches = {i: len(keys.intersection(map(header_key, row))) for i, row in filled.items()}
    most = max(matches.values(), default=0)
    candidates = [index for index in filled if matches[index] == most]
    if len(candidates) > 1:
        count = _count_names if most else _count_filled
        # An index column has no name, but its blank cell belongs to the header.
        candidates = [max(candidates, key=lambda i: count(rows[i]) + (not rows[i][0].strip()))]
    return Header(candidates[0] if candidates else 0, most)


def _count_names(row: Sequence[str]) -> int:
    return sum(read_numeral(cell).form == Form.WORD for cell in row)


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
