"""The encoder: how columns become the terms that the weights multiply.

Terms come in this order: each number and each element of a vector, standardised; a 0/1 flag for
each such column that had blanks, and then for each sentinel; then each category's levels as 0/1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from linserve_core.data.columns import (
    BLANK_LEVEL,
    Category,
    Features,
    is_ordinary,
    level_name,
    level_term,
    spans_of,
)
from linserve_core.data.labels import label_text
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats, Indices, Interval, Record

# Far past where any probability saturates, and far short of overflow.
LARGEST_STANDARDISED = 1e150
_LONG_TAIL, _DEVIATIONS_GUESSED = 6, 8


class Sentinel(Record):
    """A code such as −999. Like a blank, it takes the mean and a flag."""

    value: float
    share: float


class NumberEncoding(Record):
    name: str
    element: int | None = Field(default=None, exclude_if=lambda element: element is None)
    """Its place in its column, if that is a vector."""

    centre: float
    """What is subtracted. Any number gives the same model, but after one far value has dragged
    the mean away, only a typical one keeps the other rows' digits."""
    mean: float
    scale: Annotated[float, Field(ge=0)]
    """The population standard deviation after filling blanks; 0 for a constant column."""
    has_blanks: bool
    blank_share: float = 0
    sentinels: list[Sentinel] = Field(default_factory=list, exclude_if=lambda own: not own)
    range: Interval | None = Field(default=None, exclude_if=lambda ends: ends is None)
    """The least and greatest values learnt, rounded outwards."""
    capped: bool = Field(default=False, exclude_if=lambda capped: not capped)
    """Whether a value beyond `range` counts as its nearer end."""

    @property
    def term_name(self) -> str:
        return self.name if self.element is None else f"{self.name}[{self.element}]"

    @property
    def ends(self) -> tuple[float, float]:
        """Its range, or where none was kept, a generous guess."""
        reach = _DEVIATIONS_GUESSED * self.scale
        low, high = self.range or (self.mean - reach, self.mean + reach)
        return low, high

    @property
    def tail_length(self) -> float:
        """How many deviations lie between the mean and the further end."""
        low, high = self.ends
        return max(self.mean - low, high - self.mean) / self.scale if self.scale else 0

    @property
    def plausible_range(self) -> tuple[float, float]:
        """Wide enough that more rows like the training rows seldom leave it."""
        if self.element is not None or not self.scale:
            return -MAX_MAGNITUDE, MAX_MAGNITUDE
        low, high = self.ends
        reach = max((high - low) * (1 + (self.tail_length > _LONG_TAIL)), _LONG_TAIL * self.scale)
        if self.range is None and 0 < self.mean < 1:
            low, high = min(low, 0), max(high, 1)  # A rare flag is any number of deviations out.
        return max(low - reach, -MAX_MAGNITUDE), min(high + reach, MAX_MAGNITUDE)


class CategoryEncoding(Record):
    name: str
    levels: list[str]
    pooled: list[str]
    """In format 1, rare levels that share one term, which follows those of `levels`."""
    pools_the_rest: bool = Field(default=False, exclude_if=lambda pools: not pools)
    """Whether every other level, rare or never seen, shares that term, so that none is named."""
    shares: list[float]
    """Each term's share of the training rows."""

    @model_validator(mode="after")
    def _one_share_per_term(self) -> Self:
        if len(self.shares) != len(self.levels) + bool(self.pooled) + self.pools_the_rest:
            raise ValueError("a category needs one share per term")
        return self

    @property
    def has_other(self) -> bool:
        return len(self.shares) > len(self.levels)

    @cached_property
    def indices(self) -> dict[str, int]:
        own = {level: index for index, level in enumerate(self.levels)}
        return own | dict.fromkeys(self.pooled, len(self.levels))

    @property
    def unknown_index(self) -> int:
        """The term of a level that `indices` lacks: (other), or else one past the last."""
        return len(self.shares) - self.pools_the_rest

    @property
    def term_names(self) -> list[str]:
        return list(map(level_name, self.levels)) + ["(other)"] * self.has_other

    def lookup(self, column: Category) -> Indices:
        """The term of each of the column's levels."""
        indices, unknown = self.indices, self.unknown_index
        return np.array([indices.get(level, unknown) for level in column.levels], dtype=np.int32)


@dataclass(frozen=True)
class Term:
    column: str
    name: str
    is_first_level: bool = False


@dataclass(slots=True)
class Coded:
    """Rows whose levels have been looked up."""

    numbers: Floats
    levels: Indices
    """Rows × categories: each level's term within its category; one past the last if unseen."""

    def __len__(self) -> int:
        return len(self.numbers)


class Encoder(Record):
    numbers: list[NumberEncoding]
    categories: list[CategoryEncoding]

    @property
    def columns(self) -> list[str]:
        return [*self.number_spans, *(category.name for category in self.categories)]

    @cached_property
    def number_spans(self) -> dict[str, slice]:
        return spans_of(number.name for number in self.numbers)

    @cached_property
    def vector_sizes(self) -> dict[str, int]:
        return {n.name: n.element + 1 for n in self.numbers if n.element is not None}

    @cached_property
    def terms(self) -> list[Term]:
        terms = [Term(n.name, n.term_name) for n in self.numbers]
        terms += [
            Term(n.name, level_term(n.name, BLANK_LEVEL)) for n in self.numbers if n.has_blanks
        ]
        terms += [
            Term(n.name, level_term(n.name, label_text(sentinel.value)))
            for n in self.numbers
            for sentinel in n.sentinels
        ]
        for category in self.categories:
            terms += [
                Term(category.name, level_term(category.name, name), is_first_level=index == 0)
                for index, name in enumerate(category.term_names)
            ]
        return terms

    @cached_property
    def centres(self) -> Floats:
        """What is subtracted from each term."""
        centres = np.zeros(len(self.terms))
        centres[: len(self.numbers)] = [n.centre for n in self.numbers]
        return centres

    @cached_property
    def multipliers(self) -> Floats:
        """What each centred term is multiplied by."""
        multipliers = np.ones(len(self.terms))
        multipliers[: len(self.numbers)] = [1 / n.scale if n.scale else 0 for n in self.numbers]
        return multipliers

    @cached_property
    def standardised_means(self) -> Floats:
        return np.array([(n.mean - n.centre) / n.scale if n.scale else 0.0 for n in self.numbers])

    @cached_property
    def with_blanks(self) -> Indices:
        """The numbers that have a flag."""
        return np.flatnonzero([n.has_blanks for n in self.numbers])

    @cached_property
    def flags(self) -> list[tuple[int, float | None]]:
        """Each flag's number, and its sentinel, or None for a blank."""
        sentinels = [(p, own.value) for p, n in enumerate(self.numbers) for own in n.sentinels]
        return [*((index, None) for index in self.with_blanks.tolist()), *sentinels]

    @cached_property
    def sentinels(self) -> tuple[Indices, Floats]:
        """Each one's number, and its value."""
        indices, values = np.reshape(np.array(self.flags[len(self.with_blanks) :]), (-1, 2)).T
        return indices.astype(np.intp), values

    @cached_property
    def caps(self) -> Floats | None:
        """The least that each number counts as, and the most. None if no number is capped."""
        if not any(number.capped for number in self.numbers):
            return None
        return np.array([n.ends if n.capped else (-np.inf, np.inf) for n in self.numbers]).T

    @cached_property
    def dense_width(self) -> int:
        return len(self.numbers) + len(self.flags)

    def sentinel_cells(self, numbers: Floats) -> tuple[Indices, Indices]:
        """The rows and the columns of the cells that hold one."""
        indices, values = self.sentinels
        rows, which = np.nonzero(numbers[:, indices] == values)
        return rows, indices[which]

    @cached_property
    def level_starts(self) -> Indices:
        """Where each category's terms start among all the level terms, and where the last ends."""
        return np.cumsum([0] + [len(c.shares) for c in self.categories], dtype=np.int32)

    def coded(self, features: Features) -> Coded:
        # A category has at most 101 terms.
        levels = np.empty((len(features), len(self.categories)), dtype=np.int16)
        for index, (encoding, column) in enumerate(
            zip(self.categories, features.categories, strict=True)
        ):
            levels[:, index] = encoding.lookup(column).take(column.codes)
        return Coded(features.numbers, levels)

    def dense_terms(self, numbers: Floats) -> Floats:
        """A column of ones for the intercept, the standardised numbers, and the flags."""
        return self._dense_terms(numbers)[0]

    @np.errstate(over="ignore")
    def bounded_terms(self, numbers: Floats) -> Floats:
        """`dense_terms` for rows that may lie any distance from the training rows."""
        dense, are_ordinary = self._dense_terms(numbers)
        return dense if are_ordinary else dense.clip(-LARGEST_STANDARDISED, LARGEST_STANDARDISED)

    @cached_property
    def _standardising(self) -> tuple[Floats, Floats]:
        return self.centres[: len(self.numbers)], self.multipliers[: len(self.numbers)]

    def _dense_terms(self, numbers: Floats) -> tuple[Floats, bool]:
        """And whether they are all filled in and of ordinary size."""
        centres, multipliers = self._standardising
        standardised = (numbers if self.caps is None else numbers.clip(*self.caps)) - centres
        dense = np.empty((len(numbers), 1 + self.dense_width))
        dense[:, 0] = 1
        indices, values = self.sentinels
        if len(indices):
            dense[:, -len(indices) :] = numbers[:, indices] == values
            standardised[self.sentinel_cells(numbers)] = np.nan
        standardised *= multipliers
        are_ordinary = is_ordinary(standardised)
        blank_flags = slice(1 + len(centres), 1 + len(centres) + len(self.with_blanks))
        if not are_ordinary:
            np.copyto(standardised, self.standardised_means, where=np.isnan(standardised))
            dense[:, blank_flags] = np.isnan(numbers[:, self.with_blanks])
        elif len(self.with_blanks):
            dense[:, blank_flags] = 0
        dense[:, 1 : 1 + len(centres)] = standardised
        return dense, are_ordinary
