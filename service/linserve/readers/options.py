"""The options that say how to read a table and what its columns are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from linserve.readers.encodings import is_text_encoding
from linserve.readers.table import DecimalMark, Reading
from linserve_core.records import Record


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is read, which settles what the file leaves open."""

    names: Sequence[str] = ()
    """The columns that it must have."""
    other_names: Sequence[str] = ()
    """Those that it may have."""
    reading: Reading | None = None
    """For a model's rows, how its training table was read."""
    subheadings: Collection[int] = ()
    """And hashes of what stood in that table's further rows of names."""

    @classmethod
    def with_target(cls, target: str | None) -> Self:
        """Of a table to train on."""
        return cls([target] if target else [])


def _text_encoding(name: str) -> str:
    if not is_text_encoding(name):
        raise ValueError("It should name a text encoding, such as utf-8, windows-1252 or shift_jis")
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


class FileOptions(Record):
    delimiter: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = None
    """Delimited text: what separates the cells. Default: detected."""
    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = None
    """Delimited text: the character encoding, by any name that Python knows. Default: the
    content type's `charset`, or else detected."""
    header: bool | None = None
    """Delimited text and workbooks: false if there is no row of names. The columns are then `x0`,
    `x1`, …, and rows to score are taken in the model's order. Default: detected."""
    sheet: str | None = None
    """Workbooks: the sheet's name. Default: the largest visible table with the columns needed, or
    the first one like it."""


class ReadOptions(FileOptions):
    decimal: DecimalMark | None = None
    """The decimal mark of numbers written as text. Default: detected."""
    na_values: (
        Annotated[list[str | int | float], Field(max_length=100), BeforeValidator(_listed)] | None
    ) = None
    """More words or numbers that mean a blank, in any column. A model remembers those of its
    training."""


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


class SegmentOption(Record):
    segment_by: Annotated[list[str], Field(max_length=10), BeforeValidator(_listed)] | None = None
    """Columns by whose values the metrics are also given. They needn't be features."""


class SplitOptions(Record):
    group_by: str | None = None
    """A column, such as a customer's ID, whose rows are never split between fitting and
    judging."""
    order_by: str | None = None
    """A column of dates or numbers. Each row is then judged by a fit to earlier rows only."""
    day_first: bool | None = None
    """Whether dates such as 03/04/2024 start with the day. Default: as their column
    shows; a column that doesn't is refused."""


class FeatureOptions(Record):
    features: list[str] | None = None
    """Learn from these columns and no others, even if they look like IDs or dates. Free text is
    learnt as words."""
    ignore: list[str] | None = None
    """Columns to leave out."""
    categorical: list[str] | None = None
    """Columns to treat as categories, such as numeric codes."""
    numeric: list[str] | None = None
    """Columns to treat as numbers, though they have leading zeros or look like IDs."""


class ColumnOptions(
    SegmentOption, SplitOptions, WeightsOption, FeatureOptions, IdOption, TargetOption
):
    verbatim: list[str] | None = None
    """Category columns, or the target, whose spellings must never be merged, as Co and CO."""
