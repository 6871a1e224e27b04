"""The one pipeline: choose the penalty, fit, calibrate, and choose the threshold.

The stored model and every fold that judges it go through all of it. Whatever is tuned is tuned on
folds of the rows given here, so the rows that judge it have had no say.
"""

import math
import time
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from linserve_core.data.columns import Category
from linserve_core.data.dataset import Dataset
from linserve_core.data.grouping import keep_together
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import label_text
from linserve_core.data.stray_labels import are_stray, stray_notice
from linserve_core.defaults import DEFAULT_L2, DEFAULT_THRESHOLD, resolve_fit
from linserve_core.errors import MOST_LISTED, LinserveError, Notice, Remedy, quote
from linserve_core.features.encoder import Encoder
from linserve_core.features.far_values import treat_far_values
from linserve_core.features.ngrams import WORDS_IN_PHRASE, word_counts
from linserve_core.model import FitSummary, Model
from linserve_core.options import FitOptions
from linserve_core.parallel import one_blas_thread
from linserve_core.records import Label
from linserve_core.selection.named_columns import check_named_columns, check_references
from linserve_core.selection.penalties import choose_penalty
from linserve_core.selection.structure import learn_structure
from linserve_core.selection.tuning import NOT_TUNED, check_tunable, tuning_splits, with_decision
from linserve_core.solvers.design import Design, prepare
from linserve_core.solvers.lda import fit_lda
from linserve_core.solvers.objective import Penalty
from linserve_core.solvers.regression import fit_regression
from linserve_core.solvers.solution import Fit, Solution
from linserve_core.solvers.structure import Structure
from linserve_core.solvers.sufficient_statistics import SufficientStatistics

_UNTUNED_L1 = 1.0
_FAR_FROM_ONE = 5

_UNCALIBRATED = Notice(
    code="uncalibrated",
    message="Class weights, resampling and the focal loss push a rare class's probabilities above "
    "how often it really happens.",
).offering(Remedy(goal="read them as chances", option="calibration", value="platt"))
_STAYED_PLAIN = Notice(
    code="stayed_plain",
    message="No curve or pair stood out from chance in these rows, so every effect is linear.",
)


def fit_model(dataset: MemoryDataset, options: FitOptions) -> Model:
    """`run_pipeline` for rows and options as a user gives them."""
    features = dataset.features.with_texts(options.text or ())
    if options.flexible:
        features = features.with_texts([own.name for own in features.categories if _is_prose(own)])
    if untold := [
        name for name in features.dates if not (options.flexible or name in (options.dates or ()))
    ]:
        raise LinserveError(
            "invalid_rows", f"The column {quote(untold[0])} holds dates. List it in `dates`."
        )
    dataset, notices = _without_strays(replace(dataset, features=features), options.classes)
    dataset.labels.check_learnable()
    resolved = resolve_fit(options, dataset.labels.classes)
    dataset, of_far_values = treat_far_values(dataset, resolved)
    notices += of_far_values
    if resolved.tuned:
        dataset, of_copies = keep_together(dataset)
        notices += of_copies
    check_tunable(dataset, resolved)
    check_references(dataset, resolved)
    model = run_pipeline(dataset, resolved).model
    return model.model_copy(update={"warnings": notices + model.warnings})


def _is_prose(column: Category) -> bool:
    """Whether most rows have a text of their own, and of several words."""
    is_varied = len(column.levels) > len(column.codes) / 2
    return is_varied and bool(np.mean(word_counts(column.levels[:500])) >= WORDS_IN_PHRASE)


def _without_strays(
    dataset: MemoryDataset, wanted: list[Label] | None
) -> tuple[MemoryDataset, list[Notice]]:
    is_stray = are_stray(dataset.classes, dataset.labels.counts, dataset.class_totals, wanted)
    if not is_stray.any():
        return dataset, []
    rows = np.flatnonzero(is_stray[dataset.labels.codes])
    labels = list(compress(dataset.classes, is_stray))
    locations = [f"row {row + 1}" for row in rows[:MOST_LISTED]]
    notice = stray_notice(labels, len(rows), locations, None, is_wanted=wanted is not None)
    return dataset.take(np.delete(np.arange(len(dataset)), rows)), [notice]


@one_blas_thread
def run_pipeline(
    rows: Dataset,
    options: FitOptions,
    near: Model | None = None,
    earlier: SufficientStatistics | None = None,
) -> Fit:
    """Tunes and fits a model. The options are resolved, so that a fold can't choose other defaults.

    `near` is a fit to these rows and more. It is a start only where the minimum is unique, so it
    can make this fit quicker, but not different. `earlier` stands for more rows, which are gone.
    """
    started = time.perf_counter()
    check_named_columns(rows.sample.features, options)
    splits = tuning_splits(rows, options)
    penalty = Penalty(
        l2=DEFAULT_L2 if options.l2 == "auto" else options.l2 or 0,
        l1=_UNTUNED_L1 if options.l1 == "auto" else options.l1 or 0,
        standardize=bool(options.standardize),
    )
    if splits and "auto" in (options.l2, options.l1):
        penalty = choose_penalty(rows, splits, penalty, options)
    whole = _fit(rows, penalty, options, near, earlier)
    model = whole.model
    if splits and {"calibration", "threshold"} & set(options.tuned):
        of_fold = partial(_fit, penalty=penalty, options=options, near=model)
        model = with_decision(whole, rows, splits, of_fold, options)

    warnings = model.warnings + [NOT_TUNED] * (bool(options.tuned) and not splits)
    warnings += [_UNCALIBRATED] * (options.distorts_probabilities and not options.calibration)
    warnings += _warn_of_weight_scale(rows, model)
    fit = model.fit.model_copy(update={"seconds": time.perf_counter() - started})
    return replace(whole, model=model.model_copy(update={"fit": fit, "warnings": warnings}))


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


def _fit(
    rows: Dataset,
    penalty: Penalty,
    options: FitOptions,
    near: Model | None,
    earlier: SufficientStatistics | None = None,
) -> Fit:
    encoder = earlier.encoder_with(rows) if earlier else Encoder.learn(rows, options)
    if earlier and options.reference:
        encoder = encoder.revised(categories=encoder.categories.with_references(options))
    structure = learn_structure(rows, encoder, options, penalty.l2)
    design, notices = prepare(structure.encoder if structure else encoder, rows, options, earlier)
    notices += [_STAYED_PLAIN] * bool(options.flexible and not structure)
    solution = _solve(design, rows, penalty, options, near, structure)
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
        calibrator=None,
        drops_first_levels=solution.drops_first_levels,
        std_errors=solution.std_errors,
        unbounded=solution.unbounded,
        discriminants=solution.discriminants,
        fit=FitSummary(
            converged=solution.converged,
            iterations=len(solution.loss_history),
            seconds=0,
            log_likelihood=None if earlier else solution.log_likelihood,
            **_information_criteria(solution, design.total_weight),
            n_clusters=solution.n_clusters,
            loss_history=solution.loss_history,
            l2=None if is_lda else penalty.l2,
            l1=None if is_lda else penalty.l1,
        ),
        warnings=notices + solution.notices,
    )
    return Fit(model, design.class_totals, None if options.resample else design, solution.moments)


def _information_criteria(solution: Solution, n_rows: float) -> dict[str, float]:
    if (size := solution.n_estimated) is None:
        return {}
    deviance = -2 * solution.log_likelihood
    return {"aic": deviance + 2 * size, "bic": deviance + size * math.log(n_rows)}


def _solve(
    design: Design,
    rows: Dataset,
    penalty: Penalty,
    options: FitOptions,
    near: Model | None,
    structure: Structure | None,
) -> Solution:
    if options.kind != "lda":
        is_likelihood = rows.is_counted and not options.is_rebalanced
        return fit_regression(
            design, penalty, options, near, structure, is_likelihood=is_likelihood
        )
    priors = None
    if isinstance(options.priors, dict):
        priors = np.array([options.priors[label_text(label)] for label in rows.classes])
    return fit_lda(design, options.shrinkage or 0.0, priors, standardize=penalty.standardize)
