"""A table as it was sent, with enough kept to name the place of any fault in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NoReturn

import numpy as np

from linserve.tables.cells import Cells
from linserve.tables.spelling import tidy
from linserve_core.errors import LinserveError, Notice, counted, quote
from linserve_core.records import Indices, Record

Format = Literal["json", "jsonl", "csv", "xlsx", "parquet"]
DecimalMark = Literal[".", ","]

UNNAMED = "(unnamed {})"


class Reading(Record):
    """How the rows were read."""

    format: Format
    """The format; `csv` stands for any delimited text."""
    encoding: str | None = None
    """Delimited text: the character encoding."""
    delimiter: str | None = None
    """Delimited text: what separates the cells; null for a single column."""
    decimal: DecimalMark | None = None
    """The decimal mark of numbers written as text; null if none had one."""
    sheet: str | None = None
    """xlsx: the sheet."""
    header_line: int | None = None
    """Delimited text and xlsx: the line, from 1, with the column names. Those above are titles."""
    empty_rows: int = 0
    """Delimited text and xlsx: how many rows with nothing in them were passed over."""
    left_out_rows: int = 0
    """How many rows were left out for having no label, or for being the totals."""

    @property
    def is_sheet(self) -> bool:
        """JSON and Parquet tell 1 from "1". Text can't, and a spreadsheet's user doesn't."""
        return self.format in ("csv", "xlsx")


@dataclass(frozen=True)
class Table:
    columns: dict[str, Cells]
    row_numbers: Indices
    """Each row's number among the rows sent, from 1."""
    reading: Reading
    lines: Indices | None = None
    """Each row's line in the file or sheet."""
    labels: Cells | None = None
    """Labels that were sent apart from the rows."""
    is_bare: bool = False
    """Whether the rows were lists with no column names."""
    first_absences: dict[str, int] = field(default_factory=dict)
    """For a key that some JSON records lack, the first row that does."""
    notices: list[Notice] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def column(self, name: str) -> Cells:
        cells = self.columns[name]
        if cells.nested_row is not None:
            self.refuse(
                "invalid_cell",
                name,
                cells.nested_row,
                "holds a list, an object or bytes. A cell must be a number, text, a boolean or "
                "null. Flatten it, or when training, list the column in `ignore`.",
            )
        return cells

    def take(self, rows: Indices) -> "Table":
        absences = {
            name: int(np.searchsorted(rows, row))
            for name, row in self.first_absences.items()
            if row in rows
        }
        return replace(
            self,
            columns={name: cells.take(rows) for name, cells in self.columns.items()},
            row_numbers=self.row_numbers[rows],
            lines=None if self.lines is None else self.lines[rows],
            labels=None if self.labels is None else self.labels.take(rows),
            first_absences=absences,
        )

    def place(self, row: int) -> str:
        line = "" if self.lines is None else f" (line {self.lines[row]} of the file)"
        return f"row {self.row_numbers[row]}{line}"

    def refuse(self, code: str, column: str, row: int, fault: str) -> NoReturn:
        """The cell's value is never repeated: it may be private."""
        detail = f"In {self.place(row)}, column {quote(column)} {fault}"
        raise LinserveError(code, detail, column, int(self.row_numbers[row]))


def column_names(headers: Sequence[str]) -> list[str]:
    names = [tidy(header) or UNNAMED.format(place) for place, header in enumerate(headers, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise LinserveError(
                "duplicate_column",
                f"{count} columns are named {quote(name)}. Give each column a name of its own, "
                "in the row above the data.",
                column=name,
            )
    return names


def numbered_table(columns: dict[str, Cells], n_rows: int, reading: Reading) -> Table:
    if not n_rows:
        raise LinserveError("no_rows", "There are no rows of data. Send at least one.")
    return Table(columns, np.arange(1, n_rows + 1, dtype=np.int32), reading)


def sheet_table(
    headers: list[str], columns: list[Cells], lines: Indices, reading: Reading
) -> Table:
    """A grid from a sheet or a text file, without its empty rows and nameless empty columns."""
    has_value = np.zeros(len(lines), dtype=bool)
    named = {}
    for header, name, cells in zip(headers, column_names(headers), columns, strict=True):
        filled = ~cells.blanks()
        has_value |= filled
        if header.strip() or filled.any():
            named[name] = cells
    # In a table of one column, an empty row among the others is a row whose cell is blank.
    before_end = np.logical_or.accumulate(has_value[::-1])[::-1]
    rows = np.flatnonzero(before_end if len(named) == 1 else has_value)
    if len(rows) < len(lines):
        named = {name: cells.take(rows) for name, cells in named.items()}
    notices = []
    if inside := int(before_end.sum()) - len(rows):
        first = lines[np.argmin(has_value)]
        message = f"Passed over {counted(inside, 'empty row')}, the first on line {first}."
        notices.append(Notice(code="empty_rows", message=message))
    reading = reading.model_copy(update={"empty_rows": len(lines) - len(rows)})
    return replace(numbered_table(named, len(rows), reading), lines=lines[rows], notices=notices)
