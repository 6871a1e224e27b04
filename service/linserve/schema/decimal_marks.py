"""Settling whether the mark in 1,234 or 1.234 is for decimals or for thousands."""

import numpy as np

from linserve.readers.numerals import PERCENT, UNITS
from linserve.readers.table import DecimalMark
from linserve.schema.number_column import NumberColumn
from linserve_core.errors import Remedy
from linserve_core.records import Mask

MARK_NAMES = {".": "point", ",": "comma"}

_USUAL_MARKS: dict[str | None, DecimalMark] = {",": ".", ";": ","}
_POINT_CURRENCIES = [UNITS.index(unit) for unit in ("$", "£", "¥", "₹")]
# Halfway, by ratio, between the two readings.
_SQUARE_ROOT_OF_THOUSAND = 1000**0.5


def mark_shown(column: NumberColumn) -> DecimalMark | None:
    """The mark proved by a cell that can be read in only one way, such as 0,5 or 1,234.5."""
    numerals = column.numerals
    if numerals.with_point is numerals.with_comma:
        return None
    needs: dict[DecimalMark, Mask] = {
        ".": numerals.is_number & np.isnan(numerals.with_comma),
        ",": numerals.is_number & np.isnan(numerals.with_point),
    }
    rare, usual = sorted(needs, key=lambda mark: numerals.count_rows(needs[mark]))
    column.refuse_any(
        needs[rare],
        f"has a decimal {MARK_NAMES[rare]}, but other rows have a {MARK_NAMES[usual]}. "
        "Use one of them.",
    )
    return usual if needs[usual].any() else None


def mark_presumed(column: NumberColumn, of_others: DecimalMark | None) -> DecimalMark | None:
    """For a column in which no cell proves a mark. `of_others` is the one that its table proves."""
    if column.numerals.with_point is column.numerals.with_comma:
        return None
    with_point, with_comma = np.abs(column.numerals.with_point), np.abs(column.numerals.with_comma)
    dotted, commaed = with_point < with_comma, with_point > with_comma
    doubtful = dotted | commaed
    if not doubtful.any():
        return None
    mark = None
    if not (dotted.any() and commaed.any()):
        written: DecimalMark = "." if dotted.any() else ","
        mark = of_others or _mark_of_training(column, written) or _mark_by_custom(column, written)
        if mark == written and _looks_grouped(column, doubtful, written, bool(of_others)):
            mark = None
        if mark and not of_others and _misfits_training(column, doubtful, mark, written):
            mark = None
    column.refuse_any(
        doubtful & (mark is None),
        "has three digits after its mark, which could be decimals or thousands, and the file "
        "doesn't settle which.",
        Remedy(goal="say whether the decimal mark is '.' or ','", option="decimal"),
        code="ambiguous_number",
    )
    return mark


def _mark_of_training(column: NumberColumn, written: DecimalMark) -> DecimalMark | None:
    reading = column.table.reading
    if column.learnt is None or reading.delimiter == ",":
        return None
    trained = column.learnt.reading
    is_same_dialect = reading.has_dialect_of(trained)
    return (
        trained.decimal if is_same_dialect or (not reading.delimiter and written == ",") else None
    )


def _mark_by_custom(column: NumberColumn, written: DecimalMark) -> DecimalMark | None:
    """A point, where writing thousands with a point would be far-fetched."""
    delimiter, units = column.table.reading.delimiter, column.numerals.units
    has_point_currency = np.isin(units, _POINT_CURRENCIES).any()
    if written == ",":
        return "." if delimiter == "," or has_point_currency else None
    has_other_currency = not has_point_currency and not np.isin(units, [0, PERCENT]).all()
    return None if delimiter == ";" or has_other_currency else "."


def _looks_grouped(
    column: NumberColumn, doubtful: Mask, written: DecimalMark, is_proved_by_others: bool
) -> bool:
    """Whether plain numbers beside these, as 950 beside 12.500, speak against decimals."""
    numerals, delimiter = column.numerals, column.table.reading.delimiter
    usual = _USUAL_MARKS.get(delimiter)
    was_learnt = column.learnt is not None and column.learnt.reading.decimal == written
    if was_learnt or usual == written or (usual is None and is_proved_by_others):
        return False
    values, _ = column.table.column(column.name).distinct()
    plain = numerals.is_number & ~doubtful & (np.abs(numerals.with_point) >= 10)
    if not any(isinstance(values[index], str) for index in np.flatnonzero(plain)):
        return False
    # A program writes decimals as 950.000 and 12.500, or as 950 and 12.5, but never mixed.
    keeps_zero = any(str(values[index]).strip().endswith("0") for index in np.flatnonzero(doubtful))
    return keeps_zero or usual is not None or delimiter == "\t"


def _misfits_training(
    column: NumberColumn, doubtful: Mask, mark: DecimalMark, written: DecimalMark
) -> bool:
    """Whether the other reading is nearer in size to what the model learnt."""
    numerals, reading, learnt = column.numerals, column.table.reading, column.learnt
    if learnt is None:
        return False
    as_decimals = np.fmin(np.abs(numerals.with_point), np.abs(numerals.with_comma))[doubtful]
    fits_as_thousands = bool(np.median(as_decimals) * _SQUARE_ROOT_OF_THOUSAND < learnt.size)
    if mark != written:
        return not fits_as_thousands
    # Machines write JSON and comma-delimited text with a point, whatever their country.
    is_machine_made = reading.delimiter == "," or not reading.is_sheet
    expected = learnt.reading.decimal or ("." if is_machine_made else None)
    return fits_as_thousands and expected != written
