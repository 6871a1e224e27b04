"""A table's columns before any training, so that its target and their types can be picked."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from linserve.readers.cells import Cells, NestedCells
from linserve.readers.options import Expected
from linserve.readers.table import Reading, Table
from linserve.requests import PreviewOptions, Upload, open_upload
from linserve.schema.column_typing.overrides import Inherited, Overrides, TypingOptions
from linserve.schema.column_typing.profile import ColumnProfile
from linserve.schema.column_typing.router import assign_roles, infer_role
from linserve.schema.layout import ColumnType
from linserve.schema.na_values import with_blanks
from linserve.schema.roles import Role
from linserve.schema.target import keep_classes, learn_labels, split_labels
from linserve_core.errors import LONGEST_QUOTE, LinserveError, Notice
from linserve_core.records import Label, Record

_MOST_CLASSES = 20
_MOST_VALUES = 4
_ROWS_GLANCED_AT = 50, 1_000
_MOST_SPELLINGS = 2 * _MOST_CLASSES


class PreviewColumn(Record):
    """One column, as it was sent."""

    name: str
    """Its name."""
    type: ColumnType | None
    """What training would take it for, unless told. Null for the `target`, and for a column whose
    cells training would refuse."""
    reason: str | None
    """Why it would be left out or refused, or why digits would be taken as a category."""
    values: list[str]
    """Its first few different values, cut short."""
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
    warnings: list[Notice]
    """What was doubtful or passed over in reading it."""


def preview(upload: Upload[PreviewOptions]) -> Preview:
    """Lists a table's columns, each with its type and the classes that it would give as target."""
    options, read = open_upload(upload)
    table = read(options, Expected.with_target(options.target))
    roles = _roles(table, options)
    return Preview(
        n_rows=len(table),
        columns=[_column(table, name, roles.get(name)) for name in table.columns],
        input=table.reading,
        sheets=table.sheets,
        warnings=table.notices,
    )


def _roles(sent: Table, options: PreviewOptions) -> dict[str, Role | LinserveError]:
    """As training would give them. What it would refuse must not cost the other columns theirs."""
    table, target = with_blanks(sent), None
    if options.target is not None:
        with suppress(LinserveError):
            labelled = split_labels(sent, options.target)
            labelled, _ = keep_classes(labelled, None, None, verbatim=False)
            table, target = labelled.table, labelled.target
    overrides = Overrides(sent, TypingOptions(flexible=options.flexible), target, Inherited())
    try:
        return dict(assign_roles(sent, table, overrides).all)
    except LinserveError:
        return {name: _role_alone(table, name) for name in table.columns}


def _role_alone(table: Table, name: str) -> Role | LinserveError:
    try:
        return infer_role(ColumnProfile(table, name))
    except LinserveError as error:
        return error


def _column(table: Table, name: str, role: Role | LinserveError | None) -> PreviewColumn:
    cells = table.columns[name]
    is_nested = isinstance(cells, NestedCells)
    texts = [] if is_nested else _first_texts(cells, len(table))
    # Most columns show at a glance that they have too many values.
    may_be_target = not is_nested and len(texts) <= _MOST_SPELLINGS
    return PreviewColumn(
        name=name,
        type=role.type if isinstance(role, Role) else None,
        reason=role.cause if isinstance(role, LinserveError) else role and role.reason,
        values=[_cut_short(text) for text in texts[:_MOST_VALUES]],
        classes=_classes(table, name) if may_be_target else None,
    )


def _first_texts(cells: Cells, n_rows: int) -> list[str]:
    """The different values of the first rows, in the order of their coming."""
    for n_first in _ROWS_GLANCED_AT:
        texts, codes = cells.take(np.arange(min(n_rows, n_first))).texts()
        found = [texts[code] for code in dict.fromkeys(codes.tolist()) if texts[code].strip()]
        if len(found) > _MOST_SPELLINGS or n_first >= n_rows:
            break
    return found


def _cut_short(text: str) -> str:
    return text[:LONGEST_QUOTE] + "…" * (len(text) > LONGEST_QUOTE)


def _classes(table: Table, name: str) -> list[Label] | None:
    alone = replace(table, columns={name: table.columns[name]}, labels=None)
    try:
        labelled, _ = keep_classes(split_labels(alone, name), None, None, verbatim=False)
        labels, _ = learn_labels(labelled, verbatim=False)
    except LinserveError:
        return None
    commonest = [labels.classes[index] for index in np.argsort(-labels.counts, kind="stable")]
    return commonest if len(commonest) <= _MOST_CLASSES else None
