"""Judging the pipeline on partitioned rows, whose folds were dealt as they were read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.partitioned import PartitionedDataset
from linserve_core.data.statistic import Statistic
from linserve_core.errors import Notice
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.model import Model
from linserve_core.options import EvaluationOptions, FitOptions
from linserve_core.records import Floats, Indices, Label
from linserve_core.selection.cross_validation import Trial, evaluate_folds, split_notices

HELD_OUT = 0
_MOST_ROWS, _MOST_PROBABILITIES = 250_000, 2_000_000


@dataclass(frozen=True)
class PartitionedValidation:
    rows: PartitionedDataset
    folds: list[int]
    """Those that are set aside in turn. With none, the training rows themselves are judged."""
    is_holdout: bool
    notices: list[Notice]

    @classmethod
    def plan(cls, rows: PartitionedDataset, options: EvaluationOptions) -> "PartitionedValidation":
        if options.folds == 0:
            return cls(rows, [], False, [])
        folds = _usable(rows, options)
        return cls(rows, folds, bool(options.holdout), split_notices(len(folds), options))

    @property
    def n_folds(self) -> int:
        return len(self.folds)

    def run(
        self, options: FitOptions, on_all_rows: Model, after_each_fold: Callable[[], None]
    ) -> Trial:
        rows = self.rows
        judged = rows.only(self.folds) if self.folds else rows
        rates = _rates(judged)
        if self.folds:
            folds = (
                (
                    rows.only(rows.summaries.keys() - {fold}),
                    partial(_judge, rows.only([fold]), rates),
                )
                for fold in self.folds
            )
            trial = evaluate_folds(folds, self.is_holdout, options, on_all_rows, after_each_fold)
        else:
            trial = Trial(_judge(rows, rates, on_all_rows), [], on_all_rows.fit.seconds)
        outcomes = trial.outcomes
        if outcomes.groups is not None:
            outcomes = replace(outcomes, groups=np.unique(outcomes.groups, return_inverse=True)[1])
        notices = [_sampled(len(outcomes), len(judged))] if len(outcomes) < len(judged) else []
        return replace(trial, outcomes=outcomes, notices=trial.notices + notices)


def has_unusable_folds(rows: PartitionedDataset, options: EvaluationOptions) -> bool:
    """Whether rows that could be judged would be left out, as when one fold has all of a class."""
    can_be_split = np.sort(rows.class_counts)[-2] > 1 or rows.sample.groups is not None
    wanted = 1 if options.holdout else len(rows.summaries)
    return bool(options.folds != 0 and can_be_split and len(_usable(rows, options)) < wanted)


def _usable(rows: PartitionedDataset, options: EvaluationOptions) -> list[int]:
    filled = rows.summaries.keys()
    if len(filled) < 2 or np.sort(rows.class_counts)[-2] < 2:
        return []
    folds = filled & {HELD_OUT} if options.holdout else filled
    return [fold for fold in folds if len(rows.only(filled - {fold}).classes) > 1]


def _rates(judged: PartitionedDataset) -> Floats:
    """Each class's chance of being scored. A rare one is scored whole."""
    n_classes = len(judged.all_classes)
    rates, most = np.ones(n_classes), min(_MOST_ROWS, _MOST_PROBABILITIES // n_classes)
    if len(judged) > most:
        rates[_class_indices(judged)] = np.minimum(most / n_classes / judged.class_counts, 1)
    return rates


def _class_indices(rows: PartitionedDataset) -> Indices:
    """Of those that the rows have, among all the classes."""
    return np.array(list(map(rows.all_classes.index, rows.classes)))


@dataclass(frozen=True)
class _Predictions(Statistic[MemoryDataset, list[Outcomes]]):
    model: Model
    classes: list[Label]
    indices: Indices
    rates: Floats

    def of(self, part: MemoryDataset) -> list[Outcomes]:
        part = replace(part, labels=Labels(self.classes, self.indices[part.labels.codes]))
        drawn = part.subset(part.drawn(self.rates[part.labels.codes]))
        return [Outcomes.of_model(self.model, drawn, "training")]


def _judge(held: PartitionedDataset, rates: Floats, model: Model) -> Outcomes:
    classes, indices = held.all_classes, _class_indices(held)
    outcomes = Outcomes.joined(held.aggregate(_Predictions(model, classes, indices, rates)))
    if len(outcomes) == len(held):
        return outcomes
    totals = np.zeros(len(classes))
    totals[indices] = held.class_totals
    return outcomes.with_class_totals(totals)


def _sampled(n_scored: int, n_rows: int) -> Notice:
    return Notice(
        code="approximated",
        message=f"The metrics are estimates, from {n_scored:,} of the {n_rows:,} rows to judge. "
        "Those were drawn at random within each class, and weighted to stand for the rest.",
    )
