"""LibreOffice's workbooks.

The XML is read here, since one cell in it can be repeated a billion times. The libraries lay those
out before they can be counted, and that of xlsx also drops the merged cells.
"""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from xml.parsers import expat

from linserve.readers.archives import ZIP_ERRORS
from linserve.readers.cells import Value
from linserve.readers.damage import refusing_damage
from linserve.readers.limits import check_sheet_cells, check_unpacked
from linserve.readers.workbook import Sheet, Workbook

Attributes = dict[str, str]

_CELLS = "table:table-cell", "table:covered-table-cell"
_SPACES = {"text:s": " ", "text:tab": "\t", "text:line-break": "\n", "text:p": "\n"}
_DEEPEST = 100


@contextmanager
def open_workbook(body: bytes) -> Iterator[Workbook]:
    """Its cells are counted against the limit as they come."""
    content, parser = _Content(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = content.start, content.end
    parser.CharacterDataHandler, parser.buffer_text = content.add_text, True
    cause = "The file is not an ods workbook, or is damaged. Save it again as ods or CSV."
    with (
        refusing_damage(cause, expat.ExpatError, LookupError, OverflowError, *ZIP_ERRORS),
        zipfile.ZipFile(io.BytesIO(body)) as archive,
        archive.open("content.xml") as xml,
    ):
        check_unpacked(archive.getinfo("content.xml").file_size)
        while chunk := xml.read(2**22):
            parser.Parse(chunk)
        parser.Parse(b"", True)
    is_visible = {name: own.style not in content.hidden for name, own in content.grids.items()}
    yield Workbook("ods", is_visible, lambda name: content.grids[name].sheet())


@dataclass
class _Grid:
    """One sheet. Each row ends at its last filled cell, and the last row has one."""

    style: str | None = None
    rows: list[list[Value]] = field(default_factory=list)
    width: int = 0
    merges: list[tuple[range, range]] = field(default_factory=list)

    def sheet(self) -> Sheet:
        def rows(count: int) -> list[list[Value]]:
            return [row + [None] * (self.width - len(row)) for row in self.rows[:count]]

        return Sheet(len(self.rows), self.width, rows, self.merges)


class _Content:
    """Follows content.xml from element to element."""

    def __init__(self) -> None:
        self.grids: dict[str, _Grid] = {}
        self.hidden: set[str] = set()
        self._grid, self._cells = _Grid(), list[Value]()
        self._row = self._column = self._n_earlier_cells = 0
        self._open: list[tuple[str, Attributes]] = []
        self._text: list[str] = []

    def start(self, tag: str, attributes: Attributes) -> None:
        if len(self._open) > _DEEPEST:
            raise ValueError("nested too deeply")
        if tag in _SPACES:
            self.add_text(_SPACES[tag])
        elif tag in _CELLS:
            self._text = []
        elif tag == "table:table":
            self._n_earlier_cells += len(self._grid.rows) * self._grid.width
            self._grid, self._row = _Grid(attributes.get("table:style-name")), 0
            self.grids[attributes.get("table:name", "")] = self._grid
        elif attributes.get("table:display") == "false" and tag == "style:table-properties":
            self.hidden.add(self._open[-1][1]["style:name"])
        self._open.append((tag, attributes))

    def add_text(self, text: str) -> None:
        # Only the cell's own paragraphs, and not those of a comment or a drawing on it.
        outer = next((tag for tag, _ in reversed(self._open) if not tag.startswith("text:")), "")
        if outer in _CELLS:
            self._text.append(text)

    def end(self, tag: str) -> None:
        attributes = self._open.pop()[1]
        if tag in _CELLS:
            self._end_cell(attributes)
        elif tag == "table:table-row":
            self._end_row(_count(attributes, "rows-repeated"))

    def _end_cell(self, attributes: Attributes) -> None:
        start, repeats = self._column, _count(attributes, "columns-repeated")
        self._column += repeats
        if (value := _value(attributes, "".join(self._text).strip())) is None:
            return
        check_sheet_cells(self._column)
        self._cells += [None] * (start - len(self._cells)) + [value] * repeats
        down, across = _count(attributes, "rows-spanned"), _count(attributes, "columns-spanned")
        if down * across > 1:
            self._grid.merges.append(
                (range(self._row, self._row + down), range(start, start + across))
            )

    def _end_row(self, repeats: int) -> None:
        grid, start = self._grid, self._row
        self._row += repeats
        if self._cells:
            grid.width = max(grid.width, len(self._cells))
            check_sheet_cells(self._n_earlier_cells + self._row * grid.width)
            grid.rows += [[]] * (start - len(grid.rows)) + [self._cells] * repeats
        self._cells, self._column = [], 0


def _count(attributes: Attributes, name: str) -> int:
    return min(max(int(attributes.get(f"table:number-{name}", 1)), 1), 2**31)


def _value(attributes: Attributes, text: str) -> Value:
    if attributes.get("calcext:value-type") == "error":
        return text
    match attributes.get("office:value-type"):
        case "float" | "percentage" | "currency":
            return float(attributes["office:value"])
        case "boolean":
            return attributes["office:boolean-value"].lower() == "true"
        case "date":
            return attributes["office:date-value"].replace("T", " ")
    return text or attributes.get("office:string-value") or None
