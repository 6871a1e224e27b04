"""Typed columns: what every input becomes before it is fitted or scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from linserve_core.errors import LinserveError
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats, Indices

BLANK_LEVEL = ""
CELLS_PER_BLOCK = 2**18
_FEWEST_ROWS_PER_BLOCK = 512


@dataclass(frozen=True)
class Category:
    """Row i has the level `levels[codes[i]]`."""

    name: str
    levels: Sequence[str]
    codes: Indices


@dataclass(frozen=True)
class Features:
    number_names: Sequence[str]
    numbers: Floats
    """Rows × number columns; NaN is a blank."""
    categories: Sequence[Category] = ()

    @classmethod
    def from_array(cls, X: ArrayLike) -> Self:
        try:
            numbers = np.asarray(X, dtype=np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise LinserveError("invalid_rows", "X must be a matrix of numbers.") from error
        if numbers.ndim != 2 or numbers.size == 0:
            raise LinserveError(
                "invalid_rows", f"X must have rows and columns, but its shape is {numbers.shape}."
            )
        low, high = np.fmin.reduce(numbers, axis=None), np.fmax.reduce(numbers, axis=None)
        if max(-low, high) > MAX_MAGNITUDE:
            raise LinserveError("invalid_number", f"X has a number beyond ±{MAX_MAGNITUDE:g}.")
        names = list(map(str, getattr(X, "columns", [])))
        if len(set(names)) != numbers.shape[1]:
            names = [f"x{place}" for place in range(numbers.shape[1])]
        return cls(names, numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Indices) -> "Features":
        categories = [Category(c.name, c.levels, c.codes[rows]) for c in self.categories]
        return Features(self.number_names, self.numbers[rows], categories)

    def row_blocks(self, extra_columns: int = 0) -> Iterator[slice]:
        """Runs of rows small enough that the arrays made from one stay in the processor's cache."""
        columns = len(self.number_names) + len(self.categories) + extra_columns
        size = max(CELLS_PER_BLOCK // max(columns, 1), _FEWEST_ROWS_PER_BLOCK)
        return (slice(start, start + size) for start in range(0, len(self), size))
