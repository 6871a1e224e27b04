"""The groups of `group_by`."""

import numpy as np

from linserve.tables.cells import value_text
from linserve.tables.spelling import plain_level, tidy
from linserve.tables.table import Table
from linserve_core.records import Indices


def read_groups(table: Table, name: str) -> Indices:
    keys, codes = group_keys(table, name)
    places: dict[str, int] = {}
    return np.array([places.setdefault(key, len(places)) for key in keys])[codes]


def group_keys(table: Table, name: str) -> tuple[list[str], Indices]:
    """Spellings merge freely: to join two groups is harmless, but to split one is a leak."""
    cells = table.column(name)
    if (blanks := cells.blanks()).any():
        fault = "is blank, and `group_by` needs every row's group. Fill it in, or remove the row."
        table.refuse("invalid_group", name, int(blanks.argmax()), fault)
    values, codes = cells.distinct()
    texts = (plain_level(tidy(value_text(value))) for value in values)
    return [text.casefold().replace(" ", "").lstrip("0") for text in texts], codes
