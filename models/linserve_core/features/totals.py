"""All that an encoder is learnt from. The totals of two sets of rows add up to those of both."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.features.spreads import Spreads
from linserve_core.records import Floats

_NO_ENDS = np.nan, np.nan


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

    @classmethod
    def of(cls, features: Features, weights: Floats | None) -> Self:
        levels = {}
        for column in features.categories:
            tally = np.bincount(column.codes, weights, len(column.levels)).tolist()
            levels[column.name] = _added(zip(column.levels, tally, strict=True))
        spreads = Spreads.of(features, weights)
        return cls(features.number_names, features.vectors, len(features), spreads, levels)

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
        figures = [
            (n.centre, n.mean, n.scale, n.blank_share, *(n.ends if n.blank_share < 1 else _NO_ENDS))
            for n in encoder.numbers
        ]
        spreads = Spreads(weight, *np.reshape(figures, (-1, 6)).T)
        names = [n.name for n in encoder.numbers]
        return cls(names, set(encoder.vector_sizes), n_rows, spreads, levels, pooled)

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
        )


def _added(weights: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for level, weight in weights:
        if weight:
            totals[level] = totals.get(level, 0) + weight
    return totals
