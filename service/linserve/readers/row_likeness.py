"""How like the rows beneath it each of a file's first rows is, as data is and names are not."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise

from linserve.readers.numerals import Form, read_numeral

# Neither can be a cell's text, which is stripped.
BLANK, NUMBER = "", " "

_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_COLUMNS_AT_EACH_END = 30
_MOSTLY_NUMBERS = 0.8
_YEARS = range(1900, 2101)
_LONG_RUN, _ROWS_TO_COMPARE, _TIMES_LARGER = 8, 5, 100


@dataclass(frozen=True)
class RowLikeness:
    """One row, set against those beneath it."""

    n_filled: int
    n_names: int
    """How many different cells could be names."""
    n_familiar: int
    """How many cells are numbers, or words that come again in their column."""
    surprise: float
    """How unlikely its other cells would be in a row of data, in powers of ten."""

    @property
    def is_data(self) -> bool:
        return self.n_familiar > self.surprise


def is_filled(row: Iterable[str]) -> bool:
    """Whether any cell has more than spaces in it."""
    return any(map(str.strip, row))


def cell_kind(cell: str) -> str:
    """BLANK, NUMBER, or else the word in lower case."""
    text = cell.strip()
    form = Form.NUMBER if _PLAIN_NUMBER.fullmatch(text) else read_numeral(text).form
    return text.casefold() if form == Form.WORD else NUMBER if form > Form.MISSING else BLANK


def row_likenesses(rows: Sequence[Sequence[str]]) -> Iterator[RowLikeness]:
    """For each row in turn. A wide table is judged by the columns at its two ends."""
    width = max(map(len, rows), default=0)
    indices = [i for i in range(width) if min(i, width - 1 - i) < _COLUMNS_AT_EACH_END]
    cells = [tuple(row[i].strip() if i < len(row) else "" for i in indices) for row in rows]
    kinds = [list(map(cell_kind, row)) for row in cells]
    columns, copies = [Counter(column) for column in zip(*kinds, strict=True)], Counter(cells)
    series = cache(lambda index: _series(cells[index], kinds[index]))
    for index, (row, own) in enumerate(zip(cells, kinds, strict=True)):
        copies[row] -= 1
        for column, kind in zip(columns, own, strict=True):
            column[kind] -= 1
        later = range(index + 1, min(index + 1 + _ROWS_TO_COMPARE, len(rows)))
        # Numbered columns, unless the rows beneath run in the same way.
        is_numbered = series(index) and sum(series(i) == series(index) for i in later) < 2
        # Joined files repeat their header, and a ticked box may hold its column's name.
        is_sorted = cells[index + 1 : index + 3] == [row, row]
        are_familiar = [
            not is_numbered and not _is_outsize(cells, index, place)
            if kind == NUMBER
            else kind != BLANK and (is_sorted or copies[row] < column[kind] < _count_filled(column))
            for place, (kind, column) in enumerate(zip(own, columns, strict=True))
        ]
        names = {c for c, k, f in zip(row, own, are_familiar, strict=True) if k != BLANK and not f}
        yield RowLikeness(
            n_filled=len(own) - own.count(BLANK),
            n_names=sum(not name.endswith(":") for name in names),
            n_familiar=sum(are_familiar),
            surprise=_surprise(own, columns),
        )


def _surprise(kinds: list[str], beneath: list[Counter[str]]) -> float:
    """A word never seen is about as likely as those that were seen once (Good and Turing)."""
    of_words, of_blanks, has_clash = [], 0.0, False
    for kind, column in zip(kinds, beneath, strict=True):
        if kind == BLANK:
            of_blanks -= math.log10((column[BLANK] + 1) / (column.total() + 1))
        elif not column[kind] and kind != NUMBER:
            n_filled = _count_filled(column)
            n_once = sum(n == 1 for word, n in column.items() if word not in (BLANK, NUMBER))
            clashes = column[NUMBER] > max(_MOSTLY_NUMBERS * (n_filled - 2), 0)
            of_words.append(clashes - math.log10((n_once + 1) / (n_filled + 1)))
            has_clash |= clashes
    # Blanks come together in data too, so they count only beside other signs.
    return sum(of_words) + of_blanks * (has_clash or sum(own > 1 for own in of_words) > 1)


def _is_outsize(cells: list[tuple[str, ...]], index: int, place: int) -> bool:
    """Whether a number dwarfs all those beneath it, as a gene's does its measurements."""
    size, n_compared = abs(read_numeral(cells[index][place]).with_point), 0
    for row in islice(cells, index + 1, None):
        if (other := abs(read_numeral(row[place]).with_point)) * _TIMES_LARGER >= size:
            return False
        n_compared += other > 0
    return n_compared > _ROWS_TO_COMPARE


def _count_filled(column: Counter[str]) -> int:
    return column.total() - column[BLANK]


def _series(row: Sequence[str], kinds: list[str]) -> str | None:
    """How its numbers run, if as names do: 1, 2, 3, or years, or the wavelengths of a spectrum."""
    pairs = zip(row, kinds, strict=True)
    numbers = [read_numeral(cell).with_point for cell, kind in pairs if kind == NUMBER]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if not steps or not (all(step > 0 for step in steps) or all(step < 0 for step in steps)):
        return None
    if all(number in _YEARS for number in numbers):
        return "years"
    if len(steps) == 1 and (len(numbers) > 2 or numbers == [0, 1]):
        return "even"
    return "sorted" if len(numbers) >= _LONG_RUN else None
