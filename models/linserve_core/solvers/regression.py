"""Logistic and softmax regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from linserve_core.errors import Notice, Remedy, quote_some
from linserve_core.features.encoder import Encoder, rebase
from linserve_core.limits import check_limit
from linserve_core.model import Model
from linserve_core.options import FitOptions
from linserve_core.prediction.links import Link, plain_link
from linserve_core.records import Floats, Mask
from linserve_core.solvers.clusters import Clustered, clustered
from linserve_core.solvers.derivatives import LossValue
from linserve_core.solvers.descent import descend
from linserve_core.solvers.design import Design
from linserve_core.solvers.firth import FirthObjective
from linserve_core.solvers.inference import covariance, runs_away, separated_terms, std_errors
from linserve_core.solvers.lbfgs import minimise_lbfgs
from linserve_core.solvers.losses import BinomialLoss, FocalLoss, Loss, plain_loss
from linserve_core.solvers.monotone import Monotonicity
from linserve_core.solvers.newton import minimise
from linserve_core.solvers.objective import MAX_WEIGHTS_FOR_HESSIAN, Objective, Penalty
from linserve_core.solvers.rank import estimable_terms, redundant_numbers
from linserve_core.solvers.sampling import has_many_rows, is_worth_sampling
from linserve_core.solvers.solution import Solution
from linserve_core.solvers.structure import Structure
from linserve_core.solvers.sufficient_statistics import EarlierLoss

# How far above the least loss a descent may end, and count as converged.
_CLOSE_ENOUGH = {"gd": 1e-6, "sgd": 1e-3}
_FIRM_L2 = 0.01
_ENOUGH_CLUSTERS = 30
_TOLERANCE_OF_CURVES, _TOLERANCE_WITH_TEXT = 2e-5, 3e-3

_SEPARATION = Notice(
    code="separation",
    message="Some combination of the columns tells a class from the rest without error, at least "
    "in part of the data, so no finite coefficients are best. Their sizes are arbitrary, and the "
    "closer the fit, the more overconfident its probabilities.",
)
_PENALISE = Remedy(goal="keep them finite", option="l2", value=1)
_USE_FIRTH = Remedy(goal="keep standard errors too", option="firth", value=True)
_NOT_CONVERGED = Notice(
    code="not_converged",
    message="The solver stopped before it reached the best coefficients. Remove columns that "
    "nearly repeat others.",
).offering(Remedy(goal="help it with a stronger penalty", option="l2"))


@dataclass(frozen=True)
class _Fit:
    """The weights that minimise one loss. One-vs-rest makes one for each class."""

    weights: Floats
    values: list[float]
    least_value: float
    converged: bool
    separated: bool
    log_likelihood: float
    std_errors: Floats | None = None
    clusters: Clustered | None = None
    is_unbounded: Mask | None = None
    """Where the classes separate, which terms have no finite estimate, if that is known."""


def fit_regression(
    design: Design,
    penalty: Penalty,
    options: FitOptions,
    near: Model | None,
    structure: Structure | None,
    *,
    is_likelihood: bool,
) -> Solution:
    """Fits logistic or softmax regression, with standard errors where they are valid.

    `near` is a fit to these rows and more, from which to start. A `structure` brings its own start,
    and its own penalty.

    `is_likelihood` says that the rows and weights are observations, as sent.
    """
    if options.firth:
        remedy = "Use `l2` in its place, or fewer columns."
        check_limit(design.width, MAX_WEIGHTS_FOR_HESSIAN, "coefficients for `firth`", remedy)
    if structure:
        penalty = Penalty(matrix=structure.penalty)
    if penalty:
        free, notices = design.encoder.varying_terms(), redundant_numbers(design)
    else:
        free, notices = estimable_terms(design)
    losses = losses_to_minimise(len(design.class_totals), options)
    link: Link = "one_vs_rest" if losses[1:] else plain_link(len(design.class_totals))
    start = structure.start.T if structure else _start_from(near, design)
    starts = [None] * len(losses) if start is None else np.vsplit(start, len(losses))
    earlier_losses = design.earlier.losses if design.earlier else [None] * len(losses)
    fits = []
    for index, (loss, own, earlier) in enumerate(zip(losses, starts, earlier_losses, strict=True)):
        if structure:
            scores = slice(index, index + 1) if losses[1:] else slice(None)
            solve = partial(_fit_structured, design, loss, free, structure, scores)
        else:
            solve = partial(
                _fit, design, loss, free, options, earlier, is_likelihood and not earlier
            )
        fits.append(
            _fit_monotone(solve, penalty, own, design, options)
            if options.monotone
            else solve(penalty, own)
        )

    weights = np.vstack([fit.weights for fit in fits])
    if link == "softmax":
        # Only differences between the classes are determined, unless an l1 penalty settles them.
        if penalty.l1:
            typical = design.encoder.means * design.encoder.has_role("intercept", "amount")
            weights[:, 0] -= np.mean(weights @ typical)
        else:
            weights -= weights.mean(axis=0)
    if (penalty.l2 or structure) and not penalty.l1 and options.solver == "auto":
        _centre_levels(weights, design.encoder)
    if design.encoder.texts:
        # Millions of weights are then stored in half the space.
        weights = weights.astype(np.float32).astype(np.float64)
    troubles = _convergence_notices(fits, options, design)
    errors = [np.zeros_like(f.weights) if f.std_errors is None else f.std_errors for f in fits]
    has_errors = any(own.any() for own in errors)
    clusters = next((fit.clusters for fit in fits if fit.clusters), None)
    unbounded = [
        np.zeros(f.weights.shape, bool) if f.is_unbounded is None else f.is_unbounded for f in fits
    ]
    is_maximum = has_errors and not (clusters or options.firth or link == "one_vs_rest")
    return Solution(
        weights=weights,
        link=link,
        log_likelihood=sum(fit.log_likelihood for fit in fits),
        notices=notices
        + troubles
        + (_cluster_notices(clusters, design.encoder) if clusters else []),
        drops_first_levels=not penalty,
        converged=not troubles,
        loss_history=_mean_loss_history([fit.values for fit in fits], design.total_weight),
        std_errors=np.vstack(errors) if has_errors else None,
        n_clusters=clusters.n_groups if clusters and has_errors else None,
        unbounded=np.flatnonzero(np.vstack(unbounded)).tolist(),
        n_estimated=int(free.sum()) * (len(design.class_totals) - 1) if is_maximum else None,
    )


def losses_to_minimise(n_classes: int, options: FitOptions) -> list[Loss]:
    """One, or for one-vs-rest one for each class."""
    losses = [plain_loss(n_classes)]
    if n_classes > 2 and options.kind == "logistic":
        losses = [BinomialLoss(target) for target in range(n_classes)]
    gamma = options.focal_gamma
    return [FocalLoss(loss, gamma) for loss in losses] if gamma else losses


@np.errstate(all="ignore")
def _start_from(near: Model | None, design: Design) -> Floats | None:
    """Its weights, on the design's scale. Few rows would gain less than it costs to map them."""
    if near is None or not has_many_rows(design) or near.classes != design.rows.classes:
        return None
    if [term.name for term in near.encoder.terms] != [term.name for term in design.encoder.terms]:
        return None
    start: Floats = near.weights @ near.encoder.term_map(design.encoder)
    return start if np.isfinite(start).all() else None


def _fit(
    design: Design,
    loss: Loss,
    free: Mask,
    options: FitOptions,
    earlier: EarlierLoss | None,
    is_likelihood: bool,
    penalty: Penalty,
    start: Floats | None,
) -> _Fit:
    objective = (
        FirthObjective(design, loss, free)
        if options.firth
        else Objective(design, loss, penalty, free, earlier)
    )
    descended = descend(objective, penalty.l1, options) if options.learning_rate else None
    # With no penalty, or a loss that isn't convex, where a fit ends can depend on where it began.
    is_start_safe = penalty.l2 >= _FIRM_L2 and penalty.standardize and is_worth_sampling(objective)
    first = objective.as_vector(start.T) if start is not None and is_start_safe else None
    # Found beside a descent too, which can't tell by itself how far short it stopped.
    minimum = (
        objective.minimum() if isinstance(objective, FirthObjective) else minimise(objective, first)
    )
    point, values = descended or (minimum.point, minimum.values)

    log_loss = loss.log_loss if isinstance(loss, FocalLoss) else loss
    likelihood = Objective(design, log_loss, Penalty(), free, earlier)
    separated, is_unbounded = False, None
    if not penalty and not options.firth:
        # Separation is in the data, and the plain loss shows it most surely.
        plain = minimise(likelihood) if options.focal_gamma else minimum
        separated = plain.converged and runs_away(likelihood, plain)
        if separated and not likelihood.is_wide:
            is_unbounded = separated_terms(likelihood, plain)
    is_plain = not (penalty or options.focal_gamma or descended)
    errors = clusters = None
    if is_likelihood and is_plain and minimum.converged and not likelihood.is_wide:
        if not design.rows.sample.is_grouped_by_user:
            errors = std_errors(likelihood, covariance(likelihood, point))
        # Where Firth's fit is needed, the rows' gradients are too small to show its spread.
        elif not options.firth:
            clusters = clustered(likelihood, point, covariance(likelihood, point))
            errors = clusters.std_errors
    if errors is not None and is_unbounded is not None:
        errors[is_unbounded] = 0
    return _Fit(
        weights=objective.as_weights(point).T,
        values=values,
        least_value=minimum.values[-1],
        converged=minimum.converged,
        separated=separated,
        log_likelihood=_log_likelihood(objective, point, values[-1]),
        std_errors=errors,
        clusters=clusters,
        is_unbounded=is_unbounded,
    )


def _cluster_notices(clusters: Clustered, encoder: Encoder) -> list[Notice]:
    messages = []
    if names := [term.name for term in compress(encoder.terms, clusters.is_unsupported)]:
        messages.append(
            f"Too few groups of `group_by` bear on {quote_some(names)} to give a standard error. A "
            "level that only one or two groups have gets none, nor do those set against it."
        )
    if clusters.n_groups < _ENOUGH_CLUSTERS:
        messages.append(
            f"The standard errors rest on only {clusters.n_groups} groups of `group_by`. With "
            f"under {_ENOUGH_CLUSTERS}, they tend to be too small."
        )
    return [Notice(code="few_examples", message=message) for message in messages]


def _fit_structured(
    design: Design,
    loss: Loss,
    free: Mask,
    structure: Structure,
    scores: slice,
    penalty: Penalty,
    start: Floats | None,
) -> _Fit:
    """Thousands of weights are smoothed or shrunk, so their last digits would change no score."""
    assert start is not None
    objective = Objective(design, loss, penalty, free)
    tolerance = _TOLERANCE_WITH_TEXT if design.encoder.texts else _TOLERANCE_OF_CURVES
    precondition = structure.preconditioner(penalty.matrix, scores)
    minimum = minimise_lbfgs(objective, objective.as_vector(start.T), precondition, tolerance)
    point, values = minimum.point, minimum.values
    weights = objective.as_weights(point).T
    log_likelihood = _log_likelihood(objective, point, values[-1])
    return _Fit(weights, values, values[-1], minimum.converged, False, log_likelihood)


def _log_likelihood(objective: Objective, point: Floats, value: float) -> float:
    """From the objective's `value` at the point, where only a penalty parts the two."""
    loss = objective.loss
    if isinstance(loss, FocalLoss) or isinstance(objective, FirthObjective):
        plain = loss.log_loss if isinstance(loss, FocalLoss) else loss
        return -float(objective.design.sum(LossValue(plain, objective.as_weights(point))))
    return objective.penalty(point) - value


def _fit_monotone(
    solve: Callable[[Penalty, Floats | None], _Fit],
    penalty: Penalty,
    start: Floats | None,
    design: Design,
    options: FitOptions,
) -> _Fit:
    """The fit whose `monotone` effects keep their directions. The score is the second class's."""
    sign = -1 if options.positive == design.rows.classes[0] else 1
    signs = {
        name: sign if way == "increasing" else -sign
        for name, way in (options.monotone or {}).items()
    }
    fits: list[_Fit] = []

    def refit(stiffness: Any) -> Floats:
        fits.append(solve(penalty.adding(stiffness), fits[-1].weights if fits else start))
        return fits[-1].weights[0]

    weights = Monotonicity(design.encoder, signs).fit(refit, design.total_weight)
    return replace(fits[-1], weights=weights[None])


def _centre_levels(weights: Floats, encoder: Encoder) -> None:
    """At the minimum, a category's weights add up to 0. Only the penalty says so, which beside many
    rows is too faint for the solver to settle. No score changes."""
    for levels in encoder.factors:
        rebase(weights, levels, weights[:, levels].mean(axis=1))


def _convergence_notices(fits: list[_Fit], options: FitOptions, design: Design) -> list[Notice]:
    suits_firth = options.solver == "auto" and not options.focal_gamma and len(fits[0].weights) == 1
    remedies = [_PENALISE, _USE_FIRTH] if suits_firth else [_PENALISE]
    separation = (
        [_separation_notice(fits, design).offering(*remedies)]
        if any(f.separated for f in fits)
        else []
    )
    if options.solver not in _CLOSE_ENOUGH:
        return separation or ([] if all(fit.converged for fit in fits) else [_NOT_CONVERGED])
    last, least = (
        np.sum([(fit.values[-1], fit.least_value) for fit in fits], 0) / design.total_weight
    )
    if last <= least * (1 + _CLOSE_ENOUGH[options.solver]):
        return separation
    is_falling = all((np.diff(fit.values[len(fit.values) // 2 :]) <= 0).all() for fit in fits)
    advice = "It was still falling: raise `epochs`" if is_falling else "Lower `learning_rate`"
    message = (
        f"Gradient descent ended with a mean loss of {last:.6g}, and {least:.6g} is possible. "
        f"{advice}, or leave `solver` out for the exact fit."
    )
    return [Notice(code="not_converged", message=message), *separation]


def _separation_notice(fits: list[_Fit], design: Design) -> Notice:
    found = [fit.is_unbounded for fit in fits if fit.is_unbounded is not None]
    if not found:
        return _SEPARATION
    terms, advice = design.encoder.terms, ""
    is_unbounded: Any = np.vstack(found).any(axis=0)
    for levels in design.encoder.factors:
        # All the others are then as far from it.
        if is_unbounded[0] and levels.stop - levels.start > 2 and is_unbounded[levels][1:].all():
            is_unbounded[levels] = np.arange(levels.start, levels.stop) == levels.start
            advice = (
                " A column's other levels lose theirs too if it is the `reference`: pick another."
            )
    if not (names := [term.name for term in compress(terms[1:], is_unbounded[1:])]):
        return _SEPARATION
    message = (
        f"By {quote_some(names)}, a class is told from the rest without error, at least in part of "
        "the data. No finite coefficient is best for such a term, so it has an arbitrary size and "
        f"no p-value, and makes those rows' probabilities overconfident.{advice}"
    )
    return Notice(code="separation", message=message)


def _mean_loss_history(histories: list[list[float]], total_weight: float) -> list[float]:
    length = max(map(len, histories))
    padded = [np.pad(history, (0, length - len(history)), mode="edge") for history in histories]
    return [float(total) / total_weight for total in np.sum(padded, axis=0)[1:]]
