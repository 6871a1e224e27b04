"""Rows that are too many for memory: in parts, each of which lies in one fold."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import compress
from typing import Generic, Protocol, Self

import numpy as np

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.statistic import Statistic, Total
from linserve_core.data.totals import ColumnTotals
from linserve_core.records import Floats, Indices, Label

_ROWS_SAMPLED, _CELLS_SAMPLED = 20_000, 2_000_000


Step = Callable[[MemoryDataset], MemoryDataset]


@dataclass(frozen=True)
class Request(Generic[Total]):
    """What is sent to where the parts lie: how to prepare each, and what to work out from it."""

    steps: Sequence[Step]
    statistic: Statistic[MemoryDataset, Total]
    folds: Collection[int]

    def answer(self, part: MemoryDataset) -> Total | None:
        for step in self.steps:
            if not len(part := step(part)):
                return None
        return self.statistic.of(part)


class Parts(Protocol):
    def sum(self, request: Request[Total]) -> Total | None:
        """The answers of the parts in its folds. None if those have no rows."""


@dataclass(frozen=True)
class _Summary:
    class_counts: Indices
    class_totals: Floats
    columns: ColumnTotals
    is_weighted: bool
    is_counted: bool
    samples: list[MemoryDataset]

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.class_counts + other.class_counts,
            self.class_totals + other.class_totals,
            self.columns + other.columns,
            self.is_weighted or other.is_weighted,
            self.is_counted and other.is_counted,
            self.samples + other.samples,
        )


@dataclass(frozen=True)
class _Survey(Statistic[MemoryDataset, _Summary]):
    share_sampled: float

    def of(self, part: MemoryDataset) -> _Summary:
        sample = part.subset(part.drawn(np.full(len(part), self.share_sampled)))
        totals = part.labels.counts, part.class_totals, part.column_totals()
        return _Summary(*totals, part.is_weighted, part.is_counted, [sample])


@dataclass(frozen=True)
class PartitionedDataset:
    """Some of the folds. It leaves out the classes that only the others have."""

    parts: Parts
    steps: Sequence[Step]
    all_classes: list[Label]
    summaries: Mapping[int, _Summary]
    class_weights: Floats | None = None

    @classmethod
    def survey(
        cls,
        parts: Parts,
        steps: Sequence[Step],
        classes: list[Label],
        n_folds: int,
        n_rows: int,
        width: int,
    ) -> Self:
        """Reads each fold once, after which no fit needs a pass to learn its encoder."""
        survey = _Survey(min(_ROWS_SAMPLED, _CELLS_SAMPLED / width) / n_rows)
        summaries = {fold: parts.sum(Request(steps, survey, [fold])) for fold in range(n_folds)}
        return cls(parts, steps, classes, {fold: own for fold, own in summaries.items() if own})

    def only(self, folds: Collection[int]) -> "PartitionedDataset":
        return replace(self, summaries={fold: self.summaries[fold] for fold in folds})

    def __len__(self) -> int:
        return int(self._summary.class_counts.sum())

    @cached_property
    def classes(self) -> list[Label]:
        return list(compress(self.all_classes, self._summary.class_counts))

    @property
    def class_counts(self) -> Indices:
        return self._summary.class_counts[self._summary.class_counts > 0]

    @cached_property
    def class_totals(self) -> Floats:
        totals = self._summary.class_totals[self._summary.class_counts > 0]
        return totals if self.class_weights is None else totals * self.class_weights

    @property
    def is_weighted(self) -> bool:
        return self._summary.is_weighted or self.class_weights is not None

    @property
    def is_counted(self) -> bool:
        return self._summary.is_counted

    @cached_property
    def sample(self) -> MemoryDataset:
        return self._as_seen(MemoryDataset.joined(self._summary.samples))

    def column_totals(self) -> ColumnTotals:
        return self._summary.columns

    @property
    def in_memory(self) -> None:
        return None

    def aggregate(self, statistic: Statistic[MemoryDataset, Total]) -> Total:
        total = self.parts.sum(
            Request([*self.steps, self._as_seen], statistic, set(self.summaries))
        )
        assert total is not None
        return total

    def mapped(self, change: Callable[[MemoryDataset], MemoryDataset]) -> "PartitionedDataset":
        features = self.sample.features
        width = len(features.number_names) + len(features.categories)
        steps = [*self.steps, change]
        return self.survey(
            self.parts, steps, self.all_classes, max(self.summaries) + 1, len(self), width
        )

    def with_class_weights(self, by_class: Floats) -> "PartitionedDataset":
        return replace(self, class_weights=by_class)

    @cached_property
    def _summary(self) -> _Summary:
        return reduce(operator.add, self.summaries.values())

    @cached_property
    def _as_seen(self) -> Callable[[MemoryDataset], MemoryDataset]:
        indices = np.cumsum(self._summary.class_counts > 0, dtype=np.int32) - 1
        return partial(_as_seen, self.classes, indices, self.class_weights)


def _as_seen(
    classes: list[Label], indices: Indices, by_class: Floats | None, part: MemoryDataset
) -> MemoryDataset:
    if len(classes) < len(indices):
        part = replace(part, labels=Labels(classes, indices[part.labels.codes]))
    return part if by_class is None else part.with_class_weights(by_class)
