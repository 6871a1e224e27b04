"""A table's columns before any training, so that its target can be picked."""

import numpy as np

from linserve.requests import PreviewOptions, Upload, read_upload
from linserve.tables.cells import Cells, NestedCells, value_text
from linserve.tables.table import Reading
from linserve_core.errors import LONGEST_QUOTE
from linserve_core.records import Record

_MOST_VALUES = 20
_ROWS_GLANCED_AT = 1_000


class PreviewColumn(Record):
    """One column, as it was sent."""

    name: str
    """Its name."""

    values: list[str] | None
    """Its distinct values as text, the commonest first and without blanks; null if over 20."""


class Preview(Record):
    """What a table holds."""

    n_rows: int
    """How many rows it has."""

    columns: list[PreviewColumn]
    """Its columns, in order."""

    input: Reading
    """How it was read."""


def preview(upload: Upload[PreviewOptions]) -> Preview:
    _, table = read_upload(upload, lambda _: [])
    first = np.arange(min(len(table), _ROWS_GLANCED_AT))
    columns = [
        # Most columns show at a glance that they have too many to be worth listing.
        PreviewColumn(name=name, values=None if _few(cells.take(first)) is None else _few(cells))
        for name, cells in table.columns.items()
    ]
    return Preview(n_rows=len(table), columns=columns, input=table.reading)


def _few(cells: Cells) -> list[str] | None:
    values, codes = cells.distinct()
    if isinstance(cells, NestedCells) or len(values) > _MOST_VALUES + 1:
        return None
    texts = (value_text(values[place]).strip() for place in np.argsort(-np.bincount(codes)))
    listed = list(dict.fromkeys(filter(None, texts)))
    is_short = all(len(text) <= 4 * LONGEST_QUOTE for text in listed)
    return listed if len(listed) <= _MOST_VALUES and is_short else None
