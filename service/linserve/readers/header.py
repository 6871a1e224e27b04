"""Finding a file's column names: beneath any titles, over several rows, or not there at all."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile, zip_longest
from statistics import median_high
from typing import Protocol, TypeVar

from linserve.readers.options import Expected
from linserve.readers.row_likeness import RowLikeness, is_filled, row_likenesses
from linserve.readers.spelling import header_key, tidy
from linserve.readers.table import column_names, positional_names

ROWS_TO_SAMPLE = 120

_ROWS_TO_SEARCH, _MOST_HEADER_ROWS, _ROWS_TO_START_DATA = 50, 5, 3
_SURPRISE_AT_NAMES, _SOME_SURPRISE, _HARDLY_ANY_SURPRISE = 4, 1, 0.3
_POSITIONAL = re.compile(r"x\d+")


@dataclass(frozen=True)
class Header:
    """Which of a file's first rows name the columns."""

    names: list[str]
    rows: range
    """Empty if there is no header. The data follow it in either case."""
    subheadings: Sequence[int] = ()
    """Hashes of the cells of its rows after the first, such as units or a survey's questions."""

    def count_matches(self, wanted: Sequence[str]) -> int:
        """How many of these columns it has."""
        if set(self.names).issuperset(wanted):
            return len(wanted)
        keys = set(map(header_key, column_names(self.names)))
        return sum(header_key(name) in keys for name in wanted)


class _HasHeader(Protocol):
    @property
    def header(self) -> Header: ...


Found = TypeVar("Found", bound=_HasHeader)


def by_look_then_by_name(find: Callable[[Expected], Found], expected: Expected) -> Found:
    """Reads a file as a preview would, and goes by the expected names only if that lacks one."""
    found = find(replace(expected, names=()))
    has_all = found.header.count_matches(expected.names) == len(expected.names)
    return found if has_all else find(expected)


def find_header(rows: Sequence[Sequence[str]], stated: bool | None, expected: Expected) -> Header:
    """The header among a file's first rows. `stated` says whether there is one, if known."""
    top = _Top(rows)
    if not top.rows:
        return Header([], range(0))
    if expected.reading and stated is not False and not are_positional(expected.names):
        # A first row with all of a model's columns needs no judging.
        first = Header(list(top.rows[0]), range(0))
        if 1 < len(expected.names) == first.count_matches(expected.names):
            return top.header_at(0, expected)
    index = None if stated is False else top.likeliest_header()
    if stated and index is None:
        index = top.first_row()
    header = top.header_at(index, expected)
    n_matches = header.count_matches(expected.names)
    if stated is False or n_matches == len(expected.names):
        return header
    if (named := top.row_naming(expected.names, more_than=n_matches)) is not None:
        return top.header_at(named, expected)
    # A row or two to score may not show that they have no header, but the model's names do.
    had_none = expected.reading and expected.reading.is_sheet and not expected.reading.header_line
    most_surprise = _SURPRISE_AT_NAMES if had_none else _SOME_SURPRISE
    is_doubtful = index is not None and top.likeness(index).surprise < most_surprise
    if is_doubtful and not (stated or n_matches) and are_positional(expected.names):
        return top.header_at(None, expected)
    return header


def are_positional(names: Sequence[str]) -> bool:
    """Whether they are those of a table that had none: x0, x1, …"""
    return bool(names) and all(map(_POSITIONAL.fullmatch, names))


class _Top:
    """A file's first rows, without the empty ones."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self._numbers = [number for number, row in enumerate(rows) if is_filled(row)]
        self.rows = [rows[number] for number in self._numbers]
        self._width = median_high(map(len, self.rows[len(self.rows) // 2 - 1 :] or [()]))
        self._unjudged, self._judged = row_likenesses(self.rows), list[RowLikeness]()
        self._searched = range(min(len(self.rows), _ROWS_TO_SEARCH))

    def likeness(self, index: int) -> RowLikeness:
        self._judged += islice(self._unjudged, max(index + 1 - len(self._judged), 0))
        return self._judged[index]

    def likeliest_header(self) -> int | None:
        """Of the rows above the data, the first with the most names. None if all are titles."""
        start = next(filter(self._starts_data, self._searched), None)
        above = self._searched[:start]
        if start is not None and all(map(self._is_title, above)):
            return None

        def merit(index: int) -> tuple[bool, int, bool]:
            row, n_gaps = self.rows[index], self._numbers[above[-1]] - self._numbers[index]
            fits = len(row) >= self._width - 1 and not is_filled(row[self._width + 1 :])
            # An index column has no name, but its blank cell belongs to the header.
            n_names = self.likeness(index).n_names + (not row[0].strip())
            return fits, n_names, start is None or n_gaps == above[-1] - index

        best, first = max(above, key=merit), self.likeness(self.first_row())
        # Beneath a whole row of data, an odd row is data too.
        is_beneath_data = first.is_data and first.n_filled >= self.likeness(best).n_filled
        return None if is_beneath_data and best > self.first_row() else best

    def first_row(self) -> int:
        """The first that is no title."""
        return next((index for index in self._searched if not self._is_title(index)), 0)

    def row_naming(self, wanted: Sequence[str], more_than: int) -> int | None:
        """The row with most of these names. One cell of a row like any other is no name."""
        keys, merits = set(map(header_key, wanted)), {}
        for index in self._searched:
            if (n_matches := len(keys.intersection(map(header_key, self.rows[index])))) > more_than:
                own = self.likeness(index)
                if n_matches > 1 or not own.is_data or own.surprise > _HARDLY_ANY_SURPRISE:
                    merits[index] = n_matches, own.n_names
        return max(merits, key=merits.__getitem__, default=None)

    def header_at(self, index: int | None, expected: Expected) -> Header:
        """With the rows of names beneath this one, which fill its blanks. None is for no header."""
        if index is None:
            start = self._numbers[self.first_row()]
            return Header(positional_names(self._width), range(start, start))
        later = range(index + 1, min(index + _MOST_HEADER_ROWS, len(self.rows) - 1))
        more = list(takewhile(lambda row: self._is_subheading(row, expected), later))
        names = list(self.rows[index])
        for row in more:
            pairs = zip_longest(names, self.rows[row][: len(names)], fillvalue="")
            names = [name if name.strip() else other for name, other in pairs]
        hashes = (own for row in more for own in _hashes(self.rows[row]))
        rows = range(self._numbers[index], self._numbers[index + len(more)] + 1)
        return Header(names, rows, list(dict.fromkeys(hashes)))

    def _starts_data(self, index: int) -> bool:
        rows = range(index, min(index + _ROWS_TO_START_DATA, len(self.rows)))
        return all(self.likeness(row).is_data and self._is_whole(row) for row in rows)

    def _is_whole(self, index: int) -> bool:
        return len(self.rows[index]) >= self._width - 1 and not self._is_title(index)

    def _is_title(self, index: int) -> bool:
        own, row = self.likeness(index), self.rows[index]
        is_lone_word = own.n_filled == 1 and not own.n_familiar and not row[-1].strip()
        return len(row) < self._width - 1 or (is_lone_word and self._width > 2)

    def _is_subheading(self, index: int, expected: Expected) -> bool:
        if (expected.reading and not expected.subheadings) or (
            own := self.likeness(index)
        ).n_familiar:
            return False
        if expected.reading is None:
            return own.surprise > _SURPRISE_AT_NAMES and self._width > 1
        # However odd a row to score is, it must get its score, or all the others would shift.
        hashes = _hashes(self.rows[index])
        return 2 * sum(own in expected.subheadings for own in hashes) > len(hashes)


def _hashes(row: Sequence[str]) -> list[int]:
    """Too short to give a cell away, should an odd row of data have been taken for names."""
    return [zlib.crc32(cell.encode()) % 2**24 for cell in map(tidy, row) if cell]
