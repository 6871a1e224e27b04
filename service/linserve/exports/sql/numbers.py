"""Reading cells of any type as numbers in SQL. A blank is NULL."""

import math
from collections.abc import Sequence

from linserve.exports.sql.levels import fold, folded, trimmed
from linserve.exports.sql.values import Sql, divide, first_of, look_up, sql, where
from linserve.readers.numerals import MISSING_WORDS
from linserve.readers.spelling import tidy
from linserve.readers.table import Reading
from linserve.schema.na_values import na_numbers
from linserve.schema.numbers import FAR_BEYOND_TRAINING, flag_words
from linserve_core.features.numeric import NumberEncoding
from linserve_core.limits import MAX_MAGNITUDE

# Stands for a cell that can't be read. The server refuses every number as large.
UNREADABLE = 10 * MAX_MAGNITUDE
_NEGLIGIBLE = 1e-100


def number_of(cell: Sql, number: NumberEncoding, unit: str | None, reading: Reading) -> Sql:
    na_values = reading.na_values or []
    digits = text = lowered(cell, [*na_values, unit or ""])
    if reading.decimal == ",":
        swapped = "REPLACE(REPLACE(REPLACE(REPLACE(_0, ';', '?'), ',', ';'), '.', ','), ';', '.')"
        digits = where(sql("is_text", cell), sql(swapped, text), text)
    value = parsed(bare := _without(fold(unit), digits) if unit else digits)
    if unit == "%":
        # Beside 12%, a bare 15 could be 15% or 1500%.
        largest = max(1.0, FAR_BEYOND_TRAINING * math.hypot(number.mean, number.scale))
        has_sign, is_share = sql("_0 <> _1", bare, digits), sql("ABS(_0) <= _1", value, largest)
        value = first_of([(has_sign, divide(value, 100.0)), (is_share, value)], None)
    if number.is_binary:
        words = {word: float(own) for word, own in flag_words(number.name).items()}
        value = look_up(text, words, value)
    value = or_blank(value, text, na_values)
    for code in na_numbers(na_values):
        value = sql("NULLIF(_0, _1)", value, min(max(code, -MAX_MAGNITUDE), MAX_MAGNITUDE))
    return sql("flushed", value, _NEGLIGIBLE * number.scale)


def lowered(cell: Sql, words: Sequence[str]) -> Sql:
    """A cell as text in lower case, to be compared with these words or with ASCII."""
    text = trimmed(cell)
    return sql("LOWER(_0)", text) if "".join(words).isascii() else folded(text, words)


def parsed(text: Sql) -> Sql:
    """NULL unless it is a number, which may have commas between thousands."""
    return sql("number_if", sql("is_number", text), text)


def or_blank(value: Sql, text: Sql, na_values: Sequence[str]) -> Sql:
    """The value, which must have been read unless the text means a blank."""
    words = sorted({"", *MISSING_WORDS, *(fold(tidy(own)) for own in na_values)})
    # Not by IN, of which DuckDB would make a join for each column.
    return look_up(text, dict.fromkeys(words), sql("COALESCE(_0, _1)", value, UNREADABLE))


def _without(unit: str, text: Sql) -> Sql:
    """Without the unit, if that is at the start, after a minus, or at the end."""
    start, rest = "SUBSTRING(_0, 1, _1) = _2", "SUBSTRING(_0, _1 + 1)"
    size, end = len(unit), sql("SUBSTRING(_0, 1, ABS(LENGTH(_0) - _1))", text, len(unit))
    branches = [
        (sql(start, text, size, unit), sql(rest, text, size)),
        (sql(start, text, size + 1, f"-{unit}"), sql(f"'-' || {rest}", text, size + 1)),
        (sql("_0 = _1 || _2", text, end, unit), end),
    ]
    return trimmed(first_of(branches, text))
