"""Finding the columns that an option or a model names."""

from collections.abc import Sequence

from linserve.readers.numerals import Form, read_numeral
from linserve.readers.spelling import match_headers
from linserve.readers.table import Table
from linserve_core.errors import LinserveError, Notice, did_you_mean, notices_for, quote, quote_some


def find_columns(table: Table, names: Sequence[str], named_by: str) -> dict[str, str]:
    """The table's own header for each name. `named_by` completes "the column that …"."""
    found = match_headers(list(dict.fromkeys(names)), table.columns)
    if missing := [name for name in names if name not in found]:
        unused = table.columns.keys() - found.values()
        raise LinserveError(
            "missing_column",
            f"There is no column {quote_some(missing)}, which {named_by}."
            + (did_you_mean(missing[0], unused) or _what_there_is(table)),
            column=missing[0],
        )
    return found


def respelt_headers(found: dict[str, str]) -> list[Notice]:
    return notices_for(
        "merged_spellings",
        [name for name, header in found.items() if name != header],
        lambda name: f"The column {quote(found[name])} was taken for {quote(name)}.",
    )


def _what_there_is(table: Table) -> str:
    headers = list(table.columns)
    line = table.reading.header_line
    if line and any(read_numeral(header).form == Form.NUMBER for header in headers):
        return f" Line {line} looks like data: the file needs a row of column names above it."
    return f" The columns are {quote_some(headers)}." if headers else ""
