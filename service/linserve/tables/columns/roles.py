"""Inferring what a column is for: a number, a category, or something that must not be learnt."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from linserve.tables.cells import Cells
from linserve.tables.columns.levels import value_text
from linserve.tables.numerals import Form, Numerals
from linserve.tables.table import Table
from linserve_core.limits import MAX_LEVELS
from linserve_core.records import Floats

ColumnType = Literal["number", "category", "ignored"]

_ID_WORDS = {"id", "uuid", "guid"}
# These end the names of identifiers, but also of measurements, so the values must agree.
_ID_ENDINGS = {"no", "nr", "num", "number", "key", "code", "ref", "phone", "account", "ticket"}
_ID_NAMES = re.compile(
    r"(row|index|idx|serial|obs|record|#|row.?names?|.?unnamed:? ?[01].?|"
    r"(customer|user|client|member|account|order|patient|employee|row)id)|.*(编号|序号|号码|账号)"
)
_NAME_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")

_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|[a-z]{3,4}|[-+]\d\d(?::?\d\d)?)?"
_DATES = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])",
    r"[0-3]?\d([-/])[0-3]?\d\1(?:\d{4}|\d\d)",
    r"[0-3]?\d\.[0-3]?\d\.\d{4}|[0-3]\d\.[01]\d\.\d\d",
    rf"(?:[a-z]+, )?{_DAY}[-/ ]?{_MONTH},?[-/ ]?\d{{2,4}}",
    rf"(?:[a-z]+, )?{_MONTH}[-/ ](?:{_DAY},? )?\d{{2,4}}",
    r"\d{4}年\d\d?月(?:\d\d?日)?",
]
_DATE = re.compile(rf"(?:{'|'.join(_DATES)})(?:(?:t|,? ){_TIME})?", re.IGNORECASE)
_NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\W\d_]{1,12}[²³]?|°[CF]?|[^\W\d_]+/[^\W\d_]+)")

_SAMPLE_SIZE = 500
_MOSTLY_DISTINCT = 0.7
_FEWEST_ROWS_FOR_IDS = 8
_FEWEST_ROWS_FOR_ANY_RUN = 100
_FEWEST_MEASUREMENTS = 10
_WORDS_IN_FREE_TEXT = 5


@dataclass(frozen=True)
class Role:
    type: ColumnType
    reason: str | None = None
    id_rank: int = 0
    """Above 0 if the column could be echoed beside the scores; the highest is."""


NUMBER, CATEGORY = Role("number"), Role("category")
EMPTY = Role("ignored", "It is empty.")
_PADDED_CODES = Role("category", "Its leading zeros mark it as codes, not quantities.")
_NAMED_CODES = Role("category", "Its name marks it as codes, not quantities.")
_DATES_ROLE = Role("ignored", "It holds dates. Derive a number from them, such as days since.")
_FREE_TEXT = Role("ignored", "It holds free text.")
_NEARLY_IDS = Role("ignored", "Most rows have a value of their own, as with an ID or a name.")
_DISTINCT_NAMES = Role("ignored", "Every row has a value of its own, as with a name.", id_rank=1)
_ROW_NUMBER = Role("ignored", "It is a row number.", id_rank=2)
_DISTINCT_CODES = Role("ignored", "Every row has a value of its own, as with an ID.", id_rank=3)
HIGHEST_ID_RANK = 4
_ID = Role("ignored", "It is an ID.", id_rank=HIGHEST_ID_RANK)


def infer_role(table: Table, name: str) -> Role:
    cells = table.column(name)
    numerals = cells.numerals
    has_words = (numerals.forms == Form.WORD).any()
    if not has_words and not numerals.is_number.any():
        return EMPTY
    if has_words or (numerals.forms == Form.PADDED).any():
        return _text_role(table, name, cells)
    return _number_role(name, cells)


def forced_role(cells: Cells) -> Role:
    """For a column that is to be learnt from, whatever it looks like."""
    return NUMBER if _is_mostly_numbers(cells.numerals) else CATEGORY


def is_named_as_id(name: str) -> bool:
    words = _words(name)
    return bool(words) and not _ID_WORDS.isdisjoint({words[0], words[-1]})


def may_be_id(name: str) -> bool:
    has_ending = not _ID_ENDINGS.isdisjoint(_words(name)[-1:])
    return is_named_as_id(name) or has_ending or bool(_ID_NAMES.fullmatch(name.lower()))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _NAME_WORDS.findall(name)]


def _number_role(name: str, cells: Cells) -> Role:
    numerals = cells.numerals
    values = numerals.with_point[numerals.codes[numerals.is_number[numerals.codes]]]
    if not (values == np.floor(values)).all() or np.isinf(values).any():
        return _DATES_ROLE if _are_date_numbers(name, values) else NUMBER
    if may_be_id(name):
        n_distinct = len(cells.distinct()[0]) - int(cells.blanks().any())
        if is_named_as_id(name):
            return _ID if n_distinct > min(MAX_LEVELS, len(values) / 2) else _NAMED_CODES
        if n_distinct >= len(values) > 2:
            return _ROW_NUMBER if _is_run(values) else _ID
    if _is_row_number(values):
        return _ROW_NUMBER
    return _DATES_ROLE if _are_date_numbers(name, values) or _are_compact_dates(values) else NUMBER


def _is_run(values: Floats) -> bool:
    """Whether these are consecutive whole numbers, each once, in any order."""
    return bool(np.ptp(values) == len(values) - 1) and len(np.unique(values)) == len(values)


def _is_row_number(values: Floats) -> bool:
    """Being all distinct is not enough: salaries and timestamps often are."""
    if len(values) < _FEWEST_ROWS_FOR_IDS:
        return False
    if len(values) < _FEWEST_ROWS_FOR_ANY_RUN:
        return values.min() in (0, 1) and _is_run(values)
    # What filtering leaves of a row number still rises, and has more values than gaps.
    is_filtered_run = np.ptp(values) < 2 * len(values) and bool((np.diff(values) > 0).all())
    return is_filtered_run or _is_run(values)


def _are_date_numbers(name: str, values: Floats) -> bool:
    """Spreadsheet day numbers or Unix times, which only the column's name tells from amounts."""
    is_days = (values > 15_000) & (values < 60_000)
    return "date" in _words(name) and bool((is_days | (values > 1e8)).all())


def _are_compact_dates(values: Floats) -> bool:
    """As in 20240131."""
    if not ((values > 19_000_000) & (values < 21_000_000)).all():
        return False
    month, day = values // 100 % 100, values % 100
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _text_role(table: Table, name: str, cells: Cells) -> Role:
    numerals = cells.numerals
    values, _ = cells.distinct()
    filled = numerals.forms > Form.MISSING
    texts = sorted({value_text(values[place]).strip() for place in np.flatnonzero(filled)})
    sample = texts[:: len(texts) // _SAMPLE_SIZE + 1]
    n_filled = numerals.count_rows(filled)
    # Slips of case are not values of their own.
    n_distinct = len({text.casefold() for text in texts})
    distinct_share = n_distinct / n_filled

    def share(test: Callable[[str], object]) -> float:
        return sum(bool(test(text)) for text in sample) / len(sample)

    if share(_DATE.fullmatch) >= 0.8:
        return _DATES_ROLE
    if is_named_as_id(name):
        return _ID if n_distinct > min(MAX_LEVELS, n_filled / 2) else CATEGORY
    if may_be_id(name) and distinct_share > _MOSTLY_DISTINCT and n_filled > 2:
        return _ID if distinct_share == 1 else _NEARLY_IDS
    is_mostly_distinct = n_filled >= _FEWEST_ROWS_FOR_IDS and distinct_share > _MOSTLY_DISTINCT
    if _is_mostly_numbers(numerals) and not (is_mostly_distinct and _are_mixed_codes(cells)):
        return NUMBER  # Reading it names the stray word.
    is_prose = share(lambda text: len(text.split()) >= _WORDS_IN_FREE_TEXT) >= 0.5
    if is_prose and (distinct_share == 1 or n_distinct > min(MAX_LEVELS, max(n_filled / 2, 10))):
        return _FREE_TEXT
    if n_distinct > _FEWEST_MEASUREMENTS:
        _refuse_units(table, name, numerals, sample)
    if not is_mostly_distinct or (distinct_share < 1 and n_distinct <= _FEWEST_MEASUREMENTS * 2):
        return CATEGORY if (numerals.forms == Form.WORD).any() else _PADDED_CODES
    if distinct_share < 1 or n_filled < len(table):
        return _NEARLY_IDS
    return _DISTINCT_NAMES if share(lambda text: " " in text) else _DISTINCT_CODES


def _is_mostly_numbers(numerals: Numerals) -> bool:
    if (numerals.forms == Form.PADDED).any():
        return False
    numbers, words = numerals.is_number, numerals.forms == Form.WORD
    # Most rows may say "not measured", and still the numbers outnumber the words.
    has_many_numbers = numbers.sum() >= max(3 * words.sum(), 5)
    return bool(has_many_numbers) or numerals.count_rows(numbers) >= numerals.count_rows(words)


def _are_mixed_codes(cells: Cells) -> bool:
    """Whole numbers among many codes such as 'PC 17599', rather than a measurement with typos."""
    numerals = cells.numerals
    values, _ = cells.distinct()
    words = [value_text(values[place]) for place in np.flatnonzero(numerals.forms == Form.WORD)]
    codes = [w for w in words if any(map(str.isdigit, w)) and not _NUMBER_WITH_UNIT.fullmatch(w)]
    numbers = numerals.with_point[numerals.is_number]
    return len(codes) > max(5, len(values) / 10) and bool((numbers == np.floor(numbers)).all())


def _refuse_units(table: Table, name: str, numerals: Numerals, sample: list[str]) -> None:
    """Measurements such as '12 kg' would otherwise pass for levels or IDs."""
    units = {found and found[1] for found in map(_NUMBER_WITH_UNIT.fullmatch, sample)}
    if len(units) == 1 and None not in units:
        table.refuse(
            "invalid_number",
            name,
            numerals.first_row(numerals.forms == Form.WORD),
            "has a unit after its number, as the other rows do. Remove the unit, or list the "
            "column in `categorical` or `ignore`.",
        )
