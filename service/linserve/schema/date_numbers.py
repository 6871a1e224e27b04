"""Recognising dates that are stored as numbers."""

import re

import numpy as np

from linserve.schema.headers import name_words
from linserve_core.records import Floats

_SPREADSHEET_DAYS = (15_000, 60_000)
_UNIX_SECONDS = (1e8, 4e9)
_SECONDS_IN_DAY = 86_400
_MOMENT_NAME = re.compile(r"(.* )?(date|datetime|timestamp)( .*)?|.* at|created|updated")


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
