"""What a model remembers about its training table, to read later tables in the same way."""

from functools import cached_property
from typing import Literal

from linserve.readers.options import Expected
from linserve.readers.table import Reading
from linserve_core.records import OPTIONAL, OPTIONAL_LIST, Record

ColumnType = Literal["number", "category", "vector", "date", "text", "ignored"]
Epoch = Literal["spreadsheet", "s", "ms", "us", "ns"]


class Column(Record):
    """How one column of the training table was treated."""

    name: str
    """The column's name; `x0`, `x1`, … for bare lists."""
    type: ColumnType
    """A number, a category, a vector of numbers, a date, free text, or left out."""
    reason: str | None = OPTIONAL
    """Why it was left out, or why digits were taken as a category."""
    unit: str | None = OPTIONAL
    """The currency or percent sign that its numbers had."""
    day_first: bool | None = OPTIONAL
    """For dates such as 03/04/2024, whether they start with the day."""
    epoch: Epoch | None = OPTIONAL
    """For dates that are numbers: a spreadsheet's days, or the unit of Unix time."""


class Layout(Record):
    """A training table's columns, and how it was read."""

    columns: list[Column]
    sent_order: list[str]
    """The columns other than the target, as the training table had them."""
    target: str | None
    id_column: str | None
    reading: Reading
    subheadings: list[int] = OPTIONAL_LIST
    """Hashes of the cells in its header's further rows, by which such rows are known again."""

    @cached_property
    def features(self) -> list[str]:
        """The columns that are learnt from, in order."""
        return [column.name for column in self.columns if column.type != "ignored"]

    @property
    def expected(self) -> Expected:
        """Of a later table."""
        return Expected(self.features, self.sent_order, self.reading, self.subheadings)
