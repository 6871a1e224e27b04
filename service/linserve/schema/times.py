"""The times of `order_by`: numbers, or dates however they are spelt. Only their order matters."""

import re

import numpy as np

from linserve.readers.numerals import Form
from linserve.readers.table import DecimalMark, Table
from linserve.schema.dates import DateParts, is_date_in_digits, read_dates
from linserve.schema.numbers import read_numbers
from linserve_core.errors import LinserveError, Remedy, quote
from linserve_core.records import Floats, Mask

_CODE = "invalid_date"
_SAMPLE_SIZE = 1_000
_MOSTLY = 0.8
_MOST_YEARS = 14
_PADDED_FRACTION = re.compile(r"0[1-9]\.\d\d")
_SIX_DIGIT_DATE = re.compile(r"(0?[1-9]|[12]\d|3[01])(0[1-9]|[12]\d|3[01])\d\d")


def read_times(
    table: Table, name: str, day_first: bool | None, decimal: DecimalMark | None
) -> Floats:
    """Each row's time, as a number that sorts as the time does."""
    cells = table.column(name)
    numerals = cells.numerals
    fault = "is blank, and `order_by` needs every row's time. Fill it in, or remove the row."
    table.refuse_any(_CODE, name, (numerals.forms <= Form.MISSING)[numerals.codes], fault)
    texts, codes = cells.texts()
    if day_first is None and numerals.is_number.all() and not are_dates_in_digits(texts):
        return read_numbers(table, [name], decimal, learnt={}).matrix[:, 0]
    return DateColumn(table, name).seconds(day_first)[codes]


def are_dates_in_digits(texts: list[str]) -> bool:
    """Most is enough: one stray cell must be named, not turn the others into quantities."""
    sample = [text.strip() for text in texts[:: len(texts) // _SAMPLE_SIZE + 1]]
    if np.mean(list(map(is_date_in_digits, sample))) >= _MOSTLY:
        return True
    if any(_PADDED_FRACTION.fullmatch(text) for text in sample):
        return True
    # As 010124 and 311224. Numbers that never start below 10 are left to rise, as 240131 does.
    starts_low = any(len(text) == 5 or text.startswith("0") for text in sample)
    is_six_digits = all(map(_SIX_DIGIT_DATE.fullmatch, sample))
    return is_six_digits and starts_low and len({text[:-2] for text in sample}) > 2


class DateColumn:
    """A column with no blank, read by its distinct values."""

    def __init__(self, table: Table, name: str) -> None:
        texts, self._codes = table.column(name).texts()
        self._table, self._name = table, name
        self.day_first: bool | None = None
        """As `seconds` was told, or found."""
        found = read_dates(texts)
        self._refuse_any(
            np.array([date is None for date in found]),
            "can't be read as a date with a year. Write it as 2024-01-31.",
        )
        self._dates: list[DateParts] = [date for date in found if date]

    def seconds(self, day_first: bool | None) -> Floats:
        self.day_first = day_first
        by_day = np.array([date.seconds(day_first=True) for date in self._dates])
        if day_first is None:
            self._check_years()
        if not any(date.may_swap_day_and_month for date in self._dates):
            return self._valid(by_day, "is not a real date or time. Correct it.")
        by_month = np.array([date.seconds(day_first=False) for date in self._dates])
        if day_first is not None:
            fault = f"is not a real date with the {'day' if day_first else 'month'} first."
            return self._valid(
                by_day if day_first else by_month, f"{fault} Write it as 2024-01-31."
            )

        self._refuse_any(np.isnan(by_day) & np.isnan(by_month), "is not a real date. Correct it.")
        only_by_day, only_by_month = np.isnan(by_month), np.isnan(by_day)
        if only_by_day.any() and only_by_month.any():
            other = self._table.locate(int(only_by_day[self._codes].argmax()))
            fault = f"has the month first, but {other} has the day first. Write them all one way."
            self._refuse_any(only_by_month, fault, "ambiguous_date")
        if not (only_by_day.any() or only_by_month.any() or (by_day == by_month).all()):
            raise self._ambiguous("start with the day or the month", "say which comes first")
        self.day_first = bool(only_by_day.any()) if (only_by_day | only_by_month).any() else None
        return by_month if only_by_month.any() else by_day

    def _check_years(self) -> None:
        """Two digits at the end may be days: if so, they spread over the month, or stay at 1."""
        short = [date for date in self._dates if date.may_have_day_for_year]
        last = [date.year for date in short]
        if not short or not 1 <= min(last) <= max(last) <= 31:
            return
        first = [date.day for date in short if date.day is not None]
        are_like_days = np.ptp(last) > _MOST_YEARS or (max(last) == 1 if first else min(last) < 10)
        if are_like_days and (not first or np.ptp(first) <= _MOST_YEARS):
            raise self._ambiguous("end with the day or the year", "say that it is the year")

    def _valid(self, seconds: Floats, fault: str) -> Floats:
        self._refuse_any(np.isnan(seconds), fault)
        return seconds

    def _refuse_any(self, values: Mask, fault: str, code: str = _CODE) -> None:
        self._table.refuse_any(code, self._name, values[self._codes], fault)

    def _ambiguous(self, readings: str, goal: str) -> LinserveError:
        return LinserveError(
            "ambiguous_date",
            f"The dates in {quote(self._name)} are ambiguous: they could {readings}. "
            "Write them as 2024-01-31.",
            column=self._name,
            remedies=[Remedy(goal=goal, option="day_first")],
        )
