"""The ways in which people and programs write a date."""

import math
import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

from linserve.tables.spelling import tidy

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
_MONTHS = {name: place + 1 for place, names in enumerate(_MONTH_NAMES) for name in names.split()}
# Hours from UTC. Any other name is passed over, as most columns keep to one zone.
_ZONES = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES |= {"bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11}

_NAME = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th|\.)?"
_YEAR = r"'?(?P<year>\d{4}|\d\d)"
_CENTURY_YEAR = r"(?P<year>(?:19|20)\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[ap]\.?m\.?)?"
)
_ZONE = r" ?(?P<zone>z|[a-z]{3,4})?(?:(?P<sign>[-+])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?"
_DAYS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<day>[0-3]?\d)(?P<mark>[-/])(?P<either>[0-3]?\d)(?P=mark){_YEAR}",
    rf"(?P<day>[0-3]?\d)\. ?(?P<either>0?[1-9]|[1-3]\d)\. ?{_YEAR}",
    rf"{_WEEKDAY}{_DAY}[-/ ]?(?:of )?{_NAME}(?:,?[-/ ]?{_YEAR})?",
    rf"{_WEEKDAY}{_NAME}[-/ ](?:{_DAY}(?:,? |[-/,]))?{_YEAR}",
    rf"{_CENTURY_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY})?",
    rf"{_CENTURY_YEAR}[-/](?P<month>0?[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])[-/]{_CENTURY_YEAR}",
    r"(?P<year>\d{4})年(?P<month>\d\d?)月(?:(?P<day>\d\d?)日)?",
]
# Each of these has a fair use as a number or a level, so only `order_by` takes it for a date.
_IN_DIGITS = [
    rf"{_CENTURY_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)",
    rf"(?P<day>[0-3]?\d)(?P<either>[0-3]\d){_CENTURY_YEAR}",
    rf"(?P<month>0?[1-9]|1[0-2])\.{_CENTURY_YEAR}",
]
_PERIODS = [
    rf"{_CENTURY_YEAR}[-/ ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"{_CENTURY_YEAR}-?w(?P<week>[0-5]?\d)",
]


def _compiled(days: list[str]) -> list[re.Pattern[str]]:
    return [re.compile(rf"{day}(?:(?:t|,? | at ){_CLOCK}{_ZONE})?", re.ASCII) for day in days]


_PLAINLY_DATES, _DIGIT_DATES = _compiled(_DAYS), _compiled(_IN_DIGITS)
_ANY_DATES = _PLAINLY_DATES + _DIGIT_DATES + _compiled(_PERIODS)
# As in POSIX: 69 is 1969, and 68 is 2068.
_FIRST_SHORT_YEAR = 1969


@dataclass(frozen=True, slots=True)
class Spelt:
    """A date's parts. If it is ambiguous, `day` is its first number and `month` its second."""

    year: int
    month: int
    day: int
    is_ambiguous: bool
    seconds_into_day: float

    def seconds(self, first: Literal["day", "month", "year"]) -> float:
        """NaN if, read with that part first, there is no such date."""
        year, month, day = self.year, self.month, self.day
        if self.is_ambiguous and first == "month":
            month, day = day, month
        elif self.is_ambiguous and first == "year":
            year, day = day, year
        if year < 100:
            year = _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
        try:
            return date(year, month, day).toordinal() * 86_400 + self.seconds_into_day
        except ValueError:
            return math.nan


def is_date(text: str) -> bool:
    return _parts(text, _PLAINLY_DATES) is not None


def is_date_in_digits(text: str) -> bool:
    return _parts(text, _DIGIT_DATES) is not None


def read_date(text: str) -> Spelt | None:
    parts = _parts(text, _ANY_DATES)
    if parts is None or "year" not in parts:
        return None
    month = int(parts.get("month") or parts.get("either") or _MONTHS.get(parts.get("name", ""), 1))
    month += 3 * (int(parts.get("quarter", 1)) - 1)
    seconds = _seconds_into_day(parts) + 7 * 86_400 * (int(parts.get("week", 1)) - 1)
    return Spelt(int(parts["year"]), month, int(parts.get("day", 1)), "either" in parts, seconds)


def _parts(text: str, patterns: list[re.Pattern[str]]) -> dict[str, str] | None:
    plain = tidy(text).lower()
    for pattern in patterns:
        if found := pattern.fullmatch(plain):
            return {name: part for name, part in found.groupdict().items() if part is not None}
    return None


def _seconds_into_day(parts: dict[str, str]) -> float:
    """In UTC, if a zone is given."""
    hour, minute = int(parts.get("hour", 0)), int(parts.get("minute", 0))
    second = float(parts.get("second", "0").replace(",", "."))
    if hour > 24 or minute > 59 or second >= 61:
        return math.nan
    if "half" in parts:
        hour = hour % 12 + 12 * parts["half"].startswith("p")
    offset = 60 * int(parts.get("hours", 0)) + int(parts.get("minutes", 0))
    offset *= -1 if parts.get("sign") == "-" else 1
    return 60 * (60 * (hour - _ZONES.get(parts.get("zone", ""), 0)) + minute - offset) + second
