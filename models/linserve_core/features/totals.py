"""All that an encoder is learnt from. The totals of two sets of rows add up to those of both."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder, NumberEncoding
from linserve_core.features.spreads import Spreads
from linserve_core.records import Floats


@dataclass(frozen=True)
class ColumnTotals:
    number_names: Sequence[str]
    vectors: Collection[str]
    n_rows: int
    spreads: Spreads
    levels: dict[str, dict[str, float]]
    """For each category, the weight of each level that has any."""
    pooled: dict[str, float] = field(default_factory=dict)
    """For a category, the weight of rows whose levels were pooled, and are no longer known."""
    sentinels: dict[tuple[int, float], float] = field(default_factory=dict)
    """The weight of each, by its number's place and its value. `spreads` has them as blanks."""
    capped: Collection[int] = ()

    @classmethod
    def of(cls, features: Features, weights: Floats | None) -> Self:
        levels = {}
        for column in features.categories:
            tally = np.bincount(column.codes, weights, len(column.levels)).tolist()
            levels[column.name] = _added(zip(column.levels, tally, strict=True))
        sentinels = {
            (place, value): float(np.bincount(features.numbers[:, place] == value, weights, 2)[1])
            for place, values in features.sentinels.items()
            for value in values
        }
        spreads = Spreads.of(features.amounts(), weights)
        return cls(
            features.number_names,
            features.vectors,
            len(features),
            spreads,
            levels,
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
        pooled = {c.name: c.shares[-1] * weight for c in encoder.categories if c.has_other}
        sentinels = {
            (place, sentinel.value): sentinel.share * weight
            for place, number in enumerate(encoder.numbers)
            for sentinel in number.sentinels
        }
        spreads = Spreads(weight, *np.reshape(list(map(_spread, encoder.numbers)), (-1, 6)).T)
        names = [n.name for n in encoder.numbers]
        capped = [place for place, number in enumerate(encoder.numbers) if number.capped]
        return cls(
            names, set(encoder.vector_sizes), n_rows, spreads, levels, pooled, sentinels, capped
        )

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            n_rows=self.n_rows + other.n_rows,
            spreads=self.spreads + other.spreads,
            levels={
                name: _added([*own.items(), *other.levels[name].items()])
                for name, own in self.levels.items()
            },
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


def _added(weights: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for level, weight in weights:
        if weight:
            totals[level] = totals.get(level, 0) + weight
    return totals
