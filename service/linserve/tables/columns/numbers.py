"""Cells as numbers. Whatever could be read in two ways is refused, not guessed."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from linserve.tables.numerals import PERCENT, UNITS, Form, Numerals
from linserve.tables.table import DecimalMark, Reading, Table
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats, Mask

_POINT_CURRENCIES = [UNITS.index(unit) for unit in ("$", "£", "¥", "₹", "US$", "USD", "GBP")]
_MARK_NAMES = {".": "point", ",": "comma"}


def read_numbers(
    table: Table, names: Sequence[str], stated: DecimalMark | None, trained: Reading | None
) -> tuple[Floats, DecimalMark | None]:
    """Rows × columns, and the decimal mark found. `trained` is how the model's rows were read."""
    columns = {name: table.column(name).numerals for name in names}
    for name, numerals in columns.items():
        _check_words(table, name, numerals, is_training=trained is None)
        _check_units(table, name, numerals)
    shown = {name: stated or _mark_shown(table, name, n) for name, n in columns.items()}
    marks = set(shown.values()) - {None}
    shared = next(iter(marks)) if len(marks) == 1 else None

    matrix = np.empty((len(table), len(names)))
    for place, (name, numerals) in enumerate(columns.items()):
        mark = shown[name] or shared or _mark_presumed(table, name, numerals, trained)
        marks.add(mark)
        values = numerals.with_comma if mark == "," else numerals.with_point
        if (unreadable := numerals.is_number & np.isnan(values)).any():
            fault = f"is not a number with a decimal {_MARK_NAMES[mark or '.']}. Check `decimal`."
            _refuse(table, name, numerals, unreadable, fault)
        if (huge := np.abs(values) > MAX_MAGNITUDE).any():
            fault = f"is infinite or beyond ±{MAX_MAGNITUDE:g}. Correct it, or leave it blank."
            _refuse(table, name, numerals, huge, fault)
        matrix[:, place] = values[numerals.codes]
    marks.discard(None)
    return matrix, marks.pop() if len(marks) == 1 else None


def _check_words(table: Table, name: str, numerals: Numerals, *, is_training: bool) -> None:
    if (words := numerals.forms == Form.WORD).any():
        fault = (
            "is not a number, in a column of numbers. Correct the cell or leave it blank, or list "
            "the column in `categorical` or `ignore`."
            if is_training
            else "is not a number, and the model needs one. Correct the cell or leave it blank."
        )
        _refuse(table, name, numerals, words, fault)


def _check_units(table: Table, name: str, numerals: Numerals) -> None:
    if not numerals.units.any():
        return
    has_unit = numerals.units != 0
    unit = numerals.units[numerals.codes[numerals.first_row(has_unit)]]
    if (other := has_unit & (numerals.units != unit)).any():
        fault = f"has another unit than the {UNITS[unit]} above it. Convert them all to one."
        _refuse(table, name, numerals, other, fault)
    # Beside 12%, a bare 0.15 is surely 15%, but a bare 15 could be 15% or 1500%.
    size = np.fmin(np.abs(numerals.with_point), np.abs(numerals.with_comma))
    if unit == PERCENT and (bare := ~has_unit & (size >= 1)).any():
        fault = "has no % sign, though other rows do. Write it in all of them, or in none."
        _refuse(table, name, numerals, bare, fault)


def _mark_shown(table: Table, name: str, numerals: Numerals) -> DecimalMark | None:
    """The mark proved by a cell that can be read in only one way, such as 0,5 or 1,234.5."""
    if numerals.with_point is numerals.with_comma:
        return None
    needs_point = numerals.is_number & np.isnan(numerals.with_comma)
    needs_comma = numerals.is_number & np.isnan(numerals.with_point)
    if needs_point.any() and needs_comma.any():
        rarer_first = sorted(
            [("point", needs_point), ("comma", needs_comma)],
            key=lambda pair: numerals.count_rows(pair[1]),
        )
        (rare_mark, rare), (usual_mark, _) = rarer_first
        fault = f"has a decimal {rare_mark}, but other rows have a {usual_mark}. Use one of them."
        _refuse(table, name, numerals, rare, fault)
    return "." if needs_point.any() else "," if needs_comma.any() else None


def _mark_presumed(
    table: Table, name: str, numerals: Numerals, trained: Reading | None
) -> DecimalMark | None:
    """For a column whose only marks are as in 1.234 or 1,234, in a file with no other evidence."""
    with_point, with_comma = np.abs(numerals.with_point), np.abs(numerals.with_comma)
    dotted, commaed = with_point < with_comma, with_point > with_comma
    if not (dotted.any() or commaed.any()):
        return None
    delimiter = table.reading.delimiter
    if trained and trained.decimal and delimiter != ",":
        same_dialect = (trained.format, trained.delimiter) == (table.reading.format, delimiter)
        if same_dialect or (delimiter is None and not dotted.any()):
            return trained.decimal
    if not dotted.any():
        if delimiter == "," or np.isin(numerals.units, _POINT_CURRENCIES).any():
            return "."
    elif not commaed.any() and delimiter != ";" and not _dots_may_group(table, name, dotted):
        return "."
    table.refuse(
        "ambiguous_number",
        name,
        numerals.first_row(dotted | commaed),
        "has three digits after its mark, which could be decimals or thousands, and nothing in "
        "the file tells which. Set `decimal` to '.' or ','.",
    )


def _dots_may_group(table: Table, name: str, dotted: Mask) -> bool:
    """A program writes decimals as 950.000 and 12.500, or as 950 and 12.5, but never mixed."""
    cells = table.column(name)
    values, _ = cells.distinct()
    whole = cells.numerals.is_number & ~dotted & (np.abs(cells.numerals.with_point) >= 10)
    has_bare_text = any(isinstance(values[place], str) for place in np.flatnonzero(whole))
    keeps_zero = any(str(values[place]).strip().endswith("0") for place in np.flatnonzero(dotted))
    return has_bare_text and (keeps_zero or table.reading.delimiter == "\t")


def _refuse(table: Table, name: str, numerals: Numerals, values: Mask, fault: str) -> NoReturn:
    table.refuse("invalid_number", name, numerals.first_row(values), fault)
