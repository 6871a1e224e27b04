"""Fitting a calibrator to out-of-fold log-odds."""

from typing import Literal

import numpy as np
from scipy import optimize

from linserve_core.calibrator import Calibrator, Isotonic, Platt
from linserve_core.errors import Notice, quote_some
from linserve_core.features.columns import Features
from linserve_core.features.learning import learn_encoder
from linserve_core.labels import Labels
from linserve_core.records import Floats, Mask
from linserve_core.sample import Sample
from linserve_core.solvers.blocks import Design
from linserve_core.solvers.losses import BinomialLoss
from linserve_core.solvers.newton import minimise
from linserve_core.solvers.objective import Objective, Penalty
from linserve_core.solvers.rank import varying_terms

Method = Literal["platt", "isotonic"]

_UNCHANGED = Platt(slope=1, intercept=0)
_LEAST_PROBABILITY = 1e-15


def fit_calibrator(
    method: Method, log_odds: Floats, actual: Labels, weights: Floats
) -> tuple[Calibrator, list[Notice]]:
    """`log_odds` is rows × classes, and NaN where a fold's fit didn't know the class."""
    places = [1] if len(actual.classes) == 2 else range(len(actual.classes))
    curves = [_curve(method, log_odds[:, p], actual.codes == p, weights) for p in places]
    flat = [actual.classes[p] for p, curve in zip(places, curves, strict=True) if curve.is_flat]
    message = (
        f"Out of fold, a higher score did not make {quote_some(flat)} any likelier, so calibration "
        "gives every row the same figure there. The columns may say nothing about it."
    )
    return Calibrator(curves=curves), [Notice(code="no_signal", message=message)] * bool(flat)


def _curve(method: Method, scores: Floats, is_own: Mask, weights: Floats) -> Platt | Isotonic:
    is_known = ~np.isnan(scores)
    scores, is_own, weights = scores[is_known], is_own[is_known], weights[is_known]
    if is_own.all() or not is_own.any():
        return _UNCHANGED
    lowest, highest = _bounds(is_own, weights)
    if method == "platt":
        targets = np.where(is_own, highest, lowest)
        return _platt(scores, weights * (1 - targets), weights * targets)
    distinct, codes = np.unique(scores, return_inverse=True)
    totals = np.bincount(codes, weights)
    fit = optimize.isotonic_regression(
        np.bincount(codes, weights * is_own) / totals, weights=totals
    )
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return Isotonic(log_odds=distinct[ends], probabilities=np.clip(fit.x[ends], lowest, highest))


def _bounds(is_own: Mask, weights: Floats) -> tuple[float, float]:
    """Platt's (1999) targets: n rows that agree justify no more than (n + 1) / (n + 2)."""
    # Weights count copies of their rows, but small ones don't make the rows any fewer.
    copies = weights / min(weights.mean(), 1)
    lowest, doubt = np.maximum(1 / (np.bincount(is_own, copies) + 2), _LEAST_PROBABILITY)
    return lowest, 1 - doubt


def _platt(scores: Floats, against: Floats, in_favour: Floats) -> Platt:
    """A logistic regression on one column, in which each row appears once for each side."""
    features = Features(["score"], np.tile(scores, 2)[:, None])
    labels = Labels([False, True], np.repeat([0, 1], len(scores)))
    sample = Sample(features, labels, np.concatenate([against, in_favour]))
    encoder = learn_encoder(features)
    design = Design(encoder, sample)
    objective = Objective(design, BinomialLoss(1), Penalty(), varying_terms(design))
    intercept, slope = objective.as_weights(minimise(objective).point)[:, 0]
    if slope <= 0:
        # A falling line would turn every coefficient's meaning round.
        return Platt(slope=0, intercept=objective.start[0])
    slope *= encoder.multipliers[0]
    return Platt(slope=slope, intercept=intercept - slope * encoder.centres[0])
