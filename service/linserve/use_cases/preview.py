"""A table's columns before any training, so that its target can be picked."""

from dataclasses import replace

import numpy as np

from linserve.readers.cells import NestedCells
from linserve.readers.options import Expected
from linserve.readers.table import Reading, Table
from linserve.requests import PreviewOptions, Upload, read_upload
from linserve.schema.target import keep_classes, learn_labels, split_labels
from linserve_core.errors import LinserveError
from linserve_core.records import Label, Record

_MOST_CLASSES = 20
_ROWS_GLANCED_AT = 1_000


class PreviewColumn(Record):
    """One column, as it was sent."""

    name: str
    """Its name."""
    classes: list[Label] | None
    """Those that it would give as the target, the commonest first. Null if there would be over 20,
    or it can't be a target."""


class Preview(Record):
    """What a table holds."""

    n_rows: int
    """How many rows it has."""
    columns: list[PreviewColumn]
    """Its columns, in order."""
    input: Reading
    """How it was read."""
    sheets: list[str] | None
    """For a workbook, its visible sheets, in order. `input.sheet` is the one that was read."""


def preview(upload: Upload[PreviewOptions]) -> Preview:
    """Lists a table's columns, each with the classes that it would give as the target."""
    _, table = read_upload(upload, Expected())
    columns = [PreviewColumn(name=name, classes=_classes(table, name)) for name in table.columns]
    return Preview(n_rows=len(table), columns=columns, input=table.reading, sheets=table.sheets)


def _classes(table: Table, name: str) -> list[Label] | None:
    cells = table.columns[name]
    # Most columns show at a glance that they have too many values.
    first = np.arange(min(len(table), _ROWS_GLANCED_AT))
    if isinstance(cells, NestedCells) or len(cells.take(first).distinct()[0]) > 2 * _MOST_CLASSES:
        return None
    try:
        labelled = split_labels(replace(table, columns={name: cells}, labels=None), name)
        labelled, _ = keep_classes(labelled, None, None, verbatim=False)
        labels, _ = learn_labels(labelled, verbatim=False)
    except LinserveError:
        return None
    commonest = [labels.classes[index] for index in np.argsort(-labels.counts, kind="stable")]
    return commonest if len(commonest) <= _MOST_CLASSES else None
