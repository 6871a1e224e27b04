"""All that an encoder is learnt from. The totals of two sets of rows add up to those of both."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.data.spreads import Spreads
from linserve_core.features.encoder import Encoder, NumberEncoding
from linserve_core.records import Floats


@dataclass(frozen=True)
class ColumnTotals:
    number_names: Sequence[str]
    vectors: Collection[str]
    spreads: Spreads
    levels: dict[str, dict[str, float]]
    """For each category, the weight of each level that has any."""
    level_rows: dict[str, dict[str, float]]
    """The same, counting each row once."""
    pooled: dict[str, float] = field(default_factory=dict)
    """For a category, the weight of rows whose levels were pooled, and are no longer known."""
    sentinels: dict[tuple[int, float], float] = field(default_factory=dict)
    """The weight of each, by its number's place and its value. `spreads` has them as blanks."""
    capped: Collection[int] = ()

    @classmethod
    def of(cls, features: Features, weights: Floats | None) -> Self:
        def tally(by: Floats | None) -> dict[str, dict[str, float]]:
            return {
                c.name: _added(
                    zip(c.levels, np.bincount(c.codes, by, len(c.levels)).tolist(), strict=True)
                )
                for c in features.categories
            }

        level_rows = tally(None)
        levels = level_rows if weights is None else tally(weights)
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
            levels,
            level_rows,
            {},
            sentinels,
            features.capped,
        )

    @classmethod
    def behind(cls, encoder: Encoder, n_rows: int, weight: float) -> Self:
        """Of the rows that an encoder was learnt from."""
        levels = {
            c.name: {
                level: share * weight for level, share in zip(c.levels, c.shares, strict=False)
            }
            for c in encoder.categories
        }
        level_rows = {
            name: {level: own * n_rows / weight for level, own in weights.items()}
            for name, weights in levels.items()
        }
        pooled = {c.name: c.shares[-1] * weight for c in encoder.categories if c.has_other}
        sentinels = {
            (index, sentinel.value): sentinel.share * weight
            for index, number in enumerate(encoder.numbers)
            for sentinel in number.sentinels
        }
        spreads = Spreads(weight, *np.reshape(list(map(_spread, encoder.numbers)), (-1, 6)).T)
        names = [n.name for n in encoder.numbers]
        capped = [index for index, number in enumerate(encoder.numbers) if number.capped]
        return cls(
            names, set(encoder.vector_sizes), spreads, levels, level_rows, pooled, sentinels, capped
        )

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            spreads=self.spreads + other.spreads,
            levels=_each_added(self.levels, other.levels),
            level_rows=_each_added(self.level_rows, other.level_rows),
            pooled=_added([*self.pooled.items(), *other.pooled.items()]),
            capped={*self.capped, *other.capped},
            sentinels={
                key: self.sentinels.get(key, 0) + other.sentinels.get(key, 0)
                for key in self.sentinels | other.sentinels
            },
        )


def _spread(number: NumberEncoding) -> tuple[float, ...]:
    missing = number.blank_share + sum(sentinel.share for sentinel in number.sentinels)
    # A range that wasn't kept stays unknown.
    ends = number.range or ((-np.inf, np.inf) if number.scale else number.ends)
    ends = ends if missing < 1 else (np.nan, np.nan)
    return number.centre, number.mean, number.scale, missing, *ends


def _each_added(
    first: dict[str, dict[str, float]], second: dict[str, dict[str, float]]
) -> dict[str, dict[str, float]]:
    return {name: _added([*own.items(), *second[name].items()]) for name, own in first.items()}


def _added(weights: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for level, weight in weights:
        if weight:
            totals[level] = totals.get(level, 0) + weight
    return totals
