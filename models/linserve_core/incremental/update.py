"""Summarising a fit, so that it can learn more rows without the old ones.

LDA's moments are exact. A regression's loss on the old rows is kept to second order about its
coefficients, without the penalty, which each fit adds afresh on the scales of all the rows.
`EarlierLoss` extends that to coefficients further off.
"""

import math

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.defaults import OF_STRUCTURE
from linserve_core.errors import Notice
from linserve_core.limits import MAX_WEIGHTS_UPDATABLE
from linserve_core.model import Model
from linserve_core.options import FitOptions
from linserve_core.parallel import one_blas_thread
from linserve_core.records import Floats
from linserve_core.solvers.class_pairs import ClassPairs, pairs_to_keep
from linserve_core.solvers.derivatives import HessianBlocks, InterceptRows
from linserve_core.solvers.design import Design
from linserve_core.solvers.linear_systems import TINY
from linserve_core.solvers.losses import Loss
from linserve_core.solvers.objective import Objective, Penalty
from linserve_core.solvers.regression import losses_to_minimise
from linserve_core.solvers.sampling import sampled
from linserve_core.solvers.solution import Fit
from linserve_core.solvers.sufficient_statistics import EarlierLoss, Quadratic, SufficientStatistics

# Past about a tenth of a second's work, a sample's curvature serves as well.
_PRODUCTS_FOR_EXACT_HESSIAN = 1e9
# Past both, the blocks for pairs of classes take megabytes, and longer than the fit did.
_MANY_CLASSES, _MOST_WEIGHTS_IN_FULL = 10, 700
_MOST_EXCESS = 0.01

_ROUGH = Notice(
    code="rough_update",
    message="The coefficients have moved too far for the earlier rows to be carried forward well. "
    "This version's log loss may be over 1% worse than that of a fit to all the rows. If you have "
    "them, train on them afresh.",
)


def why_not_updatable(options: FitOptions, model: Model) -> str | None:
    """Completes "It can't be updated, because …"."""
    needs_rows = {
        **dict.fromkeys(
            filter(lambda name: getattr(options, name), OF_STRUCTURE),
            "needs the old rows to be learnt again",
        ),
        "interactions": options.interactions and "are scaled by the old rows",
        **dict.fromkeys(options.tuned, "was learnt on folds of the old rows"),
        "shrinkage": options.shrinkage == "auto" and "was estimated from the old rows",
        "resample": options.resample and "makes rows between the old ones",
        "class_weight": options.class_weight == "balanced" and "would weigh the old rows anew",
        "firth": options.firth and "needs each old row's leverage",
        "focal_gamma": options.focal_gamma and "gives a loss that no curvature stands for",
        "solver": options.solver in ("gd", "sgd") and "descends over all the rows from zero",
    }
    for option, reason in needs_rows.items():
        if reason:
            return f"its `{option}` {reason}"
    if model.kind != "lda" and not model.fit.converged:
        return "its classes separated or its fit didn't converge, which `l2` above 0 prevents"
    width = model.weights.shape[1]
    n_scores = 1 if model.kind == "lda" else len(model.weights)
    if (n_scores if model.link == "softmax" else n_scores**0.5) * width > MAX_WEIGHTS_UPDATABLE:
        return "it has too many coefficients for their curvature to be kept"
    return None


@one_blas_thread
def summarise(
    fit: Fit,
    rows: Dataset,
    options: FitOptions,
    parent: tuple[Model, SufficientStatistics] | None = None,
) -> SufficientStatistics:
    """What a later update needs of a fit to these rows, and to those of any parent."""
    model, design = fit.model, fit.design
    assert design
    earlier = design.earlier
    weight = float(rows.class_totals.sum()) + (earlier.weight if earlier else 0)
    counts = model.encoder, design.n_rows, weight, design.class_totals
    if fit.moments:
        return SufficientStatistics(*counts, fit.moments, [])
    losses = losses_to_minimise(len(model.classes), options)
    points = np.split(model.weights.ravel(), len(losses))
    olds = earlier.losses if earlier else [None] * len(losses)
    kept = [_kept(design, *each) for each in zip(losses, points, olds, strict=True)]
    error = parent[1].approximation_error + _approximation_error(*parent, model) if parent else 0
    return SufficientStatistics(*counts, None, kept, error)


def signal_kept(parent: Model, earlier: SufficientStatistics, model: Model) -> float:
    """The slope of the model's scores on its parent's, over the parent's rows.

    It stays near 1 as rows of the same kind are added. Swapped labels, or amounts in another unit,
    take it towards 0. A change in how common the classes are doesn't move it.
    """
    products = earlier.products()
    covariance = products - np.outer(products[0], products[0]) / products[0, 0]
    before, after = parent.weights, model.weights @ model.encoder.term_map(parent.encoder)
    if parent.link == "softmax":
        before = before - before.mean(axis=0)
    pulls = before @ covariance
    spread = np.vdot(pulls, before)
    return float(np.vdot(pulls, after) / spread) if spread > 0 else 1


def warn_if_rough(earlier: SufficientStatistics, model: Model) -> list[Notice]:
    """Warns if updates may have cost over 1% of the loss that a refit would reach.

    The loss alone moves further than the objective does, as it trades off with the penalty.
    """
    if not earlier.approximation_error:
        return []
    loss = sum(own.value for own in earlier.losses)
    penalty = max(model.fit.loss_history[-1] * earlier.class_totals.sum() - loss, 0)
    excess = earlier.approximation_error + 2 * math.sqrt(earlier.approximation_error * penalty)
    return [_ROUGH] if excess > _MOST_EXCESS * loss else []


def _kept(design: Design, loss: Loss, point: Floats, old: EarlierLoss | None) -> EarlierLoss:
    """Over every term, since one that is constant or redundant now may not stay so."""
    objective = Objective(design, loss, Penalty(), np.ones(design.width, dtype=bool))
    own = Quadratic.about(point, *objective.value_and_gradient(point), _curvature(objective, point))
    return EarlierLoss.about(point, own + old.expanded(point) if old else own, design.total_weight)


def _curvature(objective: Objective, point: Floats) -> Floats | ClassPairs:
    """Most models are never updated, so a training spends little on it."""
    design = objective.design
    is_large = len(point) >= _MANY_CLASSES * design.width and len(point) > _MOST_WEIGHTS_IN_FULL
    is_costly = len(design.rows) * len(point) ** 2 > _PRODUCTS_FOR_EXACT_HESSIAN
    if is_costly and (sample := sampled(objective)) and sample.design.shows_every_spread():
        objective = Objective(sample.design, objective.loss, Penalty(), objective.free)
    # A federation's sites are asked only for a whole Hessian.
    if is_large and not (design.earlier or design.rows.is_private):
        return _class_pairs(objective.design, objective.loss, objective.as_weights(point))
    return objective.hessian(point)


def _class_pairs(design: Design, loss: Loss, weights: Floats) -> ClassPairs:
    intercept_rows = design.sum(InterceptRows(loss, weights))
    pairs = pairs_to_keep(intercept_rows, weights.shape[1])
    return ClassPairs(intercept_rows, pairs, design.sum(HessianBlocks(loss, weights, pairs)))


def _approximation_error(parent: Model, earlier: SufficientStatistics, model: Model) -> float:
    """A quadratic's slope is off by about half the square of how far the scores have moved."""
    moves = model.weights @ model.encoder.term_map(parent.encoder) - parent.weights
    approximation_error, width = 0.0, moves.shape[1]
    is_flag = parent.encoder.has_role("flag", "level")
    for loss, move in zip(
        earlier.losses, np.split(moves.ravel(), len(earlier.losses)), strict=True
    ):
        hessian = loss.expansion.hessian
        pulls = (hessian @ move).reshape(-1, width)
        curvatures = np.maximum(hessian.diagonal().reshape(-1, width), TINY)
        of_all = (pulls.ravel() @ move) ** 2 / curvatures[:, 0].sum()
        # One level's rows can move far, and hardly show among them all.
        of_levels = ((pulls**2 / curvatures).sum(axis=0) ** 2 / curvatures.sum(axis=0))[is_flag]
        approximation_error += of_levels.max(initial=of_all) / 8
    return float(approximation_error)
