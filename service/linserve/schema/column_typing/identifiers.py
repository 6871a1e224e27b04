"""Telling row numbers and IDs from quantities and levels, for typing and for grouping rows."""

import re

from linserve.schema.column_typing import names
from linserve.schema.column_typing.profile import DistinctIntegers
from linserve_core.limits import FEW_LEVELS

FEWEST_IDS, FEWEST_REPEATED_IDS = 8, 20

_CODE = re.compile(r"(?=.*\d)\S+")
_HASH = re.compile(r"[\da-f]{8}-?([\da-f]{4}-?){3}[\da-f]{12,}", re.IGNORECASE)
_FEWEST_ROWS_FOR_ANY_START = 100
_ROWS_FOR_A_LEVEL, _FEWEST_PEOPLE = 10, 15


def are_row_numbers(name: str, integers: DistinctIntegers | None) -> bool:
    """Whether integers count rows: few gaps are left. Salaries, too, are often all distinct."""
    if not integers or integers.count < FEWEST_IDS or names.is_named_as_quantity(name):
        return False
    density = integers.count / (integers.high - integers.low + 1)
    if not 0 <= integers.low <= 1 + integers.count / 10:
        return integers.count >= _FEWEST_ROWS_FOR_ANY_START and 0.9 <= density <= 1
    # What filtering leaves of a row number has more gaps, but still rises.
    may_be_filtered = integers.count >= FEWEST_REPEATED_IDS and integers.rises
    return (0.5 if may_be_filtered else 0.85) <= density <= 1


def are_ids(name: str, n_distinct: int, n_rows: int) -> bool:
    """Whether codes under this name stand for individuals, and not for a few stores or plans."""
    if names.is_named_as_person_id(name) and n_distinct >= FEWEST_IDS:
        return True
    if names.is_named_as_person(name) and n_distinct >= _FEWEST_PEOPLE:
        return True
    are_rare = FEWEST_REPEATED_IDS <= n_distinct > n_rows / _ROWS_FOR_A_LEVEL
    return names.is_named_as_id(name) and (are_rare or are_too_many_levels(n_distinct, n_rows))


def are_text_ids(name: str, texts: list[str], n_distinct: int, n_rows: int) -> bool:
    """As `are_ids`, with a sample of the values to go by too: hashes are IDs under any name."""
    if all(map(_HASH.fullmatch, texts)):
        return are_ids("id", n_distinct, n_rows)
    # A `subject` may also be Maths 101.
    are_words = names.is_named_as_person(name) and not all(map(_CODE.fullmatch, texts))
    return are_ids(name, n_distinct, n_rows) and not are_words


def are_too_many_levels(n_distinct: int, n_rows: int) -> bool:
    """Whether values are too many, or repeat too seldom, to be a category's levels."""
    return n_distinct > min(FEW_LEVELS, n_rows / 2)
