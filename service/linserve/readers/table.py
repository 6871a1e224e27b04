"""A table as it was sent, with enough kept to say where any fault in it lies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NoReturn

import numpy as np

from linserve.readers.cells import Cells, NestedCells, Value, value_text
from linserve.readers.limits import MAX_CELL_LENGTH
from linserve.readers.spelling import match_headers, tidy
from linserve_core.errors import (
    LinserveError,
    Notice,
    Remedy,
    did_you_mean,
    notices_for,
    quote,
    quote_some,
)
from linserve_core.records import OPTIONAL, Indices, Mask, Record

Format = Literal["json", "jsonl", "csv", "xlsx", "xls", "ods", "parquet"]
WORKBOOKS: tuple[Format, ...] = "xlsx", "xls", "ods"
DecimalMark = Literal[".", ","]

UNNAMED = "(unnamed {})"

_AS_NAMES = Remedy(goal="take its first row for the names", option="header", value=True)
_IN_ORDER = Remedy(goal="take its columns in the model's order", option="header", value=False)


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
    """Workbooks: the sheet."""
    header_line: int | None = None
    """Delimited text and workbooks: the line, from 1, with the column names, or null if there is
    none. Those above are titles."""
    last_header_line: int | None = OPTIONAL
    """Where the header ends, if it has several rows."""
    na_values: list[str] | None = OPTIONAL
    """The further words and numbers that were taken for blanks."""
    empty_rows: int = 0
    """Delimited text and workbooks: how many rows with nothing in them were passed over."""
    left_out_rows: int = 0
    """How many rows were left out: for having no label, a stray one or no weight, or as totals."""

    def has_dialect_of(self, other: "Reading") -> bool:
        """Whether both have one format and delimiter, and so likely one decimal mark."""
        return (self.format, self.delimiter) == (other.format, other.delimiter)

    @property
    def is_sheet(self) -> bool:
        """Whether 1 and "1" are the same: in text and spreadsheets, but not JSON or Parquet."""
        return self.format in ("csv", *WORKBOOKS)


@dataclass(frozen=True)
class Table:
    """Named columns of untyped cells, as every reader gives them."""

    columns: dict[str, Cells]
    row_numbers: Indices
    """Each row's number among the rows sent, from 1."""
    reading: Reading
    lines: Indices | None = None
    """Each row's line in the file or sheet."""
    gaps: Indices | None = None
    """Where empty rows stood among the others, from 0."""
    namesakes: dict[str, str] = field(default_factory=dict)
    """For a column such as `age.1`, the name that it shared with an earlier one."""
    repeated_names: set[str] = field(default_factory=set)
    """Those that could mean either of two columns."""
    labels: Cells | None = None
    """Labels that were sent apart from the rows."""
    is_bare: bool = False
    """Whether its columns have no names, and so are taken by their order."""
    subheadings: Sequence[int] = ()
    """Hashes of the cells of the header's further rows."""
    categories: dict[str, list[str]] = field(default_factory=dict)
    """The columns that the file marks as categories, each with its levels in order, if known."""
    sheets: list[str] | None = None
    """All that are visible in its workbook."""
    continues: bool = False
    """Whether more rows follow in its file, so that its last ones can't be totals."""
    absences: dict[str, Mask] = field(default_factory=dict)
    """For a key that some JSON records lack, the rows that do."""
    notices: list[Notice] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def needed(self, name: str) -> Cells:
        """A column that will be used, so its name must be unique. The others' needn't be."""
        if name in self.repeated_names:
            raise LinserveError(
                "duplicate_column",
                f"Two columns that differ are named {quote(name)}, where training had one. Give "
                "each a name of its own.",
                column=name,
            )
        return self.columns[name]

    def column(self, name: str) -> Cells:
        """A column that will be used, and must have a single value in each cell."""
        if isinstance(cells := self.needed(name), NestedCells):
            self.refuse(
                "invalid_cell",
                name,
                cells.first_row,
                "holds a list, an object or bytes, where a number, text, a boolean or null is "
                "needed. Flatten it, or when training, list the column in `ignore`.",
            )
        return cells

    def is_readable(self, name: str) -> bool:
        """Whether `column` would give this column, and not refuse it."""
        return name not in self.repeated_names and not isinstance(self.columns[name], NestedCells)

    def take(self, rows: Indices) -> "Table":
        """These rows, which keep the numbers that they were sent with."""
        return replace(
            self,
            columns={name: cells.take(rows) for name, cells in self.columns.items()},
            row_numbers=self.row_numbers[rows],
            lines=None if self.lines is None else self.lines[rows],
            absences={name: absent[rows] for name, absent in self.absences.items()},
        )

    def positions_of(self, subset: "Table") -> Indices:
        """Where the rows of a table taken from this one stand in it, whose row numbers rise."""
        return np.searchsorted(self.row_numbers, subset.row_numbers)

    def leaving(self, kept: Indices, notice: Notice) -> "Table":
        """These rows, with the others counted as left out for the reason in `notice`."""
        n_left_out = self.reading.left_out_rows + len(self) - len(kept)
        reading = self.reading.model_copy(update={"left_out_rows": n_left_out})
        return replace(self.take(kept), reading=reading, notices=[*self.notices, notice])

    def adding_na_values(self, more: Sequence[Value] | None) -> "Table":
        """With these among its reading's `na_values`. The cells stay as they were sent."""
        if not more:
            return self
        na_values = list(dict.fromkeys([*(self.reading.na_values or ()), *map(value_text, more)]))
        return replace(self, reading=self.reading.model_copy(update={"na_values": na_values}))

    def locate(self, row: int) -> str:
        """Where a row is, in words that let its sender find it."""
        line = "" if self.lines is None else f" (line {self.lines[row]} of the file)"
        return f"row {self.row_numbers[row]}{line}"

    def refuse(self, code: str, column: str, row: int, fault: str, *remedies: Remedy) -> NoReturn:
        """Raises the error for one cell. Its value is never repeated: it may be private."""
        detail = f"In {self.locate(row)}, column {quote(column)} {fault}"
        raise LinserveError(code, detail, column, int(self.row_numbers[row]), remedies=remedies)

    def refuse_any(self, code: str, column: str, rows: Mask, fault: str) -> None:
        """Refuses the first of these rows, if there is one."""
        if rows.any():
            self.refuse(code, column, int(rows.argmax()), fault)


def column_name(header: str, index: int) -> str:
    """A header tidied, or for a blank one a name made from its position."""
    return tidy(header) or UNNAMED.format(index + 1)


def column_names(headers: Sequence[str]) -> list[str]:
    """A name of its own for each column. As in pandas, a second `age` is `age.1`."""
    names = [column_name(header, index) for index, header in enumerate(headers)]
    taken, counts = set(names), Counter[str]()
    for index, name in enumerate(names):
        while counts[name] and names[index] in taken:
            names[index] = f"{name}.{counts[name]}"
            counts[name] += names[index] in taken
        counts[name] += 1
        taken.add(names[index])
    return names


def positional_names(width: int) -> list[str]:
    """For columns that have no names."""
    return [f"x{index}" for index in range(width)]


def numbered_table(
    headers: Sequence[str], columns: Sequence[Cells], n_rows: int, reading: Reading
) -> Table:
    """A table of these columns, with its rows numbered from 1."""
    if not n_rows:
        raise LinserveError("no_rows", "There are no rows of data. Send at least one.")
    names = column_names(headers)
    pairs = ((name, column_name(headers[index], index)) for index, name in enumerate(names))
    namesakes = {name: sent for name, sent in pairs if name != sent}
    table = Table(
        columns=dict(zip(names, columns, strict=True)),
        row_numbers=np.arange(1, n_rows + 1, dtype=np.int32),
        reading=reading,
        namesakes=namesakes,
        repeated_names=set(namesakes.values()),
    )
    for name, cells in table.columns.items():
        if (row := cells.too_long()) is not None:
            fault = f"is over the limit of {MAX_CELL_LENGTH:,} characters. Shorten or remove it."
            table.refuse("limit_exceeded", name, row, fault)
    return table


def find_columns(
    table: Table, names: Sequence[str], named_by: str, *, may_go_in_order: bool = False
) -> dict[str, str]:
    """The table's own header for each name. `named_by` completes "the column that …"."""
    found = match_headers(list(dict.fromkeys(names)), table.columns)
    if missing := [name for name in names if name not in found]:
        unused = table.columns.keys() - found.values()
        cause = f"There is no column {quote_some(missing)}, which {named_by}."
        remedies = []
        if table.reading.is_sheet and not table.reading.header_line:
            cause += " The file seems to have no row of column names."
            first_row = table.take(np.arange(1)).columns.values()
            if match_headers(missing, [tidy(cells.texts()[0][0]) for cells in first_row]):
                remedies = [_AS_NAMES]
            elif may_go_in_order and len(table.columns) == len(names):
                remedies = [_IN_ORDER]
        listed = f" The columns are {quote_some(list(table.columns))}." * bool(table.columns)
        cause += did_you_mean(missing[0], unused) or listed
        raise LinserveError("missing_column", cause, column=missing[0], remedies=remedies)
    return found


def find_column(table: Table, name: str, named_by: str) -> str:
    """As `find_columns`, for one name."""
    return find_columns(table, [name], named_by)[name]


def respelt_headers(found: dict[str, str]) -> list[Notice]:
    """Warnings of the headers that `find_columns` took for a name spelt otherwise."""
    return notices_for(
        "merged_spellings",
        [name for name, header in found.items() if name != header],
        lambda name: f"The column {quote(found[name])} was taken for {quote(name)}.",
    )
