"""The folds that options are tuned on, and the calibrator and threshold that they call for."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.splits import Splits
from linserve_core.errors import LinserveError, Notice
from linserve_core.model import Model
from linserve_core.options import FitOptions
from linserve_core.prediction import links
from linserve_core.records import Floats
from linserve_core.selection.calibration import fit_calibrator
from linserve_core.selection.cross_validation import Scores, cross_validate, scores_of
from linserve_core.selection.thresholds import choose_threshold
from linserve_core.solvers.solution import Fit

NOT_TUNED = Notice(
    code="few_examples",
    message="With some rows set aside, too few were left to tune on, so that fit used a penalty of "
    "1, a threshold of 0.5, or no calibration.",
)
_SAMPLED = Notice(
    code="approximated",
    message="The calibration or threshold was learnt from rows drawn at random within each class, "
    "and weighted to stand for the rest.",
)


def tuning_splits(dataset: Dataset, options: FitOptions) -> Splits | None:
    """The inner folds. None if nothing is to be tuned, or nothing can be."""
    if not (options.tuned and (splits := dataset.tuning_splits(options.seed or 0))):
        return None
    # In order of time, one class can lie wholly before the rows that are set aside.
    return splits if np.count_nonzero(dataset.subset(splits.held).class_totals) > 1 else None


def check_tunable(dataset: Dataset, options: FitOptions) -> None:
    if options.tuned and not tuning_splits(dataset, options):
        raise LinserveError(
            "cannot_split",
            f"`{options.tuned[0]}` is learnt on rows that are set aside. None can be, because "
            f"{dataset.sample.why_no_split()}.",
        )


def with_decision(
    whole: Fit, dataset: Dataset, splits: Splits, fit: Callable[[Dataset], Fit], options: FitOptions
) -> Model:
    """The model, with the calibrator and threshold that out-of-fold scores call for."""
    model, rates = whole.model, dataset.scoring_rates(splits)

    def judge(fold: Fit, held: Dataset) -> Scores:
        scores, shifts = scores_of(fold.model, held, rates), np.zeros(len(held.classes))
        if options.priors is None:
            # A fold's own class shares move all its scores, which would drown a weak model's.
            known = list(map(held.classes.index, fold.model.classes))
            shifts[known] = _prior_log_odds(whole)[known] - _prior_log_odds(fold)
        # Rounded, so that scores which are the same but for arithmetic stay tied.
        return replace(scores, log_odds=(scores.log_odds + shifts).round(10))

    unseen = Scores.joined(cross_validate(dataset, splits, fit, judge))
    calibrator, threshold = None, model.threshold
    warnings = model.warnings + [_SAMPLED] * (rates is not None)
    if options.calibration:
        in_sample = cache(lambda: scores_of(model, dataset, rates))
        calibrator, notices = fit_calibrator(options.calibration, model.classes, unseen, in_sample)
        warnings += notices
    if isinstance(options.threshold, str | dict):
        index = model.positive_index
        probabilities = (
            calibrator.probabilities(unseen.log_odds)
            if calibrator
            else links.probabilities(unseen.log_odds[:, 1:], "sigmoid")
        )
        threshold, notices = choose_threshold(
            options.threshold, probabilities[:, index], unseen.actual == index, unseen.weights
        )
        warnings += notices
    return model.model_copy(
        update={"calibrator": calibrator, "threshold": threshold, "warnings": warnings}
    )


def _prior_log_odds(fit: Fit) -> Floats:
    return links.class_log_odds(np.log(fit.class_totals)[None], "softmax")[0]
