"""What a workbook would cost to open, found without opening it.

The reader lays a sheet out as a full rectangle and copies a shared string into every cell that
uses it, so a file of a few kilobytes can ask for more memory than any machine has.
"""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator

from linserve.readers.limits import check_not_stray, check_sheet_cells, check_unpacked

_CHUNK_BYTES = 2**22
_LONGEST_UNCOUNTED_STRING = 64
_FILLED_CELL = re.compile(
    rb"""[<:]c\s(?:[^<>]{0,500}?\s)??r\s*=\s*["'](\w+?)(\d+)["'][^<>]{0,500}(?<!/)>"""
)
_SHARED_CELL = re.compile(rb"""\st\s*=\s*["']s["'][^<>]{0,500}>\s*<(?:\w+:)?v>\s*(\d+)""")
_STRING_START = re.compile(rb"<(?:\w+:)?si[\s/>]")
_CELL_END = re.compile(rb".*</(?:\w+:)?c>", re.DOTALL)


def check_workbook_size(body: bytes) -> None:
    """Refuses a workbook that would take too much memory to open."""
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_unpacked(unpacked)
        names = archive.namelist()
        # The reader would take other zipped formats too, which are not measured here.
        if "xl/workbook.xml" not in names or "content.xml" in names:
            raise zipfile.BadZipFile("not an xlsx workbook")
        long_strings = _long_strings(archive)
        for name in names:
            if "sharedstrings" not in name.lower() and not name.startswith("xl/media/"):
                unpacked += _measure_sheet(archive, name, long_strings)
                check_unpacked(unpacked)


def _long_strings(archive: zipfile.ZipFile) -> dict[int, int]:
    """The length of each long shared string, by its number."""
    lengths = {}
    for name in archive.namelist():
        if name.lower().endswith("sharedstrings.xml"):
            xml = archive.read(name)
            starts = [found.start() for found in _STRING_START.finditer(xml)] + [len(xml)]
            for number in range(len(starts) - 1):
                if (length := starts[number + 1] - starts[number]) > _LONGEST_UNCOUNTED_STRING:
                    lengths[number] = length
    return lengths


def _measure_sheet(archive: zipfile.ZipFile, name: str, long_strings: dict[int, int]) -> int:
    """Refuses too large a rectangle, and gives the bytes that its long shared strings come to."""
    last_row, last_column, n_filled, copied = 0, b"", 0, 0
    for xml in _whole_cells(archive, name):
        if cells := _FILLED_CELL.findall(xml):
            letters, numbers = zip(*cells, strict=True)
            last_column = max(last_column, *set(letters), key=_column_number)
            last_row = max(last_row, *map(int, set(numbers)))
            n_filled += len(cells)
        if long_strings:
            uses = Counter(_SHARED_CELL.findall(xml))
            copied += sum(long_strings.get(int(number), 0) * n for number, n in uses.items())
    n_cells = last_row * _column_number(last_column)
    check_not_stray(n_cells, n_filled, f"{last_column[-8:].decode()}{last_row}")
    check_sheet_cells(n_cells)
    return copied


def _whole_cells(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """The member in chunks that each end where a cell does."""
    pending: list[bytes] = []
    with archive.open(name) as member:
        while chunk := member.read(_CHUNK_BYTES):
            if whole := _CELL_END.match(chunk):
                yield b"".join([*pending, whole[0]])
                pending = [chunk[whole.end() :]]
            else:
                pending.append(chunk)
    yield b"".join(pending)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**index for index, letter in enumerate(letters.upper()[:-9:-1]))
