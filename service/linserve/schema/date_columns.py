"""A column of dates as a feature: days since 1970, in UTC where a zone is given."""

import math
import re
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np

from linserve.readers.cells import Cells
from linserve.readers.numerals import Form
from linserve.readers.table import Table
from linserve.schema.dates import SECONDS_IN_DAY, SPREADSHEET_DAYS, UNIX_SECONDS
from linserve.schema.layout import Column, Epoch
from linserve.schema.roles import DATE, Role
from linserve.schema.times import DateColumn, are_dates_in_digits
from linserve_core.records import Floats

_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_START = date(1970, 1, 1)
# How many of its units make a day, and how many days it had counted by 1970.
EPOCHS: dict[Epoch, tuple[float, float]] = {
    "spreadsheet": (1, 25_569),
    "s": (SECONDS_IN_DAY, 0),
    "ms": (SECONDS_IN_DAY * 1e3, 0),
    "us": (SECONDS_IN_DAY * 1e6, 0),
    "ns": (SECONDS_IN_DAY * 1e9, 0),
}


def date_role(table: Table, name: str, day_first: bool | None) -> Role:
    """With how a training column writes its dates. One that leaves that in doubt is refused."""
    rest = _not_iso(table, name)[1]
    if not len(rest):
        return replace(DATE, day_first=day_first)
    cells = rest.column(name)
    if (
        cells.numerals.is_number.all()
        and not are_dates_in_digits(cells.texts()[0])
        and (epoch := _epoch(cells))
    ):
        return replace(DATE, epoch=epoch)
    (column := DateColumn(rest, name)).seconds(day_first)
    return replace(DATE, day_first=column.day_first)


def read_days(table: Table, name: str, written: Role | Column) -> Floats:
    """NaN for a blank. ISO 8601 is always read, and the rest as the training column was written."""
    days, rest = _not_iso(table, name)
    if len(rest):
        rows, cells = table.positions_of(rest), rest.column(name)
        if written.epoch and cells.numerals.is_number.all():
            in_day, before = EPOCHS[written.epoch]
            days[rows] = cells.numerals.with_point[cells.numerals.codes] / in_day - before
            is_far = ~(np.abs(days[rows]) < date.max.toordinal() - _START.toordinal())
            is_far |= _epoch(cells) != written.epoch
            rest.refuse_any(
                "invalid_date",
                name,
                is_far,
                "is no date in the unit of training. Write it as 2024-01-31.",
            )
        else:
            seconds = DateColumn(rest, name).seconds(written.day_first)[cells.texts()[1]]
            days[rows] = (seconds - _START.toordinal() * SECONDS_IN_DAY) / SECONDS_IN_DAY
    return days


def iso_days(text: str) -> float:
    """NaN for any other text."""
    try:
        moment = datetime.fromisoformat(text) if _ISO.match(text) else None
    except ValueError:
        moment = None
    return (
        moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_IN_DAY
        if moment
        else math.nan
    )


def iso_text(days: float) -> str:
    """In ISO 8601, to the minute, with no time at midnight."""
    minutes = np.datetime64(round(float(np.clip(days, -7e5, 2.9e6)) * 24 * 60), "m")
    return str(minutes).removesuffix("T00:00")


def epoch_range(epoch: Epoch) -> tuple[float, float]:
    """The least and the most of its numbers that are dates of about our time."""
    ends = SPREADSHEET_DAYS if epoch == "spreadsheet" else UNIX_SECONDS
    scale = 1.0 if epoch == "spreadsheet" else EPOCHS[epoch][0] / SECONDS_IN_DAY
    return ends[0] * scale, ends[1] * scale


def _epoch(cells: Cells) -> Epoch | None:
    """The one in whose range the typical number lies."""
    typical = float(np.median(cells.numerals.with_point))
    for epoch in EPOCHS:
        low, high = epoch_range(epoch)
        if low <= typical <= high:
            return epoch
    return None


def _not_iso(table: Table, name: str) -> tuple[Floats, Table]:
    """The days of the cells that are in ISO 8601, and the other rows that aren't blank."""
    cells = table.column(name)
    texts, codes = cells.texts()
    days = np.array(list(map(iso_days, texts)))[codes]
    others = replace(table, columns={name: cells}).take(np.flatnonzero(np.isnan(days)))
    numerals = others.column(name).numerals
    return days, others.take(np.flatnonzero((numerals.forms > Form.MISSING.value)[numerals.codes]))
