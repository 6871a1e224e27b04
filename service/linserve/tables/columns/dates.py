"""Recognising dates, which are left out: a model of the past can't score a day it never saw."""

import re

import numpy as np

from linserve.tables.columns.headers import name_words
from linserve_core.records import Floats

_MONTH = (
    r"(?:jan(?:uary?)?|feb(?:ruary?)?|m[aä]r(?:ch|z)?|apr(?:il)?|ma[yi]|jun[ei]?|jul[yi]?|"
    r"aug(?:ust)?|sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|[a-z]{3,4})?(?:[-+]\d\d(?::?\d\d)?)?"
_DATES = [
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/](?:19|20)\d\d",
    rf"[0-3]?\d([-/])[0-3]?\d\1{_YEAR}",
    rf"[0-3]?\d\.(?:0?[1-9]|[1-3]\d)\.{_YEAR}",
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH}(?:,?[-/ ]?{_YEAR})?",
    rf"{_WEEKDAY}{_MONTH}[-/ ](?:{_DAY},? )?{_YEAR}",
    r"\d{4}年\d\d?月(?:\d\d?日)?",
]
_DATE = re.compile(rf"(?:{'|'.join(_DATES)})(?:(?:t|,? ){_TIME})?", re.IGNORECASE)

_SPREADSHEET_DAYS = (15_000, 60_000)
_UNIX_SECONDS = (1e8, 4e9)
_SECONDS_IN_DAY = 86_400
_MOMENT_NAME = re.compile(r"(.* )?(date|datetime|timestamp)( .*)?|.* at|created|updated")


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def are_date_numbers(name: str, values: Floats) -> bool:
    """Day numbers and Unix times look like amounts, so mostly the column's name must say so."""
    words = name_words(name)
    if "to" in words:
        words = []  # As in spend_to_date.
    if "date" in words and _within(values, *_SPREADSHEET_DAYS):
        return True
    for per_second in (1, 1e3, 1e6, 1e9):
        if _within(values, _UNIX_SECONDS[0] * per_second, _UNIX_SECONDS[1] * per_second):
            are_midnights = not (values % (_SECONDS_IN_DAY * per_second)).any()
            return are_midnights or bool(_MOMENT_NAME.fullmatch(" ".join(words)))
    return _are_compact_dates(values) or _are_compact_dates(np.floor(values / 1e6))


def _are_compact_dates(values: Floats) -> bool:
    """As in 20240131."""
    if not _within(values, 19_000_000, 21_000_000) or (values % 1).any():
        return False
    return _within(values // 100 % 100, 1, 12) and _within(values % 100, 1, 31)


def _within(values: Floats, low: float, high: float) -> bool:
    return bool(low <= values.min() and values.max() <= high)
