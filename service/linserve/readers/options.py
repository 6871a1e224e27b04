"""The options that say how to read a table and what its columns are."""

from typing import Literal

from linserve.readers.table import DecimalMark
from linserve_core.records import Record

Encoding = Literal[
    "utf-8",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "windows-1250",
    "windows-1251",
    "windows-1252",
    "windows-1253",
    "windows-1254",
    "windows-1255",
    "windows-1256",
    "windows-1257",
    "latin-1",
    "mac-roman",
    "gbk",
    "gb18030",
    "big5",
    "cp932",
    "cp949",
]


class FileOptions(Record):
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
    """Delimited text: what separates the cells. Default: detected."""
    encoding: Encoding | None = None
    """Delimited text: the character encoding. Default: detected among UTF-8, UTF-16,
    Windows-1252 and GBK."""
    sheet: str | None = None
    """xlsx: the sheet's name. Default: the first visible sheet that has the columns needed."""


class ReadOptions(FileOptions):
    decimal: DecimalMark | None = None
    """The decimal mark of numbers written as text. Default: detected."""


class TargetOption(Record):
    target: str | None = None
    """The column that holds the labels. Other calls default to the one that training used."""


class IdOption(Record):
    id_column: str | None = None
    """The column to echo beside the scores as `ids`. Default: inferred at training."""


class WeightsOption(Record):
    weights: str | list[float] | None = None
    """A column of weights, or a weight for each row. A weight of 3 counts as three copies of the
    row, and 0 leaves it out."""


class SplitOptions(Record):
    group_by: str | None = None
    """A column, such as a customer's ID, whose rows are never split between fitting and
    judging."""
    order_by: str | None = None
    """A column of dates or numbers. Each row is then judged by a fit to earlier rows only."""
    day_first: bool | None = None
    """Whether the dates of `order_by` such as 03/04/2024 start with the day. Default: as the
    column shows; a column that doesn't is refused."""


class FeatureOptions(Record):
    features: list[str] | None = None
    """Learn from these columns and no others, even if they look like IDs, dates or free text."""
    ignore: list[str] | None = None
    """Columns to leave out."""
    categorical: list[str] | None = None
    """Columns to treat as categories, such as numeric codes."""
    numeric: list[str] | None = None
    """Columns to treat as numbers, though they have leading zeros or look like IDs."""


class ColumnOptions(SplitOptions, WeightsOption, FeatureOptions, IdOption, TargetOption):
    verbatim: list[str] | None = None
    """Category columns, or the target, whose spellings must never be merged, as Co and CO."""
