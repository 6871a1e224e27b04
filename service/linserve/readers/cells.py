"""A column as it was sent, before anything has decided what it means."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from types import NoneType
from typing import Any, Literal

import numpy as np

from linserve.readers.limits import MAX_CELL_LENGTH
from linserve.readers.numerals import Form, Numeral, Numerals, read_numeral
from linserve.readers.spelling import Key
from linserve_core.data.labels import label_text
from linserve_core.records import Floats, Indices, Mask

Value = str | bool | int | float | None

LARGEST_EXACT_INTEGER = 2**53


class Cells(ABC):
    """A column's cells, in any format.

    They are kept as distinct values and codes, so that work is done once for each value: row i has
    `values[codes[i]]`.
    """

    width = 1
    """About how many values a cell holds."""
    plain: Floats | None = None
    """Each row's number, with NaN for a blank, if all are numbers that no rule need look at."""
    mark: Literal["."] | None = None
    """The decimal mark that those were written with."""

    @abstractmethod
    def distinct(self) -> tuple[list[Value], Indices]:
        """The values and the codes. A blank is None, or text with only spaces."""

    def texts(self) -> tuple[list[str], Indices]:
        """As `distinct`, with the values as text."""
        values, codes = self.distinct()
        return list(map(value_text, values)), codes

    @cached_property
    def numerals(self) -> Numerals:
        """What each value is worth as a number."""
        values, codes = self.distinct()
        return Numerals.of([_as_numeral(value) for value in values], codes)

    def too_long(self) -> int | None:
        """The first row whose text is longer than a cell may be."""
        if not (codes := self._long_values()):
            return None
        return int(np.isin(self.distinct()[1], codes).argmax())

    def _long_values(self) -> list[int]:
        return []

    def blanks(self) -> Mask:
        """Which rows are blank."""
        values, codes = self.distinct()
        blank = [v is None or (isinstance(v, str) and not v.strip()) for v in values]
        return np.array(blank, dtype=bool)[codes]

    def listed(self) -> list[Any]:
        """A value for each row, from which `cells_from_values` gives the same cells."""
        values, codes = self.distinct()
        return [values[code] for code in codes.tolist()]

    def blanked(self, rows: Mask) -> "Cells":
        """With a blank in each of these rows."""
        values, codes = self.distinct()
        used, codes = compact(np.where(rows, np.int32(len(values)), codes), len(values) + 1)
        return ValueCells(
            [values[code] if code < len(values) else None for code in used.tolist()], codes
        )

    @abstractmethod
    def take(self, rows: Indices) -> "Cells":
        """These rows, with no trace of the values that only the others held."""


class NumberCells(Cells):
    """A column that its format already holds as numbers. NaN is a blank."""

    def __init__(self, numbers: Floats) -> None:
        self._numbers = self.plain = numbers

    def distinct(self) -> tuple[list[Value], Indices]:
        numbers, codes = np.unique(self._numbers, return_inverse=True)
        return list(map(plain_value, numbers.tolist())), codes

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals.of_rows(self._numbers, self._numbers)

    def blanks(self) -> Mask:
        return np.isnan(self._numbers)

    def take(self, rows: Indices) -> Cells:
        return NumberCells(self._numbers[rows])

    def blanked(self, rows: Mask) -> Cells:
        return NumberCells(np.where(rows, np.nan, self._numbers))


class ValueCells(Cells):
    """Any mix of text, booleans and numbers."""

    def __init__(self, values: list[Value], codes: Indices) -> None:
        self._values = values
        self._codes = codes

    def distinct(self) -> tuple[list[Value], Indices]:
        return self._values, self._codes

    def _long_values(self) -> list[int]:
        values = enumerate(self._values)
        return [code for code, own in values if type(own) is str and len(own) > MAX_CELL_LENGTH]

    def take(self, rows: Indices) -> Cells:
        used, codes = compact(self._codes[rows], len(self._values))
        return ValueCells([self._values[code] for code in used.tolist()], codes)


class NestedCells(ValueCells):
    """A column with lists, objects or bytes in it, which can be passed over but not used."""

    def __init__(self, n_rows: int, first_row: int, *, is_throughout: bool) -> None:
        super().__init__([None], np.zeros(n_rows, dtype=np.uint8))
        self.first_row = first_row
        self.is_throughout = is_throughout

    def take(self, rows: Indices) -> Cells:
        first_row = min(int(np.searchsorted(rows, self.first_row)), len(rows) - 1)
        return NestedCells(len(rows), first_row, is_throughout=self.is_throughout)

    def listed(self) -> list[Any]:
        return [{}] * len(self._codes)


class ListCells(NestedCells):
    """A nested column with lists of numbers in it, which may be a vector."""

    BLANK, NOT_NUMBERS = -1, -2

    def __init__(self, lengths: Indices, numbers: Floats, *, is_throughout: bool) -> None:
        """`numbers` are those of every list, end to end."""
        super().__init__(len(lengths), int(np.argmax(lengths >= 0)), is_throughout=is_throughout)
        self.lengths, self.numbers = lengths, numbers
        self.width = len(numbers) // max(len(lengths), 1) + 1

    @property
    def usual_length(self) -> int:
        """The commonest length of its lists, or 0 if none has a number."""
        return int(np.bincount(self.lengths[self.lengths > 0], minlength=1).argmax())

    def take(self, rows: Indices) -> Cells:
        lists = self._lists()
        numbers = np.concatenate([[], *(lists[row] for row in rows.tolist())])
        return ListCells(self.lengths[rows], numbers, is_throughout=self.is_throughout)

    def listed(self) -> list[Any]:
        return [
            own.tolist() if length >= 0 else None if length == self.BLANK else {}
            for own, length in zip(self._lists(), self.lengths, strict=True)
        ]

    def _lists(self) -> list[Floats]:
        return np.split(self.numbers, np.maximum(self.lengths, 0).cumsum()[:-1])


def value_text(value: Value) -> str:
    """A value as text, spelt the same whichever format it came in."""
    if value is None:
        return ""
    return repr(value) if isinstance(value, float) else label_text(value)


def cells_from_values(values: Sequence[Any]) -> Cells:
    """A column of Python values, in the kind of cells that holds them most cheaply."""
    types = set(map(type, values))
    if types <= {int, float, NoneType}:
        numbers = np.array(values, dtype=np.float64)
        if int not in types or not (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any():
            return NumberCells(numbers)
    if types & {list, dict}:
        return _nested(values, is_throughout=types <= {list, dict, NoneType})
    if bool in types:
        # True and 1 are one key to a dict.
        keys, codes = factorize((value, type(value) is bool) for value in values)
        distinct = [value for value, _ in keys]
    else:
        distinct, codes = factorize(values)
    return ValueCells(list(map(plain_value, distinct)), codes)


def _nested(values: Sequence[Any], *, is_throughout: bool) -> Cells:
    lists = [
        v if type(v) is list and {float, int, NoneType}.issuperset(map(type, v)) else None
        for v in values
    ]
    if not any(lists):
        first_row = [type(value) in (list, dict) for value in values].index(True)
        return NestedCells(len(values), first_row, is_throughout=is_throughout)
    lengths = [
        ListCells.BLANK if value is None else ListCells.NOT_NUMBERS if own is None else len(own)
        for value, own in zip(values, lists, strict=True)
    ]
    numbers = np.fromiter(chain.from_iterable(filter(None, lists)), np.float64)
    return ListCells(np.array(lengths), numbers, is_throughout=is_throughout)


def factorize(keys: Iterable[Key]) -> tuple[list[Key], Indices]:
    """The distinct keys, in order of first appearance, and each key's index among them."""
    indices: dict[Key, int] = {}
    codes = np.array([indices.setdefault(key, len(indices)) for key in keys], dtype=np.int32)
    return list(indices), codes


def compact(codes: Indices, n_values: int) -> tuple[Indices, Indices]:
    """The values still in use, and the codes renumbered to match."""
    in_use = np.bincount(codes, minlength=n_values) > 0
    return np.flatnonzero(in_use), recode(codes, np.maximum(np.cumsum(in_use) - 1, 0))


def count_rows(keys: Sequence[Key], codes: Indices) -> Counter[Key]:
    """How many rows have each key, where row i has `keys[codes[i]]`."""
    counts: Counter[Key] = Counter()
    for key, count in zip(keys, np.bincount(codes, minlength=len(keys)).tolist(), strict=True):
        counts[key] += count
    return counts


def recode(codes: Indices, new_codes: Indices) -> Indices:
    """Each code's new code, in the smallest type that holds them: mostly one byte a row."""
    return new_codes.astype(np.min_scalar_type(new_codes.max(initial=0)))[codes]


def plain_value(value: Value) -> Value:
    """1.0 is 1, in every format, and NaN is a blank."""
    if type(value) is not float:
        return value
    if value != value:
        return None
    return int(value) if value.is_integer() and abs(value) <= LARGEST_EXACT_INTEGER else value


def _as_numeral(value: Value) -> Numeral:
    if value is None or isinstance(value, str):
        return read_numeral(value or "")
    return Numeral(Form.WORD) if isinstance(value, bool) else Numeral(Form.NUMBER, value, value)
