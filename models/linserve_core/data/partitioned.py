"""Rows that are too many for memory: in parts, which were put into buckets as they were read.

A bucket's rows share a fold for the metrics and a fold for tuning. So any split is a choice of
buckets, and no row has to move.
"""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import compress, starmap
from typing import Generic, Protocol, Self

import numpy as np

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.splits import TUNING_FOLDS, Result, Splits
from linserve_core.data.statistic import Statistic, Total
from linserve_core.data.totals import ColumnTotals
from linserve_core.records import Floats, Indices, Label, Mask

_ROWS_SAMPLED, _CELLS_SAMPLED = 20_000, 2_000_000
_MOST_ROWS_SCORED, _MOST_PROBABILITIES = 250_000, 2_000_000
HELD_OUT = 0


Step = Callable[[MemoryDataset], MemoryDataset]


@dataclass(frozen=True)
class View:
    """How one fit sees the parts: with only some of the classes, and maybe a weight for each."""

    has_class: Mask
    class_weights: Floats | None = None

    def __call__(self, part: MemoryDataset) -> MemoryDataset:
        if not self.has_class.all():
            indices = np.cumsum(self.has_class, dtype=np.int32) - 1
            classes = list(compress(part.classes, self.has_class))
            part = replace(part, labels=Labels(classes, indices[part.labels.codes]))
        return part if self.class_weights is None else part.with_class_weights(self.class_weights)


@dataclass(frozen=True)
class Request(Generic[Total]):
    """What is sent to where the parts lie: how to prepare each, and what to work out from it."""

    steps: Sequence[Step]
    statistic: Statistic[MemoryDataset, Total]
    buckets: Collection[int]
    view: View | None = None

    def answer(self, part: MemoryDataset) -> Total | None:
        for step in self.steps:
            if not len(part := step(part)):
                return None
        return self.statistic.of(self.view(part) if self.view else part)


class Parts(Protocol):
    """Where the parts lie: in a file here, or on a cluster."""

    def sum(self, request: Request[Total]) -> Total | None:
        """The answers of the parts in its buckets. None if those have no rows."""


@dataclass(frozen=True)
class Summary:
    """What is known of a bucket without reading it again."""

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


class _Survey(Statistic[MemoryDataset, Summary]):
    share_sampled: float

    def of(self, part: MemoryDataset) -> Summary:
        sample = part.subset(part.drawn(np.full(len(part), self.share_sampled)))
        totals = part.labels.counts, part.class_totals, part.column_totals()
        return Summary(*totals, part.is_weighted, part.is_counted, [sample])


@dataclass(frozen=True)
class PartitionedDataset:
    """A `Dataset` of some buckets. Their numbers, modulo the count of folds, are their folds."""

    parts: Parts
    steps: Sequence[Step]
    all_classes: list[Label]
    n_folds: int
    summaries: Mapping[int, Summary]
    has_class: Mask
    """Which of `all_classes` are its `classes`."""
    class_weights: Floats | None = None

    @classmethod
    def survey(
        cls,
        parts: Parts,
        steps: Sequence[Step],
        classes: list[Label],
        n_folds: int,
        buckets: Iterable[int],
        shape: tuple[int, int],
    ) -> Self:
        """Reads each bucket once, after which no fit needs a pass to learn its encoder."""
        n_rows, width = shape
        survey = _Survey(min(_ROWS_SAMPLED, _CELLS_SAMPLED / width) / n_rows)
        found = {bucket: parts.sum(Request(steps, survey, [bucket])) for bucket in buckets}
        summaries = {bucket: summary for bucket, summary in found.items() if summary}
        return cls(parts, steps, classes, n_folds, summaries, np.ones(len(classes), dtype=bool))

    def __len__(self) -> int:
        return int(self._summary.class_counts.sum())

    @cached_property
    def classes(self) -> list[Label]:
        return list(compress(self.all_classes, self.has_class))

    @property
    def class_counts(self) -> Indices:
        return self._summary.class_counts[self.has_class]

    @cached_property
    def class_totals(self) -> Floats:
        totals = self._summary.class_totals[self.has_class]
        return totals if self.class_weights is None else totals * self.class_weights

    @property
    def is_weighted(self) -> bool:
        return self._summary.is_weighted or self.class_weights is not None

    @property
    def is_counted(self) -> bool:
        return self._summary.is_counted

    @property
    def is_private(self) -> bool:
        return False

    @cached_property
    def sample(self) -> MemoryDataset:
        return self._view(MemoryDataset.joined(self._summary.samples))

    def column_totals(self) -> ColumnTotals:
        return self._summary.columns

    @property
    def in_memory(self) -> None:
        return None

    def aggregate(self, statistic: Statistic[MemoryDataset, Total]) -> Total:
        request = Request(self.steps, statistic, set(self.summaries), self._view)
        total = self.parts.sum(request)
        assert total is not None
        return total

    def mapped(self, change: Callable[[MemoryDataset], MemoryDataset]) -> Self:
        shape = len(self), self.sample.features.width
        steps = [*self.steps, change]
        return self.survey(self.parts, steps, self.all_classes, self.n_folds, self.summaries, shape)

    def with_class_weights(self, by_class: Floats) -> "PartitionedDataset":
        return replace(self, class_weights=by_class)

    def splits(self, n_folds: int, share: float | None, seed: int) -> Splits:
        """These options have already had their say, when the rows were read."""
        folds = np.array(list(self.summaries)) % self.n_folds
        return self._usable(folds, [HELD_OUT] if share else np.unique(folds).tolist())

    def tuning_splits(self, seed: int) -> Splits:
        folds = np.array(list(self.summaries)) % TUNING_FOLDS
        return self._usable(folds, np.unique(folds).tolist())

    def map_folds(self, work: Callable[[Indices, Indices], Result], splits: Splits) -> list[Result]:
        return list(starmap(work, splits))

    def take(self, units: Indices) -> "PartitionedDataset":
        some = self.subset(units)
        return replace(some, has_class=some._summary.class_counts > 0)

    def subset(self, units: Indices) -> "PartitionedDataset":
        summaries = list(self.summaries.items())
        return replace(self, summaries=dict(summaries[unit] for unit in units))

    def scoring_rates(self, splits: Splits | None) -> Floats | None:
        """A rare class is scored whole."""
        counts = (self.subset(splits.held) if splits else self).class_counts
        most = min(_MOST_ROWS_SCORED, _MOST_PROBABILITIES // len(counts))
        if counts.sum() <= most:
            return None
        return np.minimum(most / len(counts) / np.maximum(counts, 1), 1)

    def _usable(self, fold_of_bucket: Indices, folds: list[int]) -> Splits:
        splits = Splits(fold_of_bucket, folds if np.sort(self.class_counts)[-2] > 1 else [])
        return splits.usable(lambda units: len(self.take(units).classes) > 1)

    @cached_property
    def _summary(self) -> Summary:
        return reduce(operator.add, self.summaries.values())

    @property
    def _view(self) -> View:
        return View(self.has_class, self.class_weights)
