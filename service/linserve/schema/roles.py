"""Inferring what a column is for: a number, a category, or something that must not be learnt."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from linserve.readers.cells import Cells, ListCells, NestedCells, value_text
from linserve.readers.numerals import Form
from linserve.readers.table import Table
from linserve.schema.date_numbers import are_date_numbers
from linserve.schema.date_spellings import is_date
from linserve.schema.headers import (
    is_index,
    is_named_as_id,
    is_named_as_person,
    is_named_as_person_id,
    is_named_as_quantity,
    may_be_id,
)
from linserve.schema.personal import are_personal
from linserve_core.errors import AS_CATEGORY, IGNORE_COLUMN
from linserve_core.limits import MAX_LEVELS
from linserve_core.records import Floats, Mask

ColumnType = Literal["number", "category", "vector", "ignored"]

_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\W\d_]{1,12}(?:/[^\W\d_]{1,12})?[²³]?|°[CF]?)")

_CODE = re.compile(r"(?=.*\d)\S+")
_HASH = re.compile(r"[\da-f]{8}-?([\da-f]{4}-?){3}[\da-f]{12,}", re.IGNORECASE)
_SAMPLE_SIZE = 500
_NEARLY_ALL = 0.8
_MOSTLY_DISTINCT = 0.7
_FEWEST_ROWS_FOR_IDS = 8
_FEWEST_ROWS_FOR_ANY_RUN = 100
_FEWEST_MEASUREMENTS = 10
_FEWEST_REPEATED_IDS = 20
_ROWS_FOR_A_LEVEL, _FEWEST_PEOPLE = 10, 15
_LEAST_PADDED_SHARE = 0.05
_WORDS_IN_FREE_TEXT = 5


@dataclass(frozen=True)
class Role:
    type: ColumnType
    reason: str | None = None
    id_rank: int = 0
    """Above 0 if the column could be echoed beside the scores; the highest is."""

    size: int | None = None
    """A vector's."""


@dataclass(frozen=True)
class Run:
    """Distinct whole numbers."""

    count: int
    low: float
    high: float
    rises: bool

    def __add__(self, later: "Run") -> "Run":
        rises = self.rises and later.rises and self.high < later.low
        return Run(
            self.count + later.count, min(self.low, later.low), max(self.high, later.high), rises
        )

    def numbers_rows(self, name: str) -> bool:
        """Being all distinct is not enough, as salaries often are. These also leave few gaps."""
        if self.count < _FEWEST_ROWS_FOR_IDS or is_named_as_quantity(name):
            return False
        if 0 <= self.low <= 1 + self.count / 10:
            # What filtering leaves of a row number has more gaps, but still rises.
            least_density = 0.5 if self.count >= _FEWEST_REPEATED_IDS and self.rises else 0.85
        else:
            least_density = 0.9 if self.count >= _FEWEST_ROWS_FOR_ANY_RUN else np.inf
        return least_density <= self.count / (self.high - self.low + 1) <= 1


NUMBER, CATEGORY = Role("number"), Role("category")
EMPTY = Role("ignored", "It is empty.")
NESTED = Role(
    "ignored", "It holds objects, bytes, or lists that are not all numbers of one length."
)
ROW_NUMBER = Role("ignored", "It is a row number.", id_rank=2)
ID = Role("ignored", "It is an ID.", id_rank=4)
_PERSONAL = Role("ignored", "It holds names or addresses, which a model should not store.")
_PADDED_CODES = Role("category", "Its leading zeros mark it as codes, not quantities.")
_NAMED_CODES = Role("category", "Its name marks it as codes, not quantities.")
_DATES = Role("ignored", "It holds dates. Derive a number from them, such as days since.")
_FREE_TEXT = Role("ignored", "It holds free text.")
_NEARLY_IDS = Role("ignored", "Most rows have a value of their own, as with an ID or a name.")
_DISTINCT_NAMES = Role("ignored", "Every row has a value of its own, as with a name.", id_rank=1)
_DISTINCT_CODES = Role("ignored", "Every row has a value of its own, as with an ID.", id_rank=3)


def infer_role(table: Table, name: str) -> Role:
    if isinstance(nested := table.columns[name], ListCells) and _is_vector(nested):
        return forced_role(table, name)
    if isinstance(nested, ListCells) and (nested.lengths == ListCells.BLANK).all():
        return EMPTY
    if isinstance(nested, NestedCells) and nested.is_throughout:
        return NESTED
    cells = table.column(name)
    if (cells.numerals.forms == Form.WORD).any() or _are_padded_codes(cells):
        return _text_role(table, name, cells)
    return _number_role(name, cells) if cells.numerals.is_number.any() else EMPTY


def forced_role(table: Table, name: str) -> Role:
    """For a column that is to be learnt from, whatever it looks like."""
    if isinstance(lists := table.needed(name), ListCells) and lists.usual_length:
        return Role("vector", size=lists.usual_length)
    return NUMBER if is_mostly_numbers(table.column(name)) else CATEGORY


def holds_people(name: str, cells: Cells) -> bool:
    """Whether it has names or addresses, whatever else it was left out for."""
    texts = some_texts(cells)
    return bool(texts) and are_personal(name, texts)


def some_texts(cells: Cells) -> list[str]:
    """The filled cells of a few hundred rows."""
    filled = np.flatnonzero(~cells.blanks())
    drawn = np.random.default_rng(0).choice(filled, min(len(filled), _SAMPLE_SIZE), replace=False)
    return [value_text(value).strip() for value in cells.take(np.sort(drawn)).listed()]


def run_of(cells: Cells) -> Run | None:
    """None unless its numbers are whole and distinct."""
    values = _numbers(cells)
    is_run = len(values) and _are_whole(values) and np.ptp(values) + 1 >= len(values)
    if not is_run or len(np.unique(values)) < len(values):
        return None
    return Run(len(values), float(values.min()), float(values.max()), _rises(values))


def is_row_number(name: str, cells: Cells) -> bool:
    run = run_of(cells)
    return run is not None and run.numbers_rows(name)


def _is_vector(cells: ListCells) -> bool:
    """A faulty embedding must be named, not passed over. Lists of codes may be of any length."""
    if not (size := cells.usual_length):
        return False
    share = np.mean(cells.lengths[cells.lengths != ListCells.BLANK] == size)
    return bool(share == 1 or (share >= 0.5 and size > 1 and not _are_whole(cells.numbers)))


def _numbers(cells: Cells) -> Floats:
    numerals = cells.numerals
    return numerals.with_point[numerals.codes[numerals.is_number[numerals.codes]]]


def _are_whole(values: Floats) -> bool:
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())


def _rises(values: Floats) -> bool:
    return bool((np.diff(values) > 0).all())


def _texts(cells: Cells, which: Mask) -> list[str]:
    values, _ = cells.distinct()
    return [value_text(values[index]).strip() for index in np.flatnonzero(which).tolist()]


def _number_role(name: str, cells: Cells) -> Role:
    values = _numbers(cells)
    if _are_whole(values) and (role := _identifier_role(name, cells, values)):
        return role
    return _DATES if are_date_numbers(name, values) else NUMBER


def _identifier_role(name: str, cells: Cells, values: Floats) -> Role | None:
    if is_index(name) or is_row_number(name, cells):
        return replace(ROW_NUMBER, id_rank=ID.id_rank) if is_named_as_id(name) else ROW_NUMBER
    digits = {len(str(int(end))) for end in (values.min(), values.max())}
    has_one_width = len(digits) == 1 and values.min() >= 0
    if may_be_id(name) or is_named_as_person(name) or is_named_as_person_id(name):
        # Counted on the cells, since a float can't tell long IDs apart.
        n_distinct = len(cells.distinct()[0]) - int(cells.blanks().any())
        if are_ids(name, n_distinct, len(values)):
            return ID
        if is_named_as_id(name):
            return _NAMED_CODES
        if n_distinct >= len(values) > 2 and has_one_width and values.min() >= 100:
            return ID
    # Issued in order. Shorter numbers may be sorted amounts, and longer ones Unix times.
    is_serial = has_one_width and digits <= {7, 8, 9} and len(values) >= _FEWEST_REPEATED_IDS
    if not is_serial or not _rises(values):
        return None
    return None if is_named_as_quantity(name) or are_date_numbers(name, values) else _DISTINCT_CODES


def are_ids(name: str, n_distinct: int, n_rows: int) -> bool:
    """Whether codes under this name stand for individuals, and not for a few stores or plans."""
    if is_named_as_person_id(name) and n_distinct >= _FEWEST_ROWS_FOR_IDS:
        return True
    if is_named_as_person(name) and n_distinct >= _FEWEST_PEOPLE:
        return True
    are_thin = _FEWEST_REPEATED_IDS <= n_distinct > n_rows / _ROWS_FOR_A_LEVEL
    return is_named_as_id(name) and (are_thin or _are_many(n_distinct, n_rows))


def are_text_ids(name: str, texts: list[str], n_distinct: int, n_rows: int) -> bool:
    if all(map(_HASH.fullmatch, texts)):
        return are_ids("id", n_distinct, n_rows)
    # A `subject` may also be Maths 101.
    are_words = is_named_as_person(name) and not all(map(_CODE.fullmatch, texts))
    return are_ids(name, n_distinct, n_rows) and not are_words


def _are_many(n_distinct: int, n_rows: int) -> bool:
    return n_distinct > min(MAX_LEVELS, n_rows / 2)


def _text_role(table: Table, name: str, cells: Cells) -> Role:
    numerals = cells.numerals
    filled = numerals.forms > Form.MISSING
    texts = sorted(set(_texts(cells, filled)))
    sample = texts[:: len(texts) // _SAMPLE_SIZE + 1]
    n_rows = numerals.count_rows(filled)
    # Slips of case are not values of their own.
    n_distinct = len({text.casefold() for text in texts})
    is_all_distinct = n_distinct == n_rows
    is_mostly_distinct = n_distinct > _MOSTLY_DISTINCT * n_rows

    # What the name or the spelling settles.
    if np.mean(list(map(is_date, sample))) >= _NEARLY_ALL:
        return _DATES
    if are_text_ids(name, sample, n_distinct, n_rows):
        return ID
    if is_named_as_id(name):
        return CATEGORY
    if may_be_id(name) and is_mostly_distinct and n_rows > 2:
        return ID if is_all_distinct else _NEARLY_IDS

    # Measurements with something wrong in them must not pass for levels or IDs.
    if is_mostly_numbers(cells) and not (is_mostly_distinct and _are_mixed_codes(cells)):
        return NUMBER  # Reading it names the stray word.
    if n_distinct > _FEWEST_MEASUREMENTS and _share_a_unit(sample, is_all_distinct):
        table.refuse(
            "invalid_number",
            name,
            numerals.first_row(numerals.forms == Form.WORD),
            "is text, in a column of numbers with a unit after them. Remove the unit.",
            AS_CATEGORY,
            IGNORE_COLUMN,
        )

    # How often the values repeat.
    is_prose = np.median([len(text.split()) for text in sample]) >= _WORDS_IN_FREE_TEXT
    if is_prose and (is_all_distinct or (_are_many(n_distinct, n_rows) and n_distinct > 10)):
        return _FREE_TEXT
    if is_all_distinct and n_rows == len(table) >= _FEWEST_ROWS_FOR_IDS:
        return _DISTINCT_NAMES if any(" " in text for text in sample) else _DISTINCT_CODES
    fewest = _FEWEST_ROWS_FOR_IDS if is_all_distinct else _FEWEST_REPEATED_IDS
    if is_mostly_distinct and n_distinct >= fewest:
        return _NEARLY_IDS
    if holds_people(name, cells):
        return _PERSONAL
    return CATEGORY if (numerals.forms == Form.WORD).any() else _PADDED_CODES


def _are_padded_codes(cells: Cells) -> bool:
    """00123 is a code, and so is a column of 01 to 12, but one 07 among ages is a slip."""
    numerals = cells.numerals
    padded = numerals.forms == Form.PADDED
    if not padded.any() or not _are_whole(numerals.with_point[numerals.is_number]):
        return False
    is_common = numerals.count_rows(padded) > max(1, _LEAST_PADDED_SHARE * len(numerals.codes))
    return is_common or any(len(text) > 2 and text.strip("0") for text in _texts(cells, padded))


def is_mostly_numbers(cells: Cells) -> bool:
    numerals = cells.numerals
    numbers, words = numerals.is_number, numerals.forms == Form.WORD
    # Most rows may say "not measured", and still the numbers have more values than the words.
    has_more = numbers.sum() > words.sum() or numerals.count_rows(numbers) >= numerals.count_rows(
        words
    )
    return bool(has_more) and not _are_padded_codes(cells)


def _are_mixed_codes(cells: Cells) -> bool:
    """Whole numbers among many codes such as 'PC 17599', rather than a measurement with typos."""
    numerals = cells.numerals
    words = _texts(cells, numerals.forms == Form.WORD)
    codes = [w for w in words if any(map(str.isdigit, w)) and not _NUMBER_WITH_UNIT.fullmatch(w)]
    are_many = len(codes) > max(5, len(numerals.forms) / 10)
    return are_many and _are_whole(numerals.with_point[numerals.is_number])


def _share_a_unit(sample: list[str], is_all_distinct: bool) -> bool:
    units = Counter(found[1] for found in map(_NUMBER_WITH_UNIT.fullmatch, sample) if found)
    for unit, count in units.most_common(1):
        # Distinct values that end in one capital, as 1234X does, are IDs.
        is_check_letter = is_all_distinct and len(unit) == 1 and unit.isupper()
        return count >= _NEARLY_ALL * len(sample) and not is_check_letter
    return False
