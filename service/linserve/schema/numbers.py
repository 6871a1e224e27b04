"""Cells as numbers, with their decimal mark and their unit.

Whatever could be read in two ways, as 1,234 can, is refused and not guessed.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linserve.readers.cells import Cells, ValueCells, value_text
from linserve.readers.numerals import PERCENT, UNITS, Form, Numerals
from linserve.readers.synonyms import TRUTH_VALUES
from linserve.readers.table import DecimalMark, Reading, Table
from linserve_core.data.columns import row_blocks
from linserve_core.errors import AS_CATEGORY, IGNORE_COLUMN, Remedy
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats, Indices, Mask

MARK_NAMES = {".": "point", ",": "comma"}

_OF_SEX = re.compile(r"sex|gender|male|wom[ae]n|geschlecht", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"[\W_]{1,4}")
_ARRAYS_IN_CACHE = 4
_USUAL_MARKS: dict[str | None, DecimalMark] = {",": ".", ";": ","}
_POINT_CURRENCIES = [UNITS.index(unit) for unit in ("$", "£", "¥", "₹")]
# Halfway, by ratio, between the two readings.
_SQUARE_ROOT_OF_THOUSAND = 1000**0.5
# Shares are about 1 at most, and counts of percent are mostly well above this.
_LARGEST_SIZE_OF_SHARES = 5
FAR_BEYOND_TRAINING = 10


@dataclass(frozen=True)
class TrainedColumn:
    """What a model knows of a column of numbers, by which later cells are checked."""

    reading: Reading
    unit: str | None
    size: float
    """The root mean square of the training values."""


@dataclass(frozen=True)
class _NumberColumn:
    table: Table
    name: str
    learnt: TrainedColumn | None

    @property
    def numerals(self) -> Numerals:
        return self.table.column(self.name).numerals

    def refuse_any(
        self, values: Mask, fault: str, *remedies: Remedy, code: str = "invalid_number"
    ) -> None:
        if values.any():
            self.table.refuse(code, self.name, self.numerals.first_row(values), fault, *remedies)


@dataclass(frozen=True)
class Numbers:
    """Some columns as a matrix, with NaN for a blank, and how they were written."""

    matrix: Floats
    decimal: DecimalMark | None
    """The mark that the columns had, if they agree on one."""
    units: dict[str, str | None]


def read_numbers(
    table: Table,
    names: Sequence[str],
    stated: DecimalMark | None,
    learnt: Mapping[str, TrainedColumn],
) -> Numbers:
    """Reads columns as numbers: together, since one may prove the decimal mark of another.

    `learnt` is what the model knows of each column, and is empty in training.
    """
    read: list[tuple[Any, Indices | None]] = []
    columns, units, marks = {}, {}, set[DecimalMark | None]()
    for index, name in enumerate(names):
        cells, own = table.column(name), learnt.get(name)
        units[name] = own.unit if own else None
        if cells.plain is None or units[name] == UNITS[PERCENT]:
            columns[index] = _NumberColumn(table, name, own)
        else:
            marks.add(stated or cells.mark)
        read.append((cells.plain, None))

    for column in columns.values():
        _check_words(column)
    shown = {index: stated or _mark_shown(column) for index, column in columns.items()}
    marks = {*marks, *shown.values()} - {None}
    of_others = next(iter(marks)) if len(marks) == 1 else None
    for index, column in columns.items():
        mark = shown[index] or _mark_presumed(column, of_others)
        marks.add(mark)
        values, numerals = _values(column, mark or "."), column.numerals
        units[column.name] = _checked_unit(column, values)
        read[index] = values, None if numerals.is_by_row else numerals.codes

    matrix = np.empty((len(table), len(names)))
    # Down a whole column, each write would miss the cache.
    for rows in row_blocks(len(table), _ARRAYS_IN_CACHE * len(names)):
        for index, (values, codes) in enumerate(read):
            matrix[rows, index] = values[rows if codes is None else codes[rows]]
        if (is_huge := np.abs(matrix[rows]) > MAX_MAGNITUDE).any():
            row, index = np.argwhere(is_huge)[0].tolist()
            fault = f"is infinite or beyond ±{MAX_MAGNITUDE:g}. Correct it, or leave it blank."
            table.refuse("invalid_number", names[index], rows.start + row, fault)
    marks.discard(None)
    return Numbers(matrix, marks.pop() if len(marks) == 1 else None, units)


def flag_words(name: str) -> dict[str, int]:
    """Those that are 1 or 0 in a column that was learnt as such. For a sex, F is not false."""
    return {w: int(own) for w, own in TRUTH_VALUES.items() if w != "f" or not _OF_SEX.search(name)}


def with_truth_as_numbers(table: Table, names: Sequence[str]) -> Table:
    """For columns that were learnt as 0 and 1, in which true or "no" is one of those."""
    changed: dict[str, Cells] = {}
    for name in names:
        cells = table.column(name)
        if cells.plain is None and (cells.numerals.forms == Form.WORD.value).any():
            words = flag_words(name)
            values, codes = cells.distinct()
            pairs = ((value, value_text(value).strip().lower()) for value in values)
            read = [words.get(text, value) for value, text in pairs]
            changed[name] = ValueCells(read, codes)
    return replace(table, columns=table.columns | changed) if changed else table


def _check_words(column: _NumberColumn) -> None:
    if not (is_word := column.numerals.forms == Form.WORD.value).any():
        return
    row = column.numerals.first_row(is_word)
    (text,), _ = column.table.column(column.name).take(np.array([row])).texts()
    # Any other cell may be private, so it is not repeated.
    mark = text.strip() if _PLACEHOLDER.fullmatch(text.strip()) else None
    as_blank = Remedy(goal="read such cells as blanks", option="na_values", value=mark)
    why = "and the model needs one" if column.learnt else "in a column of numbers"
    fault = f"is not a number, {why}. Correct the cell or leave it blank."
    remedies = [as_blank] if column.learnt else [as_blank, AS_CATEGORY, IGNORE_COLUMN]
    column.table.refuse("invalid_number", column.name, row, fault, *remedies)


def _values(column: _NumberColumn, mark: DecimalMark) -> Floats:
    numerals = column.numerals
    values = numerals.with_comma if mark == "," else numerals.with_point
    column.refuse_any(
        numerals.is_number & np.isnan(values),
        f"is not a number with a decimal {MARK_NAMES[mark]}.",
        Remedy(goal="read it with the other mark", option="decimal"),
    )
    return values


def _mark_shown(column: _NumberColumn) -> DecimalMark | None:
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


def _mark_presumed(column: _NumberColumn, of_others: DecimalMark | None) -> DecimalMark | None:
    """For a column in which no cell proves a mark. `of_others` is the one that its table proves."""
    if column.numerals.with_point is column.numerals.with_comma:
        return None
    with_point, with_comma = np.abs(column.numerals.with_point), np.abs(column.numerals.with_comma)
    dotted, commaed = with_point < with_comma, with_point > with_comma
    ambiguous = dotted | commaed
    if not ambiguous.any():
        return None
    mark = None
    if not (dotted.any() and commaed.any()):
        written: DecimalMark = "." if dotted.any() else ","
        mark = of_others or _mark_of_training(column, written) or _mark_by_custom(column, written)
        if mark == written and _looks_grouped(column, ambiguous, written, bool(of_others)):
            mark = None
        if mark and not of_others and _misfits_training(column, ambiguous, mark, written):
            mark = None
    column.refuse_any(
        ambiguous & (mark is None),
        "has three digits after its mark, which could be decimals or thousands, and the file "
        "doesn't settle which.",
        Remedy(goal="say whether the decimal mark is '.' or ','", option="decimal"),
        code="ambiguous_number",
    )
    return mark


def _mark_of_training(column: _NumberColumn, written: DecimalMark) -> DecimalMark | None:
    reading = column.table.reading
    if column.learnt is None or reading.delimiter == ",":
        return None
    trained = column.learnt.reading
    is_lone_comma = not reading.delimiter and written == ","
    return trained.decimal if reading.has_dialect_of(trained) or is_lone_comma else None


def _mark_by_custom(column: _NumberColumn, written: DecimalMark) -> DecimalMark | None:
    """A point, where writing thousands with a point would be far-fetched."""
    delimiter, units = column.table.reading.delimiter, column.numerals.units
    has_point_currency = np.isin(units, _POINT_CURRENCIES).any()
    if written == ",":
        return "." if delimiter == "," or has_point_currency else None
    has_other_currency = not has_point_currency and not np.isin(units, [0, PERCENT]).all()
    return None if delimiter == ";" or has_other_currency else "."


def _looks_grouped(
    column: _NumberColumn, ambiguous: Mask, written: DecimalMark, is_proved_by_others: bool
) -> bool:
    """Whether plain numbers beside these, as 950 beside 12.500, speak against decimals."""
    numerals, delimiter = column.numerals, column.table.reading.delimiter
    usual = _USUAL_MARKS.get(delimiter)
    was_learnt = column.learnt is not None and column.learnt.reading.decimal == written
    if was_learnt or usual == written or (usual is None and is_proved_by_others):
        return False
    values, _ = column.table.column(column.name).distinct()
    plain = numerals.is_number & ~ambiguous & (np.abs(numerals.with_point) >= 10)
    if not any(isinstance(values[index], str) for index in np.flatnonzero(plain)):
        return False
    # A program writes decimals as 950.000 and 12.500, or as 950 and 12.5, but never mixed.
    keeps_zero = any(str(values[i]).strip().endswith("0") for i in np.flatnonzero(ambiguous))
    return keeps_zero or usual is not None or delimiter == "\t"


def _misfits_training(
    column: _NumberColumn, ambiguous: Mask, mark: DecimalMark, written: DecimalMark
) -> bool:
    """Whether the other reading is nearer in size to what the model learnt."""
    numerals, reading, learnt = column.numerals, column.table.reading, column.learnt
    if learnt is None:
        return False
    as_decimals = np.fmin(np.abs(numerals.with_point), np.abs(numerals.with_comma))[ambiguous]
    fits_as_thousands = bool(np.median(as_decimals) * _SQUARE_ROOT_OF_THOUSAND < learnt.size)
    if mark != written:
        return not fits_as_thousands
    # Machines write JSON and comma-delimited text with a point, whatever their country.
    is_machine_made = reading.delimiter == "," or not reading.is_sheet
    expected = learnt.reading.decimal or ("." if is_machine_made else None)
    return fits_as_thousands and expected != written


def _checked_unit(column: _NumberColumn, values: Floats) -> str | None:
    """The unit that the column's cells have, if any does."""
    numerals, learnt = column.numerals, column.learnt
    has_unit = numerals.units != 0
    unit = learnt.unit if learnt else None
    if not unit and not has_unit.any():
        return None
    unit = unit or UNITS[numerals.units[numerals.codes[numerals.first_row(has_unit)]]]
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
        largest = max(1, FAR_BEYOND_TRAINING * learnt.size) if learnt else 1
        column.refuse_any(
            ~has_unit & (np.abs(values) > largest),
            "has no % sign, in a column of percentages. Write 12% as 12% or as 0.12.",
        )
    return unit
