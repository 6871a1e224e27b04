"""What numbers and categories are learnt from. Two sets of rows' totals add up to those of both."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linserve_core.data.columns import Category, Features
from linserve_core.data.spreads import Spreads
from linserve_core.records import Floats


@dataclass(frozen=True)
class NumberTotals:
    """What the numbers' scales and flags are learnt from."""

    names: Sequence[str]
    vectors: Collection[str]
    spreads: Spreads
    sentinels: dict[tuple[int, float], float]
    """The weight of each, by its number's index and its value. `spreads` has them as blanks."""
    capped: Collection[int]
    dates: Collection[str] = ()

    @classmethod
    def of(cls, features: Features, weights: Floats | None) -> Self:
        sentinels = {
            (index, value): float(np.bincount(features.numbers[:, index] == value, weights, 2)[1])
            for index, values in features.sentinels.items()
            for value in values
        }
        spreads = Spreads.of(features.amounts(), weights)
        return cls(
            features.number_names,
            features.vectors,
            spreads,
            sentinels,
            features.capped,
            features.dates,
        )

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            spreads=self.spreads + other.spreads,
            capped={*self.capped, *other.capped},
            sentinels={
                key: self.sentinels.get(key, 0) + other.sentinels.get(key, 0)
                for key in self.sentinels | other.sentinels
            },
        )


@dataclass(frozen=True)
class LevelTotals:
    """How much of one category's rows each level has."""

    weights: dict[str, float]
    """Of each level that has any."""
    n_rows: dict[str, float]
    pooled: float = 0
    """The weight of rows whose levels were pooled, and are no longer known."""
    order: Sequence[str] = ()

    @classmethod
    def of(cls, column: Category, weights: Floats | None) -> Self:
        def tally(by: Floats | None) -> dict[str, float]:
            totals = np.bincount(column.codes, by, len(column.levels)).tolist()
            return _added(zip(column.levels, totals, strict=True))

        n_rows = tally(None)
        # pandas sorts the levels of its own accord, with capitals first.
        has_words = any(level[:1].isalpha() for level in column.order)
        order = () if has_words and list(column.order) == sorted(column.order) else column.order
        return cls(n_rows if weights is None else tally(weights), n_rows, order=order)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            _added([*self.weights.items(), *other.weights.items()]),
            _added([*self.n_rows.items(), *other.n_rows.items()]),
            self.pooled + other.pooled,
            self.order or other.order,
        )


@dataclass(frozen=True)
class ColumnTotals:
    numbers: NumberTotals
    categories: dict[str, LevelTotals]

    @classmethod
    def of(cls, features: Features, weights: Floats | None) -> Self:
        categories = {own.name: LevelTotals.of(own, weights) for own in features.categories}
        return cls(NumberTotals.of(features, weights), categories)

    def __add__(self, other: Self) -> Self:
        categories = {name: own + other.categories[name] for name, own in self.categories.items()}
        return type(self)(self.numbers + other.numbers, categories)


def _added(weights: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for level, weight in weights:
        if weight:
            totals[level] = totals.get(level, 0) + weight
    return totals
