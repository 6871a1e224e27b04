"""Typed columns: what every input becomes before it is fitted or scored."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, compress, groupby, pairwise
from typing import Any, Self

import numpy as np

from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, quote
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats, Indices

BLANK_LEVEL = ""
CELLS_PER_BLOCK = 2**19
_FEWEST_ROWS_PER_BLOCK = 512
# Past this, BLAS wakes its threads for a dot product, which on a busy machine takes milliseconds.
_CELLS_WITHOUT_THREADS = 10_000


@dataclass(frozen=True)
class Category:
    """A column of levels. Row i has the level `levels[codes[i]]`."""

    name: str
    levels: Sequence[str]
    codes: Indices
    order: Sequence[str] = ()
    """The levels as the user ordered them, if they did. The first is then the reference."""

    def take(self, rows: Indices) -> "Category":
        return Category(self.name, self.levels, self.codes[rows], self.order)


@dataclass(frozen=True)
class Features:
    """The feature columns of some rows, by type."""

    number_names: Sequence[str]
    """A vector's name is there once for each of its elements."""
    numbers: Floats
    """Rows × number columns; NaN is a blank."""
    categories: Sequence[Category] = ()
    vectors: Collection[str] = ()
    sentinels: Mapping[int, Sequence[float]] = field(default_factory=dict)
    """By a number's index, the values that are codes and not amounts, such as −999."""
    capped: Collection[int] = ()
    """The indices of the numbers whose far values were capped, as a model's then must be."""
    dates: Collection[str] = ()
    """The numbers that are dates, as days since 1970."""
    texts: Sequence[Category] = ()
    """Columns of free text, each with its distinct texts as the levels."""

    @classmethod
    def from_array(cls, X: Any) -> Self:
        """A matrix of numbers, or a pandas frame, whose categorical and text columns are levels."""
        names, categories = list(map(str, getattr(X, "columns", []))), []
        if len(set(names)) == len(names) and hasattr(X, "select_dtypes"):
            categories = [_category(str(n), own) for n, own in X.items() if _has_levels(own)]
        if categories:
            is_number = ~np.isin(names, [category.name for category in categories])
            X, names = X.loc[:, is_number], list(compress(names, is_number))
        dates = (
            {str(n): _days(own) for n, own in X.items() if own.dtype.kind == "M"}
            if hasattr(X, "select_dtypes")
            else {}
        )
        try:
            if hasattr(X, "select_dtypes"):
                X = X.rename(columns=str).assign(**dates) if dates else X
                X = X.to_numpy(np.float64, na_value=np.nan)
            numbers = np.asarray(X, dtype=np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise LinserveError("invalid_rows", "X must be a matrix of numbers.") from error
        if numbers.ndim != 2 or not (len(numbers) and numbers.shape[1] + len(categories)):
            raise LinserveError(
                "invalid_rows", f"X must have rows and columns, but its shape is {numbers.shape}."
            )
        if len(set(names)) != numbers.shape[1]:
            names = [f"x{index}" for index in range(numbers.shape[1])]
        return cls(names, numbers, categories, dates=set(dates))

    @classmethod
    def of_columns(
        cls,
        names: list[str],
        numbers: Floats,
        dates: Mapping[str, Floats],
        vectors: Mapping[str, Floats],
        texts: Sequence[Category],
    ) -> Self:
        """The dates follow the plain numbers, and then come the vectors' elements."""
        parts = [numbers, *(own[:, None] for own in dates.values()), *vectors.values()]
        parts = [part for part in parts if part.shape[1]] or [numbers]
        elements = [name for name, own in vectors.items() for _ in range(own.shape[1])]
        matrix = np.hstack(parts) if parts[1:] else parts[0]
        return cls(
            [*names, *dates, *elements], matrix, (), set(vectors), dates=set(dates), texts=texts
        )

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        categories = joined_columns(part.categories for part in parts)
        numbers = np.concatenate([part.numbers for part in parts])
        texts = joined_columns(part.texts for part in parts)
        return replace(parts[0], numbers=numbers, categories=categories, texts=texts)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        """How many cells a row has."""
        return len(self.number_names) + len(self.categories) + len(self.texts)

    def take(self, rows: Indices) -> "Features":
        categories = [own.take(rows) for own in self.categories]
        texts = [own.take(rows) for own in self.texts]
        return replace(self, numbers=self.numbers[rows], categories=categories, texts=texts)

    def with_texts(self, names: Collection[str]) -> "Features":
        """With these of its categories read as free text."""
        texts = [*self.texts, *(own for own in self.categories if own.name in names)]
        return replace(
            self, categories=[c for c in self.categories if c.name not in names], texts=texts
        )

    @property
    def number_spans(self) -> dict[str, slice]:
        return spans_of(self.number_names)

    def blank_counts(self) -> dict[str, int]:
        """Of each number or vector that has any."""
        spans = self.number_spans
        starts = [span.start for span in spans.values()]
        firsts = self.numbers[:, starts] if self.vectors else self.numbers
        counts = np.isnan(firsts).sum(axis=0).tolist()
        return {name: count for name, count in zip(spans, counts, strict=True) if count}

    def amounts(self) -> "Features":
        """With a blank for each sentinel."""
        if not self.sentinels:
            return self
        numbers = self.numbers.copy()
        for index, values in self.sentinels.items():
            numbers[np.isin(numbers[:, index], values), index] = np.nan
        return replace(self, numbers=numbers, sentinels={})

    def row_blocks(self, extra_columns: int = 0) -> list[slice]:
        return row_blocks(len(self), self.width + extra_columns)


def level_name(level: str) -> str:
    return "(blank)" if level == BLANK_LEVEL else level


def level_term(column: str, level: str) -> str:
    return f"{column}={level_name(level)}"


def spans_of(number_names: Iterable[str]) -> dict[str, slice]:
    """Where each column's numbers stand among them all."""
    spans, end = {}, 0
    for name, elements in groupby(number_names):
        spans[name] = slice(end, end := end + len(list(elements)))
    return spans


def consecutive_slices(sizes: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def row_blocks(n_rows: int, n_columns: int, in_multiples_of: int = 1) -> list[slice]:
    """Runs of rows small enough that the arrays made from one stay in the processor's cache."""
    size = max(CELLS_PER_BLOCK // (n_columns or 1), _FEWEST_ROWS_PER_BLOCK)
    size += -size % in_multiples_of
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def check_magnitudes(numbers: Floats) -> None:
    if is_ordinary(numbers):
        return
    if max(-np.fmin.reduce(numbers, None), np.fmax.reduce(numbers, None)) > MAX_MAGNITUDE:
        raise LinserveError("invalid_number", f"X has a number beyond ±{MAX_MAGNITUDE:g}.")


def is_ordinary(numbers: Floats) -> bool:
    """Whether all are filled in and under about 1e150, which their sum of squares tells at once."""
    if numbers.size <= _CELLS_WITHOUT_THREADS:
        return bool(np.vdot(numbers, numbers) < MAX_MAGNITUDE)
    return bool(np.einsum("ij,ij->", numbers, numbers) < MAX_MAGNITUDE)


def joined_columns(parts: Iterable[Sequence[Category]]) -> list[Category]:
    """Each column, with the rows of all the parts."""
    return list(map(_joined, zip(*parts, strict=False)))


def _joined(parts: Sequence[Category]) -> Category:
    indices: dict[str, int] = {}
    codes = []
    for part in parts:
        used, own = np.unique(part.codes, return_inverse=True)
        renumbered = [indices.setdefault(part.levels[code], len(indices)) for code in used.tolist()]
        codes.append(np.array(renumbered, dtype=np.int32)[own])
    return Category(parts[0].name, list(indices), np.concatenate(codes), parts[0].order)


def _has_levels(column: Any) -> bool:
    if column.dtype.kind == "m":
        detail = f"The column {quote(column.name)} holds lengths of time. Give them as numbers."
        raise LinserveError("invalid_rows", detail)
    if column.dtype.kind != "O":
        return False
    return column.dtype.name == "category" or any(isinstance(v, str) for v in column.unique())


def _days(column: Any) -> Floats:
    """Since 1970, and in UTC if the column has a zone."""
    times = (column.dt.tz_convert(None) if column.dt.tz else column).to_numpy()
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def _category(name: str, column: Any) -> Category:
    codes, levels = column.factorize()
    texts = [*map(label_text, levels.tolist()), BLANK_LEVEL]
    # A blank's code of −1 wraps round to the last level.
    distinct, merged = np.unique(texts, return_inverse=True)
    order = list(map(label_text, column.cat.categories)) if column.dtype.name == "category" else []
    return Category(
        name, distinct.tolist(), merged.astype(np.min_scalar_type(len(texts)))[codes], order
    )
