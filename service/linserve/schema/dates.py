"""Recognising and parsing dates, in the ways that people and programs write them."""

import math
import re
from dataclasses import dataclass
from datetime import date

import numpy as np

from linserve.readers.spelling import tidy
from linserve_core.records import Floats

# In English, then German.
_MONTH_NAMES = [
    "jan january januar",
    "feb february februar",
    "mar march mär märz mrz",
    "apr april",
    "may mai",
    "jun june juni",
    "jul july juli",
    "aug august",
    "sep sept september",
    "oct october okt oktober",
    "nov november",
    "dec december dez dezember",
]
_MONTHS = {name: index + 1 for index, names in enumerate(_MONTH_NAMES) for name in names.split()}
# Hours from UTC. Any other name is passed over, as most columns keep to one zone.
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11}

_NAME = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th|\.)?"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_YEAR = r"(?P<year>\d{4}|'?\d\d)"
_LONG_YEAR = r"(?P<year>(?:19|20)\d\d)"
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_ZONE = (
    r"(?: ?(?P<zone>z|[a-z]{3,4})\b)?(?: ?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: [a-z]{3,4}$| \(.*\)$)?"
)
_CLOCKS = [
    r"(?:t|,? (?:at )?|(?<=\d{4}):)(?P<hour>\d\d?)(?::(?P<minute>\d\d)|(?= ?[ap]\.?m))"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])\.?m\.?)?",
    r"(?<=\d{8})t(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d(?:\.\d+)?)?",
]
_DAYS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<day>[0-3]?\d)(?P<mark>[-/])(?P<either>[0-3]?\d)(?P=mark){_YEAR}",
    rf"(?P<day>[0-3]?\d)\. ?(?P<either>0?[1-9]|[1-3]\d)\. ?{_YEAR}",
    rf"{_DAY}[-/ ]?(?:of )?{_NAME}(?:,?[-/ ]?{_YEAR})?",
    rf"{_NAME}[-/ ](?:{_DAY}(?:,? |[-/,]))?{_YEAR}",
    rf"{_LONG_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY})?",
    rf"{_LONG_YEAR}[-/]{_MONTH}",
    rf"{_MONTH}[-/]{_LONG_YEAR}",
    r"(?P<year>\d{4})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
]
# Each of the rest has a fair use as a number or a level, so only `order_by` takes it for a date.
_IN_DIGITS = [
    rf"{_LONG_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)?",
    rf"(?P<day>[0-3]?\d)(?P<either>[0-3]\d){_LONG_YEAR}",
    rf"{_MONTH}\.?{_LONG_YEAR}",
    rf"{_LONG_YEAR}\.{_MONTH}",
]
_IN_SIX_DIGITS = r"(?P<day>[0-3]?\d)(?P<either>[0-3]\d)(?P<year>\d\d)"
_OTHERS = [
    rf"{_NAME}{_LONG_YEAR}",
    rf"{_LONG_YEAR}m{_MONTH}",
    rf"{_LONG_YEAR}[-/ ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"{_LONG_YEAR}-?w(?P<week>0?[1-9]|[1-4]\d|5[0-3])",
]
SPREADSHEET_DAYS = (15_000, 60_000)
UNIX_SECONDS = (1e8, 4e9)
_FIRST_COMPACT_DATE, _LAST_COMPACT_DATE = 19_000_000, 21_000_000
SECONDS_IN_DAY = 86_400
_MOMENT_NAME = re.compile(r"(.* )?(date|datetime|timestamp)( .*)?|.* at|created|updated")


def _compiled(patterns: list[str]) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.ASCII) for pattern in patterns]


_TIMES = _compiled([clock + _ZONE for clock in _CLOCKS])
_PLAINLY_DATES, _DIGIT_DATES = _compiled(_DAYS), _compiled(_IN_DIGITS)
_ANY_DIGIT_DATES = _compiled([*_IN_DIGITS, _IN_SIX_DIGITS])
_WORDED_DATES = _PLAINLY_DATES + _compiled(_OTHERS)
_LONGEST_DATE = 100
_SAMPLE_SIZE = 500
# As in POSIX: 69 is 1969, and 68 is 2068.
_FIRST_SHORT_YEAR = 1969


@dataclass(frozen=True, slots=True)
class DateParts:
    """A date's parts, taking the first of two numbers for the day and a last one for the year."""

    year: int
    month: int
    day: int | None
    seconds_into_day: float
    may_swap_day_and_month: bool
    may_have_day_for_year: bool
    """As in 24-01-31, or Jan 31."""

    def seconds(self, *, day_first: bool) -> float:
        """The time in seconds, or NaN if, read that way, there is no such date."""
        year, month, day = self.year, self.month, 1 if self.day is None else self.day
        if self.may_swap_day_and_month and not day_first:
            month, day = day, month
        if year < 100:
            year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
        try:
            return date(year, month, day).toordinal() * SECONDS_IN_DAY + self.seconds_into_day
        except ValueError:
            return math.nan


def is_date(text: str) -> bool:
    """Whether a text is plainly a date, with no fair use as a number or a level."""
    return _match(text, _PLAINLY_DATES) is not None


def is_date_in_digits(text: str) -> bool:
    """Whether a text that could be a number, such as 202401, could be a date too."""
    return _match(text, _DIGIT_DATES) is not None


def read_dates(texts: list[str]) -> list[DateParts | None]:
    """Parses a column's dates, with None for a text that is not one.

    Bare digits can fit several patterns, so the whole column keeps to the one that fits most.
    """
    sample = texts[:: len(texts) // _SAMPLE_SIZE + 1]
    digits = max(_ANY_DIGIT_DATES, key=lambda p: sum(bool(_match(text, [p])) for text in sample))
    return [_date_parts(_match(text, [*_WORDED_DATES, digits])) for text in texts]


def _date_parts(parts: dict[str, str] | None) -> DateParts | None:
    if parts is None or "year" not in parts:
        return None
    month = int(parts.get("month") or parts.get("either") or _MONTHS.get(parts.get("name", ""), 1))
    starts_with_name = "name" in parts and "day" in parts and not parts["text"][0].isdigit()
    ends_with_year = starts_with_name or "quarter" in parts
    return DateParts(
        year=int(parts["year"].lstrip("'")),
        month=month + 3 * (int(parts.get("quarter", 1)) - 1),
        day=int(parts["day"]) if "day" in parts else None,
        seconds_into_day=_seconds_into_day(parts)
        + 7 * SECONDS_IN_DAY * (int(parts.get("week", 1)) - 1),
        may_swap_day_and_month="either" in parts,
        may_have_day_for_year=len(parts["year"]) == 2 and not ends_with_year,
    )


def _match(text: str, patterns: list[re.Pattern[str]]) -> dict[str, str] | None:
    """The time is taken out first, since programs put it before the year as well as after."""
    if len(text) > _LONGEST_DATE:
        return None
    plain, of_time = _WEEKDAY.sub("", tidy(text).lower()), {}
    for time in filter(None, (pattern.search(plain) for pattern in _TIMES)):
        plain, of_time = plain[: time.start()] + plain[time.end() :], time.groupdict()
        break
    for day in filter(None, (pattern.fullmatch(plain) for pattern in patterns)):
        parts = day.groupdict() | of_time | {"text": plain}
        return {name: part for name, part in parts.items() if part is not None}
    return None


def _seconds_into_day(parts: dict[str, str]) -> float:
    """In UTC, if a zone is given."""
    hour, minute = int(parts.get("hour", 0)), int(parts.get("minute", 0))
    second = float(parts.get("second", "0").replace(",", "."))
    if (hour, minute) > ((12, 59) if "half" in parts else (24, 0)) or minute > 59 or second >= 61:
        return math.nan
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    offset = 60 * int(parts.get("hours", 0)) + int(parts.get("minutes", 0))
    offset *= -1 if parts.get("sign") == "-" else 1
    return 60 * (60 * (hour - _ZONES.get(parts.get("zone", ""), 0)) + minute - offset) + second


def are_date_numbers(words: list[str], values: Floats) -> bool:
    """Whether numbers are dates. As they look like amounts, mostly the name's `words` must say."""
    if "to" in words:
        words = []  # As in spend_to_date.
    if "date" in words and _within(values, *SPREADSHEET_DAYS):
        return True
    for per_second in (1, 1e3, 1e6, 1e9):
        if _within(values, UNIX_SECONDS[0] * per_second, UNIX_SECONDS[1] * per_second):
            are_midnights = not (values % (SECONDS_IN_DAY * per_second)).any()
            return are_midnights or bool(_MOMENT_NAME.fullmatch(" ".join(words)))
    has_times = values[0] >= _FIRST_COMPACT_DATE * 1e6
    return _are_compact_dates(np.floor(values / 1e6) if has_times else values)


def _are_compact_dates(values: Floats) -> bool:
    """As in 20240131."""
    if not _within(values, _FIRST_COMPACT_DATE, _LAST_COMPACT_DATE) or (values % 1).any():
        return False
    return _within(values // 100 % 100, 1, 12) and _within(values % 100, 1, 31)


def _within(values: Floats, low: float, high: float) -> bool:
    # The first value settles it for most columns.
    return bool(low <= values[0] <= high and low <= values.min() and values.max() <= high)
