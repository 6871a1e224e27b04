"""The one pipeline: choose the penalty, fit, calibrate, and choose the threshold.

The stored model and every fold that judges it go through all of it. Whatever is tuned is tuned on
folds of the rows given here, so the rows that judge it have had no say.
"""

import time
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np

from linserve_core.data.dataset import Rows
from linserve_core.data.grouping import keep_together
from linserve_core.data.in_memory import Sample
from linserve_core.data.labels import label_text
from linserve_core.data.stray_labels import are_stray, stray_notice
from linserve_core.defaults import DEFAULT_FOLDS, DEFAULT_L2, DEFAULT_THRESHOLD, resolve_fit
from linserve_core.errors import MOST_LISTED, LinserveError, Notice
from linserve_core.features.encoder import Encoder
from linserve_core.features.far_values import tame_far_values
from linserve_core.model import FitSummary, Model
from linserve_core.options import FitOptions
from linserve_core.parallel import one_blas_thread
from linserve_core.prediction import links
from linserve_core.records import Floats, Indices, Label
from linserve_core.selection.calibration import Scored, fit_calibrator
from linserve_core.selection.penalties import choose_penalty
from linserve_core.selection.splits import Splits, cross_validation, why_no_split
from linserve_core.selection.thresholds import choose_threshold
from linserve_core.solvers.design import Design
from linserve_core.solvers.lda import fit_lda
from linserve_core.solvers.objective import Penalty
from linserve_core.solvers.preparation import prepare
from linserve_core.solvers.regression import fit_regression
from linserve_core.solvers.solution import Solution
from linserve_core.solvers.sufficient_statistics import Past

_UNTUNED_L1 = 1.0
_FAR_FROM_ONE = 5

NOT_TUNED = Notice(
    code="few_examples",
    message="With some rows set aside, too few were left to tune on, so that fit used a penalty of "
    "1, a threshold of 0.5, or no calibration.",
)
_UNCALIBRATED = Notice(
    code="uncalibrated",
    message="`class_weight`, `resample` and `focal_gamma` push a rare class's probabilities above "
    "how often it really happens. To read them as chances, add `calibration`.",
)


@dataclass(frozen=True)
class _Fit:
    model: Model
    prior_log_odds: Floats
    """Of each class, by its weight in the fit."""


def fit_model(sample: Sample, options: FitOptions) -> Model:
    sample, notices = _without_strays(sample, options.classes)
    sample.labels.check_learnable()
    resolved = resolve_fit(options, sample.labels.classes)
    sample, of_far_values = tame_far_values(sample, resolved)
    notices += of_far_values
    if resolved.tuned:
        sample, of_copies = keep_together(sample)
        notices += of_copies
    check_tunable(sample, resolved)
    model = run_pipeline(sample, resolved)
    return model.model_copy(update={"warnings": notices + model.warnings})


def _without_strays(sample: Sample, wanted: list[Label] | None) -> tuple[Sample, list[Notice]]:
    is_stray = are_stray(sample.classes, sample.labels.counts, sample.class_totals, wanted)
    if not is_stray.any():
        return sample, []
    rows = np.flatnonzero(is_stray[sample.labels.codes])
    labels, places = (
        list(compress(sample.classes, is_stray)),
        [f"row {row + 1}" for row in rows[:MOST_LISTED]],
    )
    notice = stray_notice(labels, len(rows), places, None, is_wanted=wanted is not None)
    return sample.take(np.delete(np.arange(len(sample)), rows)), [notice]


def check_tunable(sample: Sample, options: FitOptions) -> None:
    if options.tuned and not _tuning_folds(sample, options):
        raise LinserveError(
            "cannot_split",
            f"`{options.tuned[0]}` is learnt on rows that are set aside. None can be, because "
            f"{why_no_split(sample)}.",
        )


def run_pipeline(
    rows: Rows, options: FitOptions, near: Model | None = None, past: Past | None = None
) -> Model:
    """Takes options that are already resolved, so that a fold can't choose other defaults.

    `near` is a fit to much the same rows. It is a start only where the minimum is unique, so it can
    make this fit quicker, but not different. `past` stands for more rows, which are gone. Tuning,
    SMOTE and `sgd` need every row in memory.
    """
    with one_blas_thread:
        return _run_pipeline(rows, options, near, past)


def _run_pipeline(rows: Rows, options: FitOptions, near: Model | None, past: Past | None) -> Model:
    started = time.perf_counter()
    splits = _tuning_folds(rows, options) if options.tuned else None
    penalty = Penalty(
        l2=DEFAULT_L2 if options.l2 == "auto" else options.l2 or 0,
        l1=_UNTUNED_L1 if options.l1 == "auto" else options.l1 or 0,
        standardize=bool(options.standardize),
    )
    if splits and "auto" in (options.l2, options.l1):
        penalty = choose_penalty(splits, penalty, options)
    whole = _fit(rows, penalty, options, near, past)
    model = whole.model
    if splits and {"calibration", "threshold"} & set(options.tuned):
        model = _with_decision(whole, splits, penalty, options)

    is_shifted = bool(options.class_weight or options.resample or options.focal_gamma)
    warnings = model.warnings + [NOT_TUNED] * (bool(options.tuned) and not splits)
    warnings += [_UNCALIBRATED] * (is_shifted and not options.calibration)
    warnings += _doubt_weights(rows, model)
    fit = model.fit.model_copy(update={"seconds": time.perf_counter() - started})
    return model.model_copy(update={"fit": fit, "warnings": warnings})


def _doubt_weights(rows: Rows, model: Model) -> list[Notice]:
    mean = float(rows.class_totals.sum()) / len(rows)
    if mean > _FAR_FROM_ONE:
        effect = (
            "make any standard errors that much smaller. Rows are still set aside whole, which is "
            "a harsh way to judge or tune on a few of them"
        )
    elif (
        mean < 1 / _FAR_FROM_ONE
        and (model.fit.l2 or 0) + (model.fit.l1 or 0) > _FAR_FROM_ONE * mean
    ):
        effect = "let the penalty outweigh the rows"
    else:
        return []
    message = (
        f"The weights count as copies: {len(rows):,} rows stand for {mean * len(rows):,.6g}. "
        f"That will {effect}. If they only say how much rows matter, scale them to a mean of 1."
    )
    return [Notice(code="weight_scale", message=message)]


def _tuning_folds(sample: Rows, options: FitOptions) -> Splits | None:
    assert isinstance(sample, Sample)
    splits = cross_validation(sample, DEFAULT_FOLDS, options.seed or 0)
    # In order of time, one class can lie wholly before the rows that are set aside.
    is_held = np.isin(splits.fold_of_row, splits.folds)
    return splits if splits and np.ptp(sample.labels.codes[is_held]) else None


def _fit(
    rows: Rows, penalty: Penalty, options: FitOptions, near: Model | None, past: Past | None = None
) -> _Fit:
    design, notices = prepare(rows, options, past)
    solution = _solve(design, rows, penalty, options, near)
    classes, positive, threshold = rows.classes, None, None
    if len(classes) == 2:
        # A fold of a many-class problem can be left with two classes, and has no `positive`.
        positive = classes[1] if options.positive is None else options.positive
        threshold = options.threshold if isinstance(options.threshold, float) else DEFAULT_THRESHOLD
    is_lda = options.kind == "lda"
    model = Model(
        kind=options.kind,
        classes=classes,
        positive=positive,
        threshold=threshold,
        encoder=design.encoder,
        weights=solution.weights,
        link=solution.link,
        drops_first_levels=solution.drops_first_levels,
        std_errors=solution.std_errors,
        discriminants=solution.discriminants,
        fit=FitSummary(
            converged=solution.converged,
            iterations=len(solution.loss_history),
            seconds=0,
            log_likelihood=None if past else solution.log_likelihood,
            loss_history=solution.loss_history,
            l2=None if is_lda else penalty.l2,
            l1=None if is_lda else penalty.l1,
        ),
        warnings=notices + solution.notices,
    )
    return _Fit(model, links.class_log_odds(np.log(design.class_totals)[None], "softmax")[0])


def _solve(
    design: Design, rows: Rows, penalty: Penalty, options: FitOptions, near: Model | None
) -> Solution:
    if options.kind != "lda":
        is_likelihood = rows.is_counted and not (options.class_weight or options.resample)
        return fit_regression(
            design,
            penalty,
            options,
            _as_start(near, design.encoder, rows.classes),
            is_likelihood=is_likelihood,
        )
    priors = None
    if isinstance(options.priors, dict):
        priors = np.array([options.priors[label_text(label)] for label in rows.classes])
    return fit_lda(design, options.shrinkage or 0.0, priors, standardize=penalty.standardize)


@np.errstate(all="ignore")
def _as_start(near: Model | None, encoder: Encoder, classes: list[Label]) -> Floats | None:
    """Its weights, on this encoder's scale."""
    if near is None or near.classes != classes or near.encoder.terms != encoder.terms:
        return None
    count, theirs = len(encoder.numbers), near.encoder
    start, slopes = near.weights.copy(), near.weights[:, 1 : 1 + count] * theirs.multipliers[:count]
    start[:, 0] += slopes @ (encoder.centres - theirs.centres)[:count]
    start[:, 1 : 1 + count] = slopes * [number.scale for number in encoder.numbers]
    return start if np.isfinite(start).all() else None


def _with_decision(fit: _Fit, splits: Splits, penalty: Penalty, options: FitOptions) -> Model:
    """With the calibrator and the threshold that the real rows' out-of-fold scores call for."""
    model, sample = fit.model, splits.sample
    unseen = _out_of_fold(fit, splits, penalty, options)
    calibrator, threshold, warnings = None, model.threshold, list(model.warnings)
    if options.calibration:
        in_sample = cache(
            lambda: _scored(sample, np.arange(len(sample)), model.log_odds(sample.features))
        )
        calibrator, notices = fit_calibrator(options.calibration, model.classes, unseen, in_sample)
        warnings += notices
    if isinstance(options.threshold, str | dict):
        place = model.positive_place
        probabilities = (
            calibrator.probabilities(unseen.log_odds)
            if calibrator
            else links.probabilities(unseen.log_odds[:, 1:], "sigmoid")
        )
        threshold, notices = choose_threshold(
            options.threshold, probabilities[:, place], unseen.actual == place, unseen.weights
        )
        warnings += notices
    return model.model_copy(
        update={"calibrator": calibrator, "threshold": threshold, "warnings": warnings}
    )


def _out_of_fold(whole: _Fit, splits: Splits, penalty: Penalty, options: FitOptions) -> Scored:
    sample, rows, parts = splits.sample, [], []
    for fitted, held in splits:
        fold = _fit(sample.take(fitted), penalty, options, whole.model)
        places = sample.labels.places(fold.model.classes)
        part = np.full((len(held), len(sample.labels.classes)), np.nan)
        part[:, places] = fold.model.log_odds(sample.features.take(held))
        if options.priors is None:
            # A fold's own class shares move all its scores, which would drown a weak model's.
            part[:, places] += whole.prior_log_odds[places] - fold.prior_log_odds
        rows.append(held)
        parts.append(part)
    # Rounded, so that scores which are the same but for arithmetic stay tied.
    return _scored(sample, np.concatenate(rows), np.vstack(parts).round(10))


def _scored(sample: Sample, rows: Indices, log_odds: Floats) -> Scored:
    return Scored(log_odds, sample.labels.codes[rows], sample.weights_or_ones[rows])
