"""The one pipeline: encode, then solve. The stored model and every fold go through all of it."""

import time

import numpy as np

from linserve_core.errors import LinserveError
from linserve_core.features.columns import Features
from linserve_core.features.learning import encoder_notices, learn_encoder
from linserve_core.labels import Labels, label_text
from linserve_core.limits import MAX_COEFFICIENTS, MAX_TERMS, check_limit
from linserve_core.model import FitSummary, Model
from linserve_core.options import DEFAULT_THRESHOLD, FitOptions
from linserve_core.solvers.blocks import Design
from linserve_core.solvers.lda import fit_lda
from linserve_core.solvers.regression import fit_regression
from linserve_core.solvers.solution import Solution


def fit_model(features: Features, labels: Labels, options: FitOptions) -> Model:
    if len(features) != len(labels):
        raise LinserveError(
            "invalid_labels", f"There are {len(features):,} rows but {len(labels):,} labels."
        )
    labels.check_learnable()
    return run_pipeline(features, labels, options.resolved(labels.classes))


def run_pipeline(features: Features, labels: Labels, options: FitOptions) -> Model:
    """Takes options that are already resolved, so that a fold can't choose other defaults."""
    started = time.perf_counter()
    encoder = learn_encoder(features)
    remedy = "Leave some columns out with `ignore` or `features`."
    check_limit(len(encoder.terms), MAX_TERMS, "terms (numbers and levels)", remedy)
    n_coefficients = len(encoder.terms) * len(labels.classes)
    check_limit(n_coefficients, MAX_COEFFICIENTS, "coefficients (terms × classes)", remedy)

    solution = _solve(Design(encoder, features, labels), labels, options)
    positive, threshold = options.positive, options.threshold
    if len(labels.classes) == 2 and positive is None:
        # A fold of a many-class problem can be left with two classes.
        positive, threshold = labels.classes[1], DEFAULT_THRESHOLD
    return Model(
        kind=options.kind,
        classes=labels.classes,
        positive=positive,
        threshold=threshold,
        encoder=encoder,
        weights=solution.weights,
        link=solution.link,
        drops_first_levels=solution.drops_first_levels,
        std_errors=solution.std_errors,
        discriminants=solution.discriminants,
        fit=FitSummary(
            converged=solution.converged,
            iterations=len(solution.loss_history),
            seconds=time.perf_counter() - started,
            log_likelihood=solution.log_likelihood,
            loss_history=solution.loss_history,
        ),
        warnings=encoder_notices(encoder) + solution.notices,
    )


def _solve(design: Design, labels: Labels, options: FitOptions) -> Solution:
    if options.kind != "lda":
        return fit_regression(design, options.l2 or 0, one_vs_rest=options.kind == "logistic")
    priors = None
    if isinstance(options.priors, dict):
        priors = np.array([options.priors[label_text(label)] for label in labels.classes])
    return fit_lda(design, options.shrinkage or 0.0, priors)
