"""What happened to each evaluated row. Every metric is worked out from this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from linserve_core.data.columns import Category, joined_columns
from linserve_core.data.in_memory import MemoryDataset, joined_if_any
from linserve_core.data.labels import reported_indices
from linserve_core.metrics.results import EvaluatedOn
from linserve_core.model import Model
from linserve_core.records import Floats, Indices, Label, Mask

# As in scikit-learn: one row that is certain and wrong costs 36, not infinity.
_LEAST_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Outcomes:
    """Some rows' probabilities and predictions, beside their true classes."""

    evaluated_on: EvaluatedOn
    classes: list[Label]
    positive: Label | None
    probabilities: Floats
    predicted: Indices
    actual: Indices
    rows: Indices
    """Each one's index in its dataset."""
    given_weights: Floats | None = None
    groups: Indices | None = None
    fold_sizes: Sequence[int] = ()
    """The rows come fold after fold."""
    segments: Sequence[Category] = ()
    real_sums: Floats | None = None
    """If these rows only stand in for others, the `sums` of those."""

    @classmethod
    def of_model(cls, model: Model, dataset: MemoryDataset, evaluated_on: EvaluatedOn) -> Self:
        """Scores the rows. A class that the model never saw has probability 0."""
        probabilities = model.predict_proba(dataset.features)
        predicted, positive = model.decide(probabilities), model.positive
        if len(model.classes) < len(dataset.classes):
            indices, own = dataset.labels.indices(model.classes), probabilities
            probabilities = np.zeros((len(dataset), len(dataset.classes)))
            probabilities[:, indices], predicted, positive = own, indices[predicted], None
        return cls(
            evaluated_on,
            dataset.classes,
            positive,
            probabilities,
            predicted,
            dataset.labels.codes,
            np.arange(len(dataset)),
            dataset.weights,
            dataset.groups,
            segments=dataset.segments,
        )

    @staticmethod
    def joined(parts: Sequence["Outcomes"]) -> "Outcomes":
        is_weighted = any(part.given_weights is not None for part in parts)
        return replace(
            parts[0],
            probabilities=np.concatenate([part.probabilities for part in parts]),
            predicted=np.concatenate([part.predicted for part in parts]),
            actual=np.concatenate([part.actual for part in parts]),
            rows=np.concatenate([part.rows for part in parts]),
            given_weights=np.concatenate([part.weights for part in parts]) if is_weighted else None,
            groups=joined_if_any([part.groups for part in parts]),
            segments=joined_columns(part.segments for part in parts),
            real_sums=None if parts[0].real_sums is None else np.sum([p.sums for p in parts], 0),
        )

    def __len__(self) -> int:
        return len(self.actual)

    def take(self, is_kept: Mask) -> "Outcomes":
        folds = np.split(is_kept, np.cumsum(self.fold_sizes)[:-1]) if self.fold_sizes else []
        sizes = [int(fold.sum()) for fold in folds if fold.any()]
        return self.select(np.flatnonzero(is_kept), sizes)

    def select(self, rows: Indices, fold_sizes: Sequence[int]) -> "Outcomes":
        return replace(
            self,
            probabilities=self.probabilities[rows],
            predicted=self.predicted[rows],
            actual=self.actual[rows],
            rows=self.rows[rows],
            given_weights=None if self.given_weights is None else self.given_weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            fold_sizes=fold_sizes,
            segments=[own.take(rows) for own in self.segments],
        )

    def with_class_totals(self, totals: Floats) -> "Outcomes":
        """For a sample of each class, which then stands for exactly that weight."""
        drawn = np.bincount(self.actual, self.weights)
        return replace(self, given_weights=self.weights * totals[self.actual] / drawn[self.actual])

    @cached_property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.given_weights is None else self.given_weights

    @property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    @property
    def headline_indices(self) -> list[int]:
        """The classes that the top-level figures describe."""
        return reported_indices(len(self.classes), self.positive_index)

    @cached_property
    def confusion(self) -> Floats:
        size = len(self.classes)
        cells = self.actual.astype(np.intp) * size + self.predicted
        return np.bincount(cells, self.weights, size**2).astype(np.float64).reshape(size, size)

    @cached_property
    def of_actual(self) -> Floats:
        """The probability that each row gave to its own class."""
        return self.probabilities[np.arange(len(self)), self.actual]

    @property
    def log_losses(self) -> Floats:
        return -np.log(np.maximum(self.of_actual, _LEAST_PROBABILITY))

    @property
    def sums(self) -> Floats:
        """Of the rows' log losses, their squared errors, and whether theirs is in the top three."""
        if self.real_sums is not None:
            return self.real_sums
        squared_errors = np.vecdot(self.probabilities, self.probabilities) - 2 * self.of_actual + 1
        of_rows = self.log_losses, squared_errors, self._in_top(3)
        return np.array([np.sum(self.weights * values) for values in of_rows])

    def _in_top(self, top: int) -> Floats:
        """A tie counts by the chance that the row's class would be drawn."""
        if len(self.classes) <= top:
            return np.ones(len(self))
        n_ahead = (self.probabilities > self.of_actual[:, None]).sum(axis=1)
        n_tied = (self.probabilities == self.of_actual[:, None]).sum(axis=1)
        return np.clip((top - n_ahead) / n_tied, 0, 1)

    def mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weights))
