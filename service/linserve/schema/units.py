"""Keeping currencies and percentages from being mixed, within a table or against its model."""

import numpy as np

from linserve.readers.numerals import PERCENT, UNITS
from linserve.schema.number_column import NumberColumn
from linserve_core.records import Floats

# Shares are about 1 at most, and counts of percent are mostly well above this.
_LARGEST_SIZE_OF_SHARES = 5
_FAR_BEYOND_TRAINING = 10


def checked_unit(column: NumberColumn, values: Floats) -> str | None:
    """The unit that the column's cells have, if any does."""
    numerals, learnt = column.numerals, column.learnt
    has_unit = numerals.units != 0
    found = (
        UNITS[numerals.units[numerals.codes[numerals.first_row(has_unit)]]]
        if has_unit.any()
        else None
    )
    unit = (learnt and learnt.unit) or found
    if unit is None:
        return None
    source = "the model's training rows" if learnt and learnt.unit else "the rows above it"
    column.refuse_any(
        has_unit & (numerals.units != UNITS.index(unit)),
        f"has another unit than the {unit} of {source}. Convert it.",
    )
    if unit != UNITS[PERCENT]:
        return unit
    if learnt and not learnt.unit:
        column.refuse_any(
            has_unit & (learnt.size > _LARGEST_SIZE_OF_SHARES),
            "has a % sign, which makes 25% 0.25, but the model learnt numbers more like 25. "
            "Remove the sign.",
        )
    else:
        # Beside 12%, a bare 0.15 is surely 15%, but a bare 15 could be 15% or 1500%.
        largest = max(1, _FAR_BEYOND_TRAINING * learnt.size) if learnt else 1
        column.refuse_any(
            ~has_unit & (np.abs(values) > largest),
            "has no % sign, in a column of percentages. Write 12% as 12% or as 0.12.",
        )
    return unit
