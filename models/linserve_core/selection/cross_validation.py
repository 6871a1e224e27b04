"""Judging the whole pipeline on rows that it has not seen."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.errors import LinserveError, Notice, Remedy
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.model import Model
from linserve_core.options import EvaluationOptions, FitOptions
from linserve_core.pipeline import NOT_TUNED, run_pipeline
from linserve_core.records import Indices
from linserve_core.selection.splits import Splits, cross_validation, holdout, why_no_split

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
    outcomes: Outcomes
    notices: list[Notice]
    """What the fits to part of the rows mean for the metrics."""
    seconds_per_fit: float


@dataclass(frozen=True)
class Validation:
    """One choice of rows to judge by. It is made first, so that a refusal costs no fit."""

    dataset: MemoryDataset
    splits: Splits | None
    """None judges the training rows themselves."""
    is_holdout: bool
    notices: list[Notice]

    @classmethod
    def plan(cls, dataset: MemoryDataset, options: EvaluationOptions, seed: int) -> "Validation":
        if options.folds == 0:
            return cls(dataset, None, False, [])
        if options.holdout is not None:
            splits = holdout(dataset, options.holdout, seed)
        else:
            splits = cross_validation(dataset, options.folds or 0, seed)
        if not splits and (dataset.is_grouped_by_user or dataset.times is not None):
            detail = f"No rows can be set aside for the metrics, because {why_no_split(dataset)}."
            raise LinserveError("cannot_split", detail)
        notices = split_notices(len(splits), options)
        return cls(dataset, splits or None, options.holdout is not None, notices)

    @property
    def n_folds(self) -> int:
        return len(self.splits or ())

    def run(
        self,
        options: FitOptions,
        on_all_rows: Model | None = None,
        after_each_fold: Callable[[], None] = lambda: None,
    ) -> Trial:
        """`on_all_rows` is the fit with these resolved options, if there already is one."""
        dataset = self.dataset
        if self.splits is None:
            model = on_all_rows or run_pipeline(dataset, options)
            return Trial(Outcomes.of_model(model, dataset, "training"), [], model.fit.seconds)

        def judge(held: Indices, model: Model) -> Outcomes:
            return replace(Outcomes.of_model(model, dataset.subset(held), "holdout"), rows=held)

        folds = ((dataset.take(fitted), partial(judge, held)) for fitted, held in self.splits)
        return evaluate_folds(folds, self.is_holdout, options, on_all_rows, after_each_fold)


def split_notices(n_folds: int, options: EvaluationOptions) -> list[Notice]:
    if not n_folds:
        return [_TOO_FEW_TO_SPLIT]
    message = f"The rows allow only {n_folds} of the {options.folds} folds."
    return [Notice(code="few_examples", message=message)] * (n_folds < (options.folds or 0))


def evaluate_folds(
    folds: Iterable[tuple[Dataset, Callable[[Model], Outcomes]]],
    is_holdout: bool,
    options: FitOptions,
    on_all_rows: Model | None,
    after_each_fold: Callable[[], None],
) -> Trial:
    """A fold is the rows to fit, and what scores the rows that were set aside from them."""
    parts, fits, is_tuned = [], [], True
    for rows, judge in folds:
        model = run_pipeline(rows, options, near=on_all_rows)
        del rows  # Or two folds' copies would be held at once.
        parts.append(judge(model))
        fits.append(model.fit)
        is_tuned &= NOT_TUNED not in model.warnings
        after_each_fold()
    outcomes = replace(
        Outcomes.joined(parts),
        evaluated_on="holdout" if is_holdout else "cross_validation",
        fold_sizes=() if is_holdout else list(filter(None, map(len, parts))),
    )
    notices = [] if is_tuned else [NOT_TUNED]
    is_news = on_all_rows is None or on_all_rows.fit.converged
    if is_news and not all(fit.converged for fit in fits):
        notices.append(_FOLD_NOT_CONVERGED)
    return Trial(outcomes, notices, float(np.mean([fit.seconds for fit in fits])))
