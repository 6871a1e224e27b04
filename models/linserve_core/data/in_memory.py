"""Labelled rows, with all that is known about each besides its columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from linserve_core.data.columns import Category, Features, joined_columns
from linserve_core.data.labels import Labels
from linserve_core.data.splits import TUNING_FOLDS, Result, Splits, holdout, k_folds
from linserve_core.data.statistic import Statistic, Total
from linserve_core.data.totals import ColumnTotals
from linserve_core.errors import LinserveError, counted
from linserve_core.limits import MAX_WEIGHT, NEGLIGIBLE_WEIGHT
from linserve_core.records import Floats, Indices, Label, Mask

WEIGHT_RULE = f"A weight must be a number from 0 to {MAX_WEIGHT:g}."


@dataclass(frozen=True)
class MemoryDataset:
    """A `Dataset` that is all here. It is also what each part of any other dataset is."""

    features: Features
    labels: Labels
    weights: Floats | None = None
    """All above 0. A weight of 3 counts as three copies of the row."""
    groups: Indices | None = None
    """Rows of one group are never split between fitting and judging."""
    times: Floats | None = None
    """A row is judged only by a fit to earlier rows."""

    part: int = 0
    """Which part of a larger table these rows are, so that each part draws its own lots."""
    are_groups_inferred: bool = False
    """Such groups only shape the folds, and the fit is what it would be without them."""
    segments: Sequence[Category] = ()
    """Columns that the metrics are also given by. The fit never reads them."""

    @classmethod
    def from_arrays(cls, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Self:
        features, labels = Features.from_array(X), Labels.from_array(y)
        if len(features) != len(labels):
            raise LinserveError(
                "invalid_labels", f"There are {len(features):,} rows but {len(labels):,} labels."
            )
        if weights is None:
            return cls(features, labels)
        values = weight_list(weights, len(labels))
        rows = weighed_rows(values)
        if len(rows) == len(labels):
            return cls(features, labels, values)
        return cls(features.take(rows), labels.take(rows), values[rows])

    @classmethod
    def joined(cls, parts: Sequence["MemoryDataset"]) -> "MemoryDataset":
        """They must have the same columns and classes."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            Features.joined([part.features for part in parts]),
            Labels(parts[0].classes, np.concatenate([part.labels.codes for part in parts])),
            joined_if_any([part.weights for part in parts]),
            joined_if_any([part.groups for part in parts]),
            are_groups_inferred=parts[0].are_groups_inferred,
            segments=joined_columns(part.segments for part in parts),
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[Label]:
        return self.labels.classes

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def is_private(self) -> bool:
        return False

    @property
    def sample(self) -> Self:
        return self

    @property
    def in_memory(self) -> Self:
        return self

    def column_totals(self) -> ColumnTotals:
        return self._column_totals

    @cached_property
    def _column_totals(self) -> ColumnTotals:
        return ColumnTotals.of(self.features, self.weights)

    def aggregate(self, statistic: Statistic["MemoryDataset", Total]) -> Total:
        return statistic.of(self)

    def mapped(self, change: Callable[["MemoryDataset"], "MemoryDataset"]) -> "MemoryDataset":
        return change(self)

    def with_class_weights(self, by_class: Floats) -> "MemoryDataset":
        return replace(self, weights=by_class[self.labels.codes] * self.weights_or_ones)

    def drawn(self, chances: Floats) -> Indices:
        """Rows at random, and the same ones each time."""
        return np.flatnonzero(np.random.default_rng(self.part).random(len(self)) < chances)

    def subsample(self, chances: Floats) -> "MemoryDataset":
        """Rows at random, weighted to stand for them all."""
        kept = self.subset(rows := self.drawn(chances))
        return replace(kept, weights=kept.weights_or_ones / np.minimum(chances[rows], 1))

    @cached_property
    def class_totals(self) -> Floats:
        """Each class's weight."""
        totals = np.bincount(self.labels.codes, self.weights, len(self.labels.classes))
        return totals.astype(np.float64)

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def is_counted(self) -> bool:
        return self.weights is None or not (self.weights % 1).any()

    @property
    def is_grouped_by_user(self) -> bool:
        return self.groups is not None and not self.are_groups_inferred

    def splits(self, n_folds: int, share: float | None, seed: int) -> Splits:
        return holdout(self, share, seed) if share else k_folds(self, n_folds, seed)

    def tuning_splits(self, seed: int) -> Splits:
        return k_folds(self, TUNING_FOLDS, seed)

    def map_folds(self, work: Callable[[Indices, Indices], Result], splits: Splits) -> list[Result]:
        return list(starmap(work, splits))

    def why_no_split(self) -> str:
        """Completes "Rows can't be set aside, because …"."""
        if self.times is not None and self.groups is not None:
            return (
                "once the later rows' `group_by` groups are taken out of the earlier rows, those "
                "don't hold two classes. If the same groups recur throughout, use `order_by` alone"
            )
        if self.times is not None:
            return "by `order_by`, two classes are not found both in a past and in what follows it"
        if self.is_grouped_by_user:
            return "that needs two classes which are each in at least two groups of `group_by`"
        return "that needs two classes with at least two rows each, counting copies and an ID once"

    def scoring_rates(self, splits: Splits | None) -> None:
        return None

    def take(self, rows: Indices) -> "MemoryDataset":
        return self._of_rows(rows, self.labels.take(rows))

    def subset(self, rows: Indices) -> "MemoryDataset":
        return self._of_rows(rows, Labels(self.classes, self.labels.codes[rows]))

    def _of_rows(self, rows: Indices, labels: Labels) -> "MemoryDataset":
        return MemoryDataset(
            self.features.take(rows),
            labels,
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
            None if self.times is None else self.times[rows],
            self.part,
            self.are_groups_inferred,
            [own.take(rows) for own in self.segments],
        )


def joined_if_any(parts: Sequence[Any]) -> Any:
    return None if parts[0] is None else np.concatenate(parts)


def weight_list(weights: ArrayLike, n_rows: int) -> Floats:
    shape = f"`weights` must be a list with one number for each of {counted(n_rows, 'row')}."
    try:
        values = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise LinserveError("invalid_weights", shape) from error
    if values.shape != (n_rows,):
        raise LinserveError("invalid_weights", shape)
    if (invalid := invalid_weights(values)).any():
        row = int(invalid.argmax()) + 1
        raise LinserveError("invalid_weights", f"{WEIGHT_RULE} That of row {row} is not.", row=row)
    return values


def invalid_weights(weights: Floats) -> Mask:
    return ~((weights >= 0) & (weights <= MAX_WEIGHT))


def weighed_rows(weights: Floats) -> Indices:
    """The rows that have any weight. The others must not bring a level or a class."""
    rows = np.flatnonzero(weights > NEGLIGIBLE_WEIGHT)
    if not len(rows):
        raise LinserveError("invalid_weights", "Every weight is 0. Give some rows a weight.")
    return rows
