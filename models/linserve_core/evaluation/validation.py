"""Judging the whole pipeline on rows that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linserve_core.errors import LinserveError, Notice
from linserve_core.evaluation.outcomes import Outcomes
from linserve_core.fitting import NOT_TUNED, run_pipeline
from linserve_core.model import Model
from linserve_core.options import EvaluationOptions, FitOptions
from linserve_core.sample import Sample
from linserve_core.splits import Splits, cross_validation, holdout, why_no_split

_TOO_FEW_TO_SPLIT = Notice(
    code="few_examples",
    message="Setting rows aside needs two classes with at least two rows each, so these metrics "
    "describe the training rows and flatter the model.",
)
_FOLD_NOT_CONVERGED = Notice(
    code="not_converged",
    message="With some rows set aside, the classes separated or the fit didn't converge, so log "
    "loss and Brier score may be overstated. Raising `l2` prevents separation.",
)


@dataclass(frozen=True)
class Trial:
    outcomes: Outcomes
    notices: list[Notice]
    """What the fits to part of the rows mean for the metrics."""
    seconds_per_fit: float


@dataclass(frozen=True)
class Validation:
    """One choice of rows to judge by. It is made first, so that a refusal costs no fit."""

    sample: Sample
    splits: Splits | None
    """None judges the training rows themselves."""
    is_holdout: bool
    notices: list[Notice]

    @classmethod
    def plan(cls, sample: Sample, options: EvaluationOptions, seed: int) -> "Validation":
        if options.folds == 0:
            return cls(sample, None, False, [])
        if options.holdout is not None:
            splits = holdout(sample, options.holdout, seed)
        else:
            splits = cross_validation(sample, options.folds or 0, seed)
        if not splits and (sample.groups is not None or sample.times is not None):
            detail = f"No rows can be set aside for the metrics, because {why_no_split(sample)}."
            raise LinserveError("cannot_split", detail)
        notices = [] if splits else [_TOO_FEW_TO_SPLIT]
        if splits and options.folds and len(splits) < options.folds:
            message = f"The rows allow only {len(splits)} of the {options.folds} folds."
            notices.append(Notice(code="few_examples", message=message))
        return cls(sample, splits or None, options.holdout is not None, notices)

    def run(
        self,
        options: FitOptions,
        on_all_rows: Model | None = None,
        after_each_fold: Callable[[], None] = lambda: None,
    ) -> Trial:
        """`on_all_rows` is the fit with these resolved options, if there already is one."""
        sample = self.sample
        if self.splits is None:
            model = on_all_rows or run_pipeline(sample, options)
            return Trial(Outcomes.of_model(model, sample, "training"), [], model.fit.seconds)

        held_out = [held for _, held in self.splits]
        rows, sizes = np.concatenate(held_out), list(map(len, held_out))
        # A class that a fit never saw keeps probability 0.
        probabilities = np.zeros((len(rows), len(sample.labels.classes)))
        predicted = np.empty(len(rows), dtype=np.intp)
        fits, start, is_tuned = [], 0, True
        for fitted, held in self.splits:
            model = run_pipeline(sample.take(fitted), options, near=on_all_rows)
            places, part = sample.labels.places(model.classes), slice(start, start + len(held))
            own = model.predict_proba(sample.features.take(held))
            probabilities[part, places], predicted[part] = own, places[model.decide(own)]
            fits.append(model.fit)
            after_each_fold()
            start, is_tuned = part.stop, is_tuned and NOT_TUNED not in model.warnings

        outcomes = Outcomes(
            "holdout" if self.is_holdout else "cross_validation",
            sample.labels.classes,
            options.positive,
            probabilities,
            predicted,
            sample.labels.codes[rows],
            rows,
            None if sample.weights is None else sample.weights[rows],
            None if sample.groups is None else sample.groups[rows],
            () if self.is_holdout else sizes,
        )
        notices = [] if is_tuned else [NOT_TUNED]
        is_news = on_all_rows is None or on_all_rows.fit.converged
        if is_news and not all(fit.converged for fit in fits):
            notices.append(_FOLD_NOT_CONVERGED)
        return Trial(outcomes, notices, float(np.mean([fit.seconds for fit in fits])))
