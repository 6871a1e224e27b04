"""The one pipeline: choose the penalty, fit, calibrate, and choose the threshold.

The stored model and every fold that judges it go through all of it. Whatever is tuned is tuned on
folds of the rows given here, so the rows that judge it have had no say.
"""

import time
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.grouping import keep_together
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import label_text
from linserve_core.data.stray_labels import are_stray, stray_notice
from linserve_core.defaults import DEFAULT_FOLDS, DEFAULT_L2, DEFAULT_THRESHOLD, resolve_fit
from linserve_core.errors import MOST_LISTED, LinserveError, Notice, Remedy
from linserve_core.features.encoder import Encoder
from linserve_core.features.far_values import treat_far_values
from linserve_core.model import FitSummary, Model
from linserve_core.options import FitOptions
from linserve_core.parallel import one_blas_thread
from linserve_core.prediction import links
from linserve_core.records import Floats, Indices, Label
from linserve_core.selection.calibration import OutOfFoldScores, fit_calibrator
from linserve_core.selection.penalties import choose_penalty
from linserve_core.selection.splits import Splits, cross_validation, why_no_split
from linserve_core.selection.thresholds import choose_threshold
from linserve_core.solvers.design import Design
from linserve_core.solvers.lda import fit_lda
from linserve_core.solvers.objective import Penalty
from linserve_core.solvers.preparation import prepare
from linserve_core.solvers.regression import fit_regression
from linserve_core.solvers.solution import Solution
from linserve_core.solvers.sufficient_statistics import SufficientStatistics

_UNTUNED_L1 = 1.0
_FAR_FROM_ONE = 5

NOT_TUNED = Notice(
    code="few_examples",
    message="With some rows set aside, too few were left to tune on, so that fit used a penalty of "
    "1, a threshold of 0.5, or no calibration.",
)
_UNCALIBRATED = Notice(
    code="uncalibrated",
    message="Class weights, resampling and the focal loss push a rare class's probabilities above "
    "how often it really happens.",
).offering(Remedy(goal="read them as chances", option="calibration", value="platt"))


@dataclass(frozen=True)
class _Fit:
    model: Model
    prior_log_odds: Floats
    """Of each class, by its weight in the fit."""


def fit_model(dataset: MemoryDataset, options: FitOptions) -> Model:
    dataset, notices = _without_strays(dataset, options.classes)
    dataset.labels.check_learnable()
    resolved = resolve_fit(options, dataset.labels.classes)
    dataset, of_far_values = treat_far_values(dataset, resolved)
    notices += of_far_values
    if resolved.tuned:
        dataset, of_copies = keep_together(dataset)
        notices += of_copies
    check_tunable(dataset, resolved)
    model = run_pipeline(dataset, resolved)
    return model.model_copy(update={"warnings": notices + model.warnings})


def _without_strays(
    dataset: MemoryDataset, wanted: list[Label] | None
) -> tuple[MemoryDataset, list[Notice]]:
    is_stray = are_stray(dataset.classes, dataset.labels.counts, dataset.class_totals, wanted)
    if not is_stray.any():
        return dataset, []
    rows = np.flatnonzero(is_stray[dataset.labels.codes])
    labels, indices = (
        list(compress(dataset.classes, is_stray)),
        [f"row {row + 1}" for row in rows[:MOST_LISTED]],
    )
    notice = stray_notice(labels, len(rows), indices, None, is_wanted=wanted is not None)
    return dataset.take(np.delete(np.arange(len(dataset)), rows)), [notice]


def check_tunable(dataset: MemoryDataset, options: FitOptions) -> None:
    if options.tuned and not _tuning_folds(dataset, options):
        raise LinserveError(
            "cannot_split",
            f"`{options.tuned[0]}` is learnt on rows that are set aside. None can be, because "
            f"{why_no_split(dataset)}.",
        )


def run_pipeline(
    rows: Dataset,
    options: FitOptions,
    near: Model | None = None,
    earlier: SufficientStatistics | None = None,
) -> Model:
    """Takes options that are already resolved, so that a fold can't choose other defaults.

    `near` is a fit to much the same rows. It is a start only where the minimum is unique, so it can
    make this fit quicker, but not different. `earlier` stands for more rows, which are gone.
    Tuning, SMOTE and `sgd` need every row in memory.
    """
    with one_blas_thread:
        return _run_pipeline(rows, options, near, earlier)


def _run_pipeline(
    rows: Dataset, options: FitOptions, near: Model | None, earlier: SufficientStatistics | None
) -> Model:
    started = time.perf_counter()
    splits = _tuning_folds(rows, options) if options.tuned else None
    penalty = Penalty(
        l2=DEFAULT_L2 if options.l2 == "auto" else options.l2 or 0,
        l1=_UNTUNED_L1 if options.l1 == "auto" else options.l1 or 0,
        standardize=bool(options.standardize),
    )
    if splits and "auto" in (options.l2, options.l1):
        penalty = choose_penalty(splits, penalty, options)
    whole = _fit(rows, penalty, options, near, earlier)
    model = whole.model
    if splits and {"calibration", "threshold"} & set(options.tuned):
        model = _with_decision(whole, splits, penalty, options)

    is_shifted = bool(options.class_weight or options.resample or options.focal_gamma)
    warnings = model.warnings + [NOT_TUNED] * (bool(options.tuned) and not splits)
    warnings += [_UNCALIBRATED] * (is_shifted and not options.calibration)
    warnings += _warn_of_weight_scale(rows, model)
    fit = model.fit.model_copy(update={"seconds": time.perf_counter() - started})
    return model.model_copy(update={"fit": fit, "warnings": warnings})


def _warn_of_weight_scale(rows: Dataset, model: Model) -> list[Notice]:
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


def _tuning_folds(dataset: Dataset, options: FitOptions) -> Splits | None:
    assert isinstance(dataset, MemoryDataset)
    splits = cross_validation(dataset, DEFAULT_FOLDS, options.seed or 0)
    # In order of time, one class can lie wholly before the rows that are set aside.
    is_held = np.isin(splits.fold_of_row, splits.folds)
    return splits if splits and np.ptp(dataset.labels.codes[is_held]) else None


def _fit(
    rows: Dataset,
    penalty: Penalty,
    options: FitOptions,
    near: Model | None,
    earlier: SufficientStatistics | None = None,
) -> _Fit:
    design, notices = prepare(rows, options, earlier)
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
            log_likelihood=None if earlier else solution.log_likelihood,
            loss_history=solution.loss_history,
            l2=None if is_lda else penalty.l2,
            l1=None if is_lda else penalty.l1,
        ),
        warnings=notices + solution.notices,
    )
    return _Fit(model, links.class_log_odds(np.log(design.class_totals)[None], "softmax")[0])


def _solve(
    design: Design, rows: Dataset, penalty: Penalty, options: FitOptions, near: Model | None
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
    model, dataset = fit.model, splits.dataset
    unseen = _out_of_fold(fit, splits, penalty, options)
    calibrator, threshold, warnings = None, model.threshold, list(model.warnings)
    if options.calibration:
        in_sample = cache(
            lambda: _scored(dataset, np.arange(len(dataset)), model.log_odds(dataset.features))
        )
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


def _out_of_fold(
    whole: _Fit, splits: Splits, penalty: Penalty, options: FitOptions
) -> OutOfFoldScores:
    dataset, rows, parts = splits.dataset, [], []
    for fitted, held in splits:
        fold = _fit(dataset.take(fitted), penalty, options, whole.model)
        indices = dataset.labels.indices(fold.model.classes)
        part = np.full((len(held), len(dataset.labels.classes)), np.nan)
        part[:, indices] = fold.model.log_odds(dataset.features.take(held))
        if options.priors is None:
            # A fold's own class shares move all its scores, which would drown a weak model's.
            part[:, indices] += whole.prior_log_odds[indices] - fold.prior_log_odds
        rows.append(held)
        parts.append(part)
    # Rounded, so that scores which are the same but for arithmetic stay tied.
    return _scored(dataset, np.concatenate(rows), np.vstack(parts).round(10))


def _scored(dataset: MemoryDataset, rows: Indices, log_odds: Floats) -> OutOfFoldScores:
    return OutOfFoldScores(log_odds, dataset.labels.codes[rows], dataset.weights_or_ones[rows])
