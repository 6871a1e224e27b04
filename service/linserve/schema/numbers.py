"""Cells as numbers. Whatever could be read in two ways is refused, not guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linserve.readers.numerals import Form
from linserve.readers.table import DecimalMark, Table
from linserve.schema.decimal_marks import MARK_NAMES, mark_presumed, mark_shown
from linserve.schema.number_column import Learnt, NumberColumn
from linserve.schema.units import checked_unit
from linserve_core.data.columns import row_blocks
from linserve_core.errors import AS_CATEGORY, IGNORE_COLUMN, Remedy
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats

_ARRAYS_IN_CACHE = 4


@dataclass(frozen=True)
class Numbers:
    matrix: Floats
    decimal: DecimalMark | None
    """The mark that the columns had, if they agree on one."""
    units: dict[str, str | None]


def read_numbers(
    table: Table, names: Sequence[str], stated: DecimalMark | None, learnt: Mapping[str, Learnt]
) -> Numbers:
    """`learnt` is what the model knows of each column, and is empty in training."""
    columns = [NumberColumn(table, name, learnt.get(name)) for name in names]
    for column in columns:
        _check_words(column)
    shown = [stated or mark_shown(column) for column in columns]
    marks = set(shown) - {None}
    of_others = next(iter(marks)) if len(marks) == 1 else None

    read, units = [], {}
    for index, column in enumerate(columns):
        mark = shown[index] or mark_presumed(column, of_others)
        marks.add(mark)
        values = _values(column, mark or ".")
        units[column.name] = checked_unit(column, values)
        read.append((column.numerals, values))
    matrix = np.empty((len(table), len(names)))
    # Down a whole column, each write would miss the cache.
    for rows in row_blocks(len(table), _ARRAYS_IN_CACHE * len(names)):
        for index, (numerals, values) in enumerate(read):
            matrix[rows, index] = numerals.at(values, rows)
    marks.discard(None)
    return Numbers(matrix, marks.pop() if len(marks) == 1 else None, units)


def _check_words(column: NumberColumn) -> None:
    column.refuse_any(
        column.numerals.forms == Form.WORD.value,
        "is not a number, and the model needs one. Correct the cell or leave it blank."
        if column.learnt
        else "is not a number, in a column of numbers. Correct the cell or leave it blank.",
        *(() if column.learnt else (AS_CATEGORY, IGNORE_COLUMN)),
    )


def _values(column: NumberColumn, mark: DecimalMark) -> Floats:
    numerals = column.numerals
    values = numerals.with_comma if mark == "," else numerals.with_point
    column.refuse_any(
        numerals.is_number & np.isnan(values),
        f"is not a number with a decimal {MARK_NAMES[mark]}.",
        Remedy(goal="read it with the other mark", option="decimal"),
    )
    column.refuse_any(
        np.abs(values) > MAX_MAGNITUDE,
        f"is infinite or beyond ±{MAX_MAGNITUDE:g}. Correct it, or leave it blank.",
    )
    return values
