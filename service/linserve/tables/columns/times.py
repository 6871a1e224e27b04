"""The times of `order_by`: numbers, or dates however they are spelt. Only their order matters."""

import numpy as np

from linserve.tables.cells import value_text
from linserve.tables.columns.date_spellings import Spelt, is_date_in_digits, read_date
from linserve.tables.columns.numbers import read_numbers
from linserve.tables.numerals import Form
from linserve.tables.table import DecimalMark, Table
from linserve_core.errors import LinserveError, quote
from linserve_core.records import Floats, Indices, Mask

_CODE = "invalid_date"


def read_times(
    table: Table, name: str, day_first: bool | None, decimal: DecimalMark | None
) -> Floats:
    cells = table.column(name)
    numerals = cells.numerals
    if (is_blank := numerals.forms <= Form.MISSING).any():
        fault = "is blank, and `order_by` needs every row's time. Fill it in, or remove the row."
        table.refuse(_CODE, name, numerals.first_row(is_blank), fault)
    values, codes = cells.distinct()
    texts = list(map(value_text, values))
    if numerals.is_number.all() and not all(map(is_date_in_digits, texts)):
        return read_numbers(table, [name], decimal, learnt={}).matrix[:, 0]
    return _DateColumn(table, name, texts, codes).seconds(day_first)[codes]


class _DateColumn:
    """Works on the distinct values."""

    def __init__(self, table: Table, name: str, texts: list[str], codes: Indices) -> None:
        self._table, self._name, self._codes = table, name, codes
        found = list(map(read_date, texts))
        self._refuse_any(
            np.array([date is None for date in found]),
            "is not a date, and `order_by` needs all dates or all numbers. Write it with its "
            "year, such as 2024-01-31.",
        )
        self._dates: list[Spelt] = [date for date in found if date]

    def seconds(self, day_first: bool | None) -> Floats:
        by_day = np.array([date.seconds("day") for date in self._dates])
        if not any(date.is_ambiguous for date in self._dates):
            return self._valid(by_day, "is not a real date or time. Correct it.")
        by_month = np.array([date.seconds("month") for date in self._dates])
        if day_first is not None:
            fault = f"is not a real date with the {'day' if day_first else 'month'} first."
            return self._valid(by_day if day_first else by_month, f"{fault} Check `day_first`.")

        self._refuse_any(np.isnan(by_day) & np.isnan(by_month), "is not a real date. Correct it.")
        only_by_day, only_by_month = np.isnan(by_month), np.isnan(by_day)
        if only_by_day.any() and only_by_month.any():
            other = self._table.place(int(only_by_day[self._codes].argmax()))
            fault = f"has the month first, but {other} has the day first. Write them all one way."
            self._refuse_any(only_by_month, fault, "ambiguous_date")
        seconds = by_month if only_by_month.any() else by_day
        by_year = np.array([date.seconds("year") for date in self._dates])
        # 24-01-15 to 24-12-31 are within one year, and would otherwise be read as over thirty.
        if np.ptp(by_year) < np.ptp(seconds):
            raise self._ambiguous("the year or end with it", "Write the years in four digits")
        if not (only_by_day.any() or only_by_month.any() or (by_day == by_month).all()):
            raise self._ambiguous("the day or with the month", "Set `day_first` to true or false")
        return seconds

    def _valid(self, seconds: Floats, fault: str) -> Floats:
        self._refuse_any(np.isnan(seconds), fault)
        return seconds

    def _refuse_any(self, values: Mask, fault: str, code: str = _CODE) -> None:
        if values.any():
            self._table.refuse(code, self._name, int(values[self._codes].argmax()), fault)

    def _ambiguous(self, readings: str, remedy: str) -> LinserveError:
        return LinserveError(
            "ambiguous_date",
            f"The dates in {quote(self._name)} are ambiguous: they could start with {readings}. "
            f"{remedy}, or write the dates as 2024-01-31.",
            column=self._name,
        )
