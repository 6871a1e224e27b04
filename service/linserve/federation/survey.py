"""The first sums of a job, from which its encoders are learnt.

Rows that lie here give their medians and ends too. Those are rows' own values, so sites don't.
"""

from typing import Protocol

import numpy as np

from linserve.federation.messages import Schema
from linserve.readers.numerals import UNITS
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.partitioned import Summary
from linserve_core.data.spreads import Spreads
from linserve_core.data.statistic import Statistic
from linserve_core.data.totals import ColumnTotals, LevelTotals, NumberTotals
from linserve_core.records import Floats

_ROUNDING = 4 * np.finfo(np.float64).eps


class _Remarked(Protocol):
    @property
    def remarks(self) -> Floats: ...


class Remarks(Statistic[_Remarked, Floats]):
    """What a site noticed as it read: how many rows have no label, whether rows were kept together,
    whether each number has far values, and each number's unit."""

    def of(self, site: _Remarked) -> Floats:
        return site.remarks

    @staticmethod
    def sizes(schema: Schema) -> list[int]:
        return [1, 1, len(schema.numbers), len(schema.numbers) * len(UNITS)]


class Counts(Statistic[MemoryDataset, Floats]):
    """The rows of each class, each number's filled cells and their sum, and each level's rows."""

    def of(self, part: MemoryDataset) -> Floats:
        numbers, categories = part.features.numbers, part.features.categories
        of_numbers = np.count_nonzero(~np.isnan(numbers), axis=0), np.nansum(numbers, axis=0)
        of_levels = (np.bincount(own.codes, None, len(own.levels)) for own in categories)
        return np.concatenate([part.class_totals, *of_numbers, *of_levels])

    @staticmethod
    def sizes(schema: Schema) -> list[int]:
        return [len(schema.classes), *[len(schema.numbers)] * 2, *map(len, schema.levels.values())]


class Deviations(Statistic[MemoryDataset, Floats]):
    """Each number's summed distances from about its mean, and their squares."""

    centres: Floats

    def of(self, part: MemoryDataset) -> Floats:
        distances = part.features.numbers - self.centres
        return np.array([np.nansum(distances, axis=0), np.nansum(distances**2, axis=0)])


def in_parts(sums: Floats, sizes: list[int]) -> list[Floats]:
    return np.split(sums, np.cumsum(sizes)[:-1])


def rough_means(schema: Schema, counts: Floats) -> Floats:
    _, n_filled, sums, *_ = in_parts(counts, Counts.sizes(schema))
    return sums / np.maximum(n_filled, 1)


def summary(schema: Schema, counts: Floats, deviations: Floats, centres: Floats) -> Summary:
    """One fold's summary, from the sites' counts and deviations."""
    of_classes, n_filled, _, *of_levels = in_parts(counts, Counts.sizes(schema))
    n_rows, (distances, squares) = float(of_classes.sum()), deviations
    shifts = distances / np.maximum(n_filled, 1)
    means = rough_means(schema, counts) + shifts
    scales = np.sqrt(np.maximum(squares - shifts * distances, 0) / n_rows)
    scales[scales <= _ROUNDING * np.abs(means)] = 0
    ends = np.full((2, len(means)), np.nan)
    spreads = Spreads(n_rows, centres, means, scales, 1 - n_filled / n_rows, *ends)
    categories = {}
    for (name, levels), own in zip(schema.levels.items(), of_levels, strict=True):
        present = {level: count for level, count in zip(levels, own.tolist(), strict=True) if count}
        categories[name] = LevelTotals(present, present)
    columns = ColumnTotals(NumberTotals(schema.numbers, (), spreads, {}, ()), categories)
    no_rows = schema.dataset(np.empty((0, len(means))), np.empty((0, len(categories) + 1), int))
    return Summary(of_classes.astype(np.intp), of_classes, columns, False, True, [no_rows])
