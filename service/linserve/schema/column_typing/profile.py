"""The facts about a column that its role is decided from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from linserve.readers.cells import Cells, ListCells, NestedCells, value_text
from linserve.readers.numerals import Form, Numerals
from linserve.readers.table import Reading, Table
from linserve_core.records import Floats, Mask

Content = Literal["nested", "blanks", "integers", "decimals", "text"]

_SAMPLE_SIZE = 500
_MOSTLY_DISTINCT = 0.7
_LEAST_PADDED_SHARE = 0.05


@dataclass(frozen=True)
class DistinctIntegers:
    """The extent of a column in which no integer repeats. Those of a source's partitions add up."""

    count: int
    low: float
    high: float
    rises: bool

    def __add__(self, later: "DistinctIntegers") -> "DistinctIntegers":
        rises = self.rises and later.rises and self.high < later.low
        low, high = min(self.low, later.low), max(self.high, later.high)
        return DistinctIntegers(self.count + later.count, low, high, rises)


@dataclass
class ColumnProfile:
    """One column's facts. Each is worked out when a rule first asks, as most are never needed."""

    table: Table
    name: str

    @classmethod
    def of(cls, name: str, cells: Cells) -> Self:
        """The profile of a column that stands alone."""
        row_numbers = np.arange(1, len(cells.numerals.codes) + 1)
        return cls(Table({name: cells}, row_numbers, Reading(format="json")), name)

    @cached_property
    def content(self) -> Content:
        """What the cells hold, before any rule says what that means. 00123 is text."""
        if isinstance(self.cells, NestedCells):
            return "blanks" if self.lists and not self.n_filled else "nested"
        if self.has_words or self.has_padded_codes:
            return "text"
        if not len(self.numbers):
            return "blanks"
        return "integers" if are_whole(self.numbers) else "decimals"

    @property
    def cells(self) -> Cells:
        return self.table.columns[self.name]

    @property
    def numerals(self) -> Numerals:
        """Each value as a number. Refuses a nested column, or one whose name is repeated."""
        return self.table.column(self.name).numerals

    @property
    def is_marked_as_category(self) -> bool:
        """Whether its file says so, as Parquet does of a pandas category."""
        return self.name in self.table.categories

    @property
    def lists(self) -> ListCells | None:
        """The cells, if there are lists of numbers among them."""
        return self.cells if isinstance(self.cells, ListCells) else None

    @cached_property
    def n_filled(self) -> int:
        """How many cells are neither blank nor a word such as NA."""
        if self.lists:
            return int(np.count_nonzero(self.lists.lengths != ListCells.BLANK))
        return self.cells.numerals.count_rows(self.cells.numerals.forms > Form.MISSING.value)

    @cached_property
    def numbers(self) -> Floats:
        """The cells that are numbers, in the order of the rows, read with a decimal point."""
        numerals = self.numerals
        return numerals.with_point[numerals.codes[numerals.is_number[numerals.codes]]]

    @property
    def rises(self) -> bool:
        return bool((np.diff(self.numbers) > 0).all())

    @cached_property
    def n_digits(self) -> int | None:
        """How many digits the integers have, if all have as many and none is negative."""
        low, high = int(self.numbers.min()), int(self.numbers.max())
        return len(str(low)) if low >= 0 and len(str(low)) == len(str(high)) else None

    @property
    def distinct_integers(self) -> DistinctIntegers | None:
        """The numbers' extent, if they are whole and all different."""
        numbers = self.numbers
        has_room = len(numbers) and are_whole(numbers) and np.ptp(numbers) + 1 >= len(numbers)
        if not has_room or len(np.unique(numbers)) < len(numbers):
            return None
        return DistinctIntegers(len(numbers), numbers.min(), numbers.max(), self.rises)

    @cached_property
    def n_values(self) -> int:
        """How many values there are. The cells are counted, as floats can't tell long IDs apart."""
        return len(self.cells.distinct()[0]) - int(self.cells.blanks().any())

    @property
    def has_words(self) -> bool:
        return bool((self.numerals.forms == Form.WORD.value).any())

    @cached_property
    def has_padded_codes(self) -> bool:
        """Whether leading zeros are meant: in 00123 or 01 to 12, but not in one 07 among ages."""
        padded = self.numerals.forms == Form.PADDED.value
        if not padded.any() or not are_whole(self.numbers):
            return False
        if self.numerals.count_rows(padded) > max(1, _LEAST_PADDED_SHARE * len(self.table)):
            return True
        return any(len(text) > 2 and text.strip("0") for text in self.texts_where(padded))

    @property
    def is_mostly_numbers(self) -> bool:
        """Whether numbers outweigh words: in rows, or in values, as most rows may say 'none'."""
        count_rows = self.numerals.count_rows
        numbers, words = self.numerals.is_number, self.numerals.forms == Form.WORD.value
        has_more = numbers.sum() > words.sum() or count_rows(numbers) >= count_rows(words)
        return bool(has_more) and not (self.has_padded_codes or self.is_marked_as_category)

    @cached_property
    def texts(self) -> list[str]:
        """The filled cells as text, each once, in order."""
        return sorted(set(self.texts_where(self.numerals.forms > Form.MISSING.value)))

    @property
    def text_sample(self) -> list[str]:
        """A few hundred of the texts, evenly spaced, since patterns are slow to match."""
        return self.texts[:: len(self.texts) // _SAMPLE_SIZE + 1]

    @cached_property
    def n_texts(self) -> int:
        """How many texts there are. Slips of case are not values of their own."""
        return len({text.casefold() for text in self.texts})

    @property
    def is_all_distinct(self) -> bool:
        return self.n_texts == self.n_filled

    @property
    def is_mostly_distinct(self) -> bool:
        return self.n_texts > _MOSTLY_DISTINCT * self.n_filled

    @property
    def row_sample(self) -> list[str]:
        """The filled cells of a few hundred rows, in which a common value is common too."""
        rows = np.flatnonzero(~self.cells.blanks())
        drawn = np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLE_SIZE), replace=False)
        return [value_text(value).strip() for value in self.cells.take(np.sort(drawn)).listed()]

    def texts_where(self, which: Mask) -> list[str]:
        """The distinct values that a mask over the numerals picks, as text."""
        values, _ = self.cells.distinct()
        return [value_text(values[index]).strip() for index in np.flatnonzero(which).tolist()]


def are_whole(numbers: Floats) -> bool:
    """Whether all are finite and have no fraction."""
    return bool(np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all())
