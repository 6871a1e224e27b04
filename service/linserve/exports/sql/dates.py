"""Reading cells as days since 1970 in SQL.

It is arithmetic on their text, since the engines' own parsers differ in what they let pass, and
heed the session's time zone.
"""

from collections.abc import Sequence

from linserve.exports.sql.numbers import lowered, or_blank, parsed
from linserve.exports.sql.values import Sql, chain, divide, either, first_of, sql, subtract, where
from linserve.schema.date_columns import EPOCHS, epoch_range
from linserve.schema.dates import SECONDS_IN_DAY
from linserve.schema.layout import Column

# Of a year that starts in March, so that a leap day comes last, and a month from 0.
_DAYS_BEFORE = (
    "365 * _0 + FLOOR(_0 / 4) - FLOOR(_0 / 100) + FLOOR(_0 / 400) + FLOOR((153 * _1 + 2) / 5)"
    " - 719469"
)
_IN_SHAPES = str.maketrans(dict.fromkeys("9YMD", "[0-9]") | {"/": "[-/.]", "±": "[-+]", ".": "[.]"})


def days_of(cell: Sql, column: Column, na_values: Sequence[str]) -> Sql:
    text = lowered(cell, na_values)
    iso = _as_iso(cell, text, column)
    seconds = sql("_0 * _1 + _2", _days(iso), float(SECONDS_IN_DAY), _seconds(iso))
    days = divide(seconds, float(SECONDS_IN_DAY))
    if column.epoch:
        (in_day, before), number = EPOCHS[column.epoch], parsed(text)
        is_in_unit = sql("_0 BETWEEN _1 AND _2", number, *epoch_range(column.epoch))
        days = where(is_in_unit, subtract(divide(number, float(in_day)), before), days)
    return or_blank(days, text, na_values)


def _has_shape(text: Sql, *shapes: str) -> Sql:
    """In a shape, 9, Y, M and D are digits, / is any mark in a date, and * is anything."""
    globs = (shape.translate(_IN_SHAPES) for shape in shapes)
    return either(*(sql("matches", text, f"^{g.replace('*', '.*')}$", g) for g in globs))


def _as_iso(cell: Sql, text: Sql, column: Column) -> Sql:
    """As YYYYMMDD and then any time, or NULL."""
    layouts = [f"YYYY/{month}/{day}" for month in ("MM", "M") for day in ("DD", "D")]
    if column.day_first is not None:
        first, second = "DM" if column.day_first else "MD"
        layouts += [f"{first * a}/{second * b}/YYYY" for a in (2, 1) for b in (2, 1)]
    branches = []
    for layout in [*layouts, "YYYYMMDD"]:
        parts: list[object] = []
        for letter in "YMD":
            size = layout.count(letter)
            parts += ["0"] * (size == 1) + [_part(text, layout.index(letter) + 1, size)]
        parts.append(sql("SUBSTRING(_0, _1)", text, len(layout) + 2))
        fits = _has_shape(sql("_0 || ' '", text), f"{layout}[ t]*")
        if not layout.startswith("Y"):
            # A date column may be shown so too, but in the session's order and not the model's.
            fits = sql("_0 AND _1", sql("is_text", cell), fits)
        branches.append((fits, chain("||", parts)))
    return first_of(branches, None)


def _days(iso: Sql) -> Sql:
    """NULL if there is no such day."""
    year, month, day = _number(iso, 1, 4), _number(iso, 5, 2), _number(iso, 7, 2)

    def before(month: Sql) -> Sql:
        own = sql("CASE WHEN _1 < 3 THEN _0 - 1 ELSE _0 END", year, month)
        return sql(_DAYS_BEFORE, own, sql("CASE WHEN _0 < 3 THEN _0 + 9 ELSE _0 - 3 END", month))

    days, last = sql("_0 + _1", before(month), day), before(sql("_0 + 1", month))
    is_real = "_0 > 0 AND _1 BETWEEN 1 AND 12 AND _2 > 0 AND _3 <= _4"
    return where(sql(is_real, year, month, day, days, last), days)


def _seconds(iso: Sql) -> Sql:
    """Since the date's midnight in UTC. NULL if it is no time."""
    time = sql("SUBSTRING(_0, 9)", iso)
    time = where(_has_shape(time, "9:*"), sql("'0' || _0", time), time)
    zone = sql("trim_start", time, "0123456789:.")
    clock = sql("SUBSTRING(_0, 1, LENGTH(_0) - LENGTH(_1))", time, zone)
    clock = first_of(
        [
            (sql("_0 = ''", time), "00:00:00"),
            (_has_shape(clock, "99:[0-5]9"), sql("_0 || ':00'", clock)),
            (_has_shape(clock, "99:[0-5]9:[0-5]9", "99:[0-5]9:[0-5]9.*"), clock),
        ],
        None,
    )
    zone = sql("REPLACE(TRIM(_0), ':', '')", zone)
    zone = first_of(
        [
            (sql("_0 IN ('', 'z', 'utc')", zone), "+0000"),
            (_has_shape(zone, "±99", "±99[0-5]9"), sql("_0 || '00'", zone)),
        ],
        None,
    )
    return sql(
        "CASE WHEN _0 < 24 THEN 60 * (60 * (_0 - _3) + _1 - _4) + _2 END",
        _number(clock, 1, 2),
        _number(clock, 4, 2),
        parsed(sql("SUBSTRING(_0, 7)", clock)),
        _number(zone, 1, 3),
        sql("CAST(_0 || _1 AS DOUBLE)", _part(zone, 1, 1), _part(zone, 4, 2)),
    )


def _part(text: Sql, start: int, size: int) -> Sql:
    return sql("SUBSTRING(_0, _1, _2)", text, start, size)


def _number(text: Sql, start: int, size: int) -> Sql:
    return sql("CAST(_0 AS DOUBLE)", _part(text, start, size))
