"""All that an encoder is learnt from. The totals of two sets of rows add up to those of both."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.features.spreads import Spreads
from linserve_core.records import Floats


@dataclass(frozen=True)
class ColumnTotals:
    number_names: Sequence[str]
    vectors: Collection[str]
    spreads: Spreads
    levels: dict[str, dict[str, float]]
    """For each category, the weight of each level that has any."""

    @classmethod
    def of(cls, features: Features, weights: Floats | None) -> Self:
        levels = {}
        for column in features.categories:
            tally = np.bincount(column.codes, weights, len(column.levels)).tolist()
            levels[column.name] = _added(zip(column.levels, tally, strict=True))
        return cls(features.number_names, features.vectors, Spreads.of(features, weights), levels)

    @classmethod
    def behind(cls, encoder: Encoder, weight: float) -> Self:
        """Of the rows that an encoder was learnt from. Pooled levels share their weight evenly."""
        levels = {}
        for c in encoder.categories:
            shares = c.shares[: len(c.levels)] + [c.shares[-1] / (len(c.pooled) or 1)] * len(
                c.pooled
            )
            levels[c.name] = dict(
                zip(c.levels + c.pooled, np.multiply(shares, weight).tolist(), strict=True)
            )
        figures = [(n.centre, n.mean, n.scale, n.blank_share) for n in encoder.numbers]
        spreads = Spreads(weight, *np.reshape(figures, (-1, 4)).T)
        return cls([n.name for n in encoder.numbers], set(encoder.vector_sizes), spreads, levels)

    def __add__(self, other: Self) -> Self:
        levels = {
            name: _added([*own.items(), *other.levels[name].items()])
            for name, own in self.levels.items()
        }
        return replace(self, spreads=self.spreads + other.spreads, levels=levels)


def _added(weights: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for level, weight in weights:
        if weight:
            totals[level] = totals.get(level, 0) + weight
    return totals
