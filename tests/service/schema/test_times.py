from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy.stats import rankdata

from linserve.readers.cells import cells_from_values
from linserve.readers.table import Reading, numbered_table
from linserve.schema.times import read_times
from linserve_core import LinserveError

MOMENTS = [
    datetime(1998, 1, 1) + timedelta(minutes=minutes)
    for minutes in np.random.default_rng(0).integers(0, 2_000_000, 300).tolist()
]


def order(values, day_first=None):
    table = numbered_table(["t"], [cells_from_values(values)], len(values), Reading(format="json"))
    return rankdata(read_times(table, "t", day_first, None)).tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.000Z", "%Y%m%d", "%Y年%m月%d日"],
        *["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%d%m%Y", "%m/%d/%Y %I:%M %p"],
        *["%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%A, %B %d, %Y", "%d%b%Y", "%Y-%b-%d", " %b %Y "],
        *["%a, %d %b %Y %H:%M:%S GMT", "%Y-%m", "%m/%Y", "%m.%Y", "%b-%y", "%Y"],
        *["%Y%m%dT%H%M%SZ", "%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S UTC %Y", "%d%b%Y:%H:%M:%S"],
        *[
            "%d/%b/%Y:%H:%M:%S +0000",
            "%Y-%m-%d %H:%M:%S +0000 UTC",
            "%m/%d/%Y %I %p",
            "%a %d/%m/%Y",
        ],
        *["%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)", "%Y-%m-%d %H:%M GMT+1"],
        *["%d%m%y", "%m%d%y", "%m%Y", "%Y%m", "%b%Y", "%YM%m"],
    ],
)
def test_dates_are_ordered_as_the_standard_library_reads_them(spelling):
    texts = [moment.strftime(spelling) for moment in MOMENTS]
    expected = [datetime.strptime(text, spelling).timestamp() for text in texts]
    assert order(texts) == rankdata(expected).tolist()


@pytest.mark.parametrize(
    "rising",
    [
        [-1.5, 2, 10],
        ["9", "10", "1,000.5"],
        [2012024, 31012024, 1022024],
        [45001, 45002, 45300],
        [10110, 10120, 20999],
        ["2015.1", "2015.9", "2015.10"],
        ["31/01/10", "28/02/10", "31/01/11", "30/06/19"],
        ["Dec-23", "Jan-24"],
        ["Q4 2023", "2024-Q1", "q2 24"],
        ["2023-W52", "2024-W02", "2024-W10"],
        ["2024-03-01 12:00+05:30", "2024-03-01 07:00Z", "2024-03-01 03:00 EST"],
        ["1/13/2024 12:05 AM", "1/13/2024 9:00 am", "1/13/2024 12:00 PM"],
        ["1st of May 2023", "2024-01-05", "3. März 2024", "13/4/2024"],
        ["1/1/2023", "2/2/2023", "1/1/2024"],
    ],
    ids=lambda rising: ascii(rising[0]),
)
def test_other_spellings_rise(rising):
    assert order(rising) == list(range(1, len(rising) + 1))


def test_day_first_settles_what_the_column_does_not():
    dates = ["03/04/2024", "04/03/2024"]
    assert (order(dates, day_first=True), order(dates, day_first=False)) == ([2, 1], [1, 2])
    with pytest.raises(LinserveError, match=r"row 1.*with the day first"):
        order(["04/13/2024"], day_first=True)


@pytest.mark.parametrize(
    ("values", "code", "words"),
    [
        (["03/04/2024", "05/06/2024"], "ambiguous_date", "`day_first`"),
        (["13/04/2024", "04/13/2024"], "ambiguous_date", "row 1 has the day first"),
        (["24-01-15", "24-02-28", "24-03-01"], "ambiguous_date", "day or the year"),
        (["2024-01-15", "2024-02-30"], "invalid_date", "row 2"),
        (["2024-01-15", "2024-01-15 25:00"], "invalid_date", "row 2"),
        (["2024-01-15", None], "invalid_date", "blank"),
        (["2024-01-15", "soon"], "invalid_date", "row 2"),
        (["2024-01-15", 45000], "invalid_date", "can't be read as a date"),
        (["15 Jan", "16 Jan"], "invalid_date", "with a year"),
        (["Jan 30", "Feb 01"], "ambiguous_date", "day or the year"),
        (["24-Jan-30", "24-Feb-01"], "ambiguous_date", "day or the year"),
        (["22-12-01", "23-01-01"], "ambiguous_date", "day or the year"),
        (["30.01", "01.02"], "invalid_date", "with a year"),
        ([f"{day}012024" for day in range(10, 20)] + ["99999999"], "invalid_date", "row 11"),
        (["2024-W59"], "invalid_date", "row 1"),
        (["2024-01-15 13:00 AM"], "invalid_date", "row 1"),
    ],
    ids=lambda value: str(value)[:28],
)
def test_what_cannot_be_ordered_for_sure_is_refused(values, code, words):
    with pytest.raises(LinserveError, match=words) as refusal:
        order(values)
    assert (refusal.value.code, refusal.value.column) == (code, "t")
