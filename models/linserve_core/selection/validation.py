"""Judging the whole pipeline on rows that it has not seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.splits import Splits
from linserve_core.errors import LinserveError, Notice, Remedy
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.model import FitSummary, Model
from linserve_core.options import EvaluationOptions
from linserve_core.selection.cross_validation import cross_validate, outcomes_of
from linserve_core.selection.tuning import NOT_TUNED

_TOO_FEW_TO_SPLIT = Notice(
    code="few_examples",
    message="Setting rows aside needs two classes with at least two rows each, counting copies and "
    "an ID once. So these metrics describe the training rows, and flatter the model.",
)
_FOLD_NOT_CONVERGED = Notice(
    code="not_converged",
    message="With some rows set aside, the classes separated or the fit didn't converge, so log "
    "loss and Brier score may be overstated.",
).offering(Remedy(goal="prevent separation with a stronger penalty", option="l2"))


@dataclass(frozen=True)
class Trial:
    """What came of a validation."""

    outcomes: Outcomes
    notices: list[Notice]
    """What the fits to part of the rows mean for the metrics."""
    seconds_per_fit: float


class _Fold(NamedTuple):
    outcomes: Outcomes
    n_rows: int
    fit: FitSummary
    is_tuned: bool


@dataclass(frozen=True)
class Validation:
    """One choice of rows to judge by. It is made first, so that a refusal costs no fit."""

    dataset: Dataset
    splits: Splits | None
    """None judges the training rows themselves."""
    is_holdout: bool
    notices: list[Notice]

    @classmethod
    def plan(cls, dataset: Dataset, options: EvaluationOptions, seed: int) -> "Validation":
        if options.folds == 0:
            return cls(dataset, None, False, [])
        splits, sample = dataset.splits(options.folds or 0, options.holdout, seed), dataset.sample
        if not splits and (sample.is_grouped_by_user or sample.times is not None):
            detail = f"No rows can be set aside for the metrics, because {sample.why_no_split()}."
            raise LinserveError("cannot_split", detail)
        if not splits:
            return cls(dataset, None, False, [_TOO_FEW_TO_SPLIT])
        message = f"The rows allow only {len(splits)} of the {options.folds} folds."
        is_short = len(splits) < (options.folds or 0)
        notices = [Notice(code="few_examples", message=message)] * is_short
        return cls(dataset, splits, options.holdout is not None, notices)

    @property
    def n_folds(self) -> int:
        return len(self.splits or ())

    def samples(self) -> list[MemoryDataset]:
        """Of all the rows, or with a holdout, of those that are fitted and those set aside."""
        if not (self.is_holdout and self.splits):
            return [self.dataset.sample]
        return [self.dataset.subset(units).sample for units in next(iter(self.splits))]

    def run(self, fit: Callable[[Dataset], Model], on_all_rows: Model | None = None) -> Trial:
        """`on_all_rows` is what `fit` made of the whole dataset, if that is already known."""
        dataset, splits, rates = self.dataset, self.splits, self.dataset.scoring_rates(self.splits)

        def judge(model: Model, held: Dataset) -> _Fold:
            is_tuned = NOT_TUNED not in model.warnings
            return _Fold(outcomes_of(model, held, rates), len(held), model.fit, is_tuned)

        notices = []
        if splits is None:
            folds = [judge(on_all_rows or fit(dataset), dataset)]
            outcomes = folds[0].outcomes
        else:
            folds = cross_validate(dataset, splits, fit, judge)
            outcomes = self._pooled([fold.outcomes for fold in folds], splits)
            notices += [NOT_TUNED] * any(not fold.is_tuned for fold in folds)
            if on_all_rows is None or on_all_rows.fit.converged:
                notices += [_FOLD_NOT_CONVERGED] * any(not fold.fit.converged for fold in folds)
        if outcomes.groups is not None:
            outcomes = replace(outcomes, groups=np.unique(outcomes.groups, return_inverse=True)[1])
        if len(outcomes) < (n_rows := sum(fold.n_rows for fold in folds)):
            notices.append(_sampled(len(outcomes), n_rows))
        return Trial(outcomes, notices, float(np.mean([fold.fit.seconds for fold in folds])))

    def _pooled(self, parts: Sequence[Outcomes], splits: Splits) -> Outcomes:
        outcomes = Outcomes.joined(parts)
        return replace(
            outcomes,
            evaluated_on="holdout" if self.is_holdout else "cross_validation",
            fold_sizes=() if self.is_holdout else list(filter(None, map(len, parts))),
            rows=splits.held if self.dataset.in_memory else outcomes.rows,
        )


def _sampled(n_scored: int, n_rows: int) -> Notice:
    return Notice(
        code="approximated",
        message=f"The metrics are estimates, from {n_scored:,} of the {n_rows:,} rows to judge. "
        "Those were drawn at random within each class, and weighted to stand for the rest.",
    )
