"""Logistic and softmax regression."""

from dataclasses import dataclass

import numpy as np

from linserve_core.errors import Notice
from linserve_core.links import Link
from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Design
from linserve_core.solvers.losses import BinomialLoss, Loss, SoftmaxLoss
from linserve_core.solvers.newton import (
    Minimum,
    minimise,
    newton_step,
    solve_semidefinite,
)
from linserve_core.solvers.objective import Objective
from linserve_core.solvers.rank import estimable_terms, redundant_numbers, varying_terms
from linserve_core.solvers.solution import Solution

# At a true minimum the next Newton step is next to nothing. Where the classes separate, it goes on
# raising some row's score by about 1, for ever.
_RUNAWAY_STEP = 0.1
_RUNAWAY_SHARE = 1e-3

_SEPARATION = Notice(
    code="separation",
    message="Some combination of the columns tells a class from the rest without error, at least "
    "in part of the data, so no finite coefficients are best. The predictions are usable, but the "
    "coefficients' sizes are arbitrary and the probabilities overconfident. Set `l2` above 0.",
)
_NOT_CONVERGED = Notice(
    code="not_converged",
    message="The solver stopped before it reached the best coefficients. Raise `l2`, or remove "
    "columns that nearly repeat others.",
)


@dataclass(frozen=True)
class _Fit:
    """The weights that minimise one loss. One-vs-rest makes one for each class."""

    weights: Floats
    minimum: Minimum
    log_likelihood: float
    separated: bool
    std_errors: Floats | None


def fit_regression(design: Design, l2: float, *, one_vs_rest: bool) -> Solution:
    link, losses = _link_and_losses(len(design.class_counts), one_vs_rest)
    if l2:
        free, notices = varying_terms(design), redundant_numbers(design)
    else:
        free, notices = estimable_terms(design)
    fits = [_fit(design, loss, l2, free) for loss in losses]

    weights = np.vstack([fit.weights for fit in fits])
    if link == "softmax":
        # Only differences between the classes are determined; they are made to add up to 0.
        weights -= weights.mean(axis=0)
    separated = any(fit.separated for fit in fits)
    converged = all(fit.minimum.converged for fit in fits)
    if separated or not converged:
        notices.append(_SEPARATION if separated else _NOT_CONVERGED)
    errors = [fit.std_errors for fit in fits if fit.std_errors is not None]
    return Solution(
        weights=weights,
        link=link,
        log_likelihood=sum(fit.log_likelihood for fit in fits),
        notices=notices,
        drops_first_levels=not l2,
        converged=converged and not separated,
        loss_history=_mean_loss_history([fit.minimum.values for fit in fits], design.n_rows),
        std_errors=np.vstack(errors) if len(errors) == len(fits) else None,
    )


def _link_and_losses(n_classes: int, one_vs_rest: bool) -> tuple[Link, list[Loss]]:
    if n_classes == 2:
        return "sigmoid", [BinomialLoss(1)]
    if one_vs_rest:
        return "one_vs_rest", [BinomialLoss(target) for target in range(n_classes)]
    return "softmax", [SoftmaxLoss()]


def _fit(design: Design, loss: Loss, l2: float, free: Mask) -> _Fit:
    objective = Objective(design, loss, l2, free)
    minimum = minimise(objective)
    separated = not l2 and minimum.converged and _runs_away(objective, minimum)
    has_std_errors = (
        not l2
        and minimum.converged
        and not separated
        and isinstance(loss, BinomialLoss)
        and not objective.is_wide
    )
    return _Fit(
        weights=objective.as_weights(minimum.point).T,
        minimum=minimum,
        log_likelihood=objective.penalty(minimum.point) - minimum.values[-1],
        separated=separated,
        std_errors=(
            _std_errors(design, objective.hessian(minimum.point), free) if has_std_errors else None
        ),
    )


def _runs_away(objective: Objective, minimum: Minimum) -> bool:
    step = objective.as_weights(newton_step(objective, minimum.point, minimum.gradient, 1e-3))
    if step.shape[1] > 1:
        step -= step.mean(axis=1, keepdims=True)
    gain = gain_of_runaways = 0.0
    for block, curvature in objective.curvatures(minimum.point):
        moves = block.times(step)
        gains = np.vecdot(moves, curvature.times(moves))
        gain += gains.sum()
        gain_of_runaways += gains[np.abs(moves).max(axis=1) > _RUNAWAY_STEP].sum()
    # A row that is far out moves a long way at any step, but has nothing to gain from it.
    return bool(gain_of_runaways > _RUNAWAY_SHARE * abs(gain))


def _std_errors(design: Design, hessian: Floats, free: Mask) -> Floats:
    """Wald errors in the columns' own units; 0 for a term that was not estimated."""
    encoder = design.encoder
    covariance = solve_semidefinite(hessian, np.eye(len(hessian)))
    errors = np.zeros(design.width)
    errors[free] = np.sqrt(covariance.diagonal())
    errors[1:] *= encoder.multipliers
    # In those units the intercept is the score of a row of zeros.
    zeros = np.concatenate([[1], -encoder.centres * encoder.multipliers])[free]
    errors[0] = np.sqrt(zeros @ covariance @ zeros)
    return errors


def _mean_loss_history(histories: list[list[float]], n_rows: int) -> list[float]:
    length = max(map(len, histories))
    padded = [np.pad(history, (0, length - len(history)), mode="edge") for history in histories]
    return [float(total) / n_rows for total in np.sum(padded, axis=0)[1:]]
