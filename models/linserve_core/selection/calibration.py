"""Fitting a calibrator to out-of-fold log-odds."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import scipy

from linserve_core.data.columns import Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.totals import NumberTotals
from linserve_core.errors import Notice, quote_some
from linserve_core.features.encoder import Encoder
from linserve_core.features.numeric import number_encodings
from linserve_core.prediction.calibrator import Calibrator, Isotonic, Platt
from linserve_core.records import Floats, Label, Mask
from linserve_core.selection.cross_validation import Scores
from linserve_core.solvers.design import Design
from linserve_core.solvers.losses import BinomialLoss
from linserve_core.solvers.newton import minimise
from linserve_core.solvers.objective import Objective, Penalty

Method = Literal["platt", "isotonic"]

_LEAST_PROBABILITY = 1e-15


def fit_calibrator(
    method: Method,
    classes: list[Label],
    unseen: Scores,
    in_sample: Callable[[], Scores],
) -> tuple[Calibrator, list[Notice]]:
    """A curve for each score, from `unseen` rows. `in_sample` serves a class that has none."""
    curves, flat, never_unseen = [], [], []
    for index in [1] if len(classes) == 2 else range(len(classes)):
        scores, is_own, weights = unseen.of_class(index)
        if is_own.any() and not is_own.all():
            curves.append(_curve(method, scores, is_own, weights))
        else:
            # Left as it is beside calibrated classes, a rebalanced one would swamp them.
            curves.append(_curve("platt", *in_sample().of_class(index)))
            never_unseen.append(classes[index])
        if curves[-1].is_flat:
            flat.append(classes[index])
    of_flat = Notice(
        code="no_signal",
        message=f"Out of fold, a higher score did not make {quote_some(flat)} any likelier, so "
        "calibration gives every row the same figure there. The columns may say nothing about it.",
    )
    of_never_unseen = Notice(
        code="few_examples",
        message=f"No fold could score an unseen row of {quote_some(never_unseen)}, so calibration "
        "used the training rows there, and may be overconfident.",
    )
    notices = [of_flat] * bool(flat) + [of_never_unseen] * bool(never_unseen)
    return Calibrator(curves=curves), notices


def _curve(method: Method, scores: Floats, is_own: Mask, weights: Floats) -> Platt | Isotonic:
    lowest, highest = _bounds(is_own, weights)
    if method == "platt":
        targets = np.where(is_own, highest, lowest)
        return _platt(scores, weights * (1 - targets), weights * targets)
    distinct, codes = np.unique(scores, return_inverse=True)
    totals = np.bincount(codes, weights)
    fit = scipy.optimize.isotonic_regression(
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
    dataset = MemoryDataset(features, labels, np.concatenate([against, in_favour]))
    encoder = Encoder(numbers=number_encodings(NumberTotals.of(features, None)), categories=[])
    design = Design(encoder, dataset)
    objective = Objective(design, BinomialLoss(1), Penalty(), design.encoder.varying_terms())
    intercept, slope = objective.as_weights(minimise(objective).point)[:, 0]
    if slope <= 0:
        # A falling line would turn every coefficient's meaning round.
        return Platt(slope=0, intercept=objective.start[0])
    slope *= encoder.multipliers[1]
    return Platt(slope=slope, intercept=intercept - slope * encoder.centres[1])
