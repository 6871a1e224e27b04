"""Choosing `auto` penalties: the least out-of-fold loss, along a path from strong to weak."""

from dataclasses import replace
from functools import partial

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.splits import Splits
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.options import FitOptions
from linserve_core.prediction.scorer import Scorer
from linserve_core.records import Floats
from linserve_core.selection.cross_validation import cross_validate
from linserve_core.solvers.design import Design, prepare
from linserve_core.solvers.losses import Loss
from linserve_core.solvers.newton import minimise
from linserve_core.solvers.objective import Objective, Penalty, WarmStart
from linserve_core.solvers.regression import losses_to_minimise

_MOST_STEPS = 30
# The step that follows squares this, and the penalties differ by far more.
_GOOD_ENOUGH = 1e-3
_L2_STEPS_PER_DECADE = 2
_L1_STEPS_PER_DECADE = 4
# For one row of weight 1 and one standardised column.
_STRONGEST_L2_PER_ROW = 10
_WEAKEST_L2 = 0.01
# As in glmnet: with more terms than rows, the fit is already perfect after two decades.
_L1_DECADES, _L1_DECADES_WHEN_WIDE = 4, 2


def choose_penalty(
    dataset: Dataset, splits: Splits, stated: Penalty, options: FitOptions
) -> Penalty:
    """The best penalty: `stated`, with its `auto` parts chosen. If both are, they are equal."""
    design = _design(dataset, options)
    strengths = _l1_path(design, options) if options.l1 == "auto" else _l2_path(design, options)
    if options.learning_rate and options.l2 == "auto":
        # Past this, a step of descent would overshoot on the penalty alone.
        strengths = np.unique(
            np.minimum(strengths, design.total_weight / options.learning_rate / 2)
        )[::-1]
    del design
    path = [
        replace(
            stated,
            l2=strength if options.l2 == "auto" else stated.l2,
            l1=strength if options.l1 == "auto" else stated.l1,
        )
        for strength in strengths.tolist()
    ]
    losses = cross_validate(dataset, splits, lambda known: known, partial(_losses, path, options))
    return path[int(np.argmin(sum(losses)))]


def _design(rows: Dataset, options: FitOptions) -> Design:
    """Without text, which has a penalty of its own."""
    return prepare(Encoder.learn(rows, options, without=["texts"]), rows, options)[0]


def _l2_path(design: Design, options: FitOptions) -> Floats:
    sizes = design.encoder.penalty_sizes(bool(options.standardize))
    strongest = _STRONGEST_L2_PER_ROW * design.total_weight * sizes.max() ** 2
    weakest = _WEAKEST_L2 * design.total_weight / design.n_rows * sizes.min() ** 2
    high, low = np.round(np.log10([strongest, weakest]))
    return np.logspace(high, low, min(int(high - low) * _L2_STEPS_PER_DECADE + 1, _MOST_STEPS))


def _l1_path(design: Design, options: FitOptions) -> Floats:
    """From about the least penalty that keeps every coefficient at 0."""
    free = design.encoder.varying_terms()
    sizes = design.encoder.penalty_sizes(bool(options.standardize))
    l1_max = 0.0
    for loss in losses_to_minimise(len(design.class_totals), options):
        objective = Objective(design, loss, Penalty(), free)
        slopes = objective.as_weights(objective.value_and_gradient(objective.start)[1])
        l1_max = max(l1_max, float((np.abs(slopes) * sizes[:, None])[1:].max(initial=0)))
    decades = _L1_DECADES if design.n_rows > design.width else _L1_DECADES_WHEN_WIDE
    decades += int(np.log10(sizes.max() / sizes.min()))
    n_steps = min(decades * _L1_STEPS_PER_DECADE + 1, _MOST_STEPS)
    return (l1_max or 1) * np.logspace(0, -decades, n_steps)


class _HeldOutLosses(Statistic[MemoryDataset, Floats]):
    """Of each fit on a path."""

    encoder: Encoder
    weights: Floats
    """Fits × scores × terms."""
    loss: Loss
    class_weights: Floats
    """0 for a class that the fit didn't know."""

    def of(self, part: MemoryDataset) -> Floats:
        n_fits, n_scores, width = self.weights.shape
        scorer = Scorer(self.encoder, self.weights.reshape(-1, width))
        coded = self.encoder.categories.coder(part.features)
        classes = np.cumsum(self.class_weights > 0)[part.labels.codes] - 1
        row_weights = self.class_weights[part.labels.codes] * part.weights_or_ones
        totals = np.zeros(n_fits)
        for rows in part.features.row_blocks(extra_columns=n_fits * n_scores):
            scores = scorer(coded(rows)).reshape(-1, n_scores)
            losses, _ = self.loss.values_and_slopes(scores, classes[rows].repeat(n_fits))
            totals += row_weights[rows] @ losses.reshape(-1, n_fits)
        return totals


def _losses(path: list[Penalty], options: FitOptions, known: Dataset, held: Dataset) -> Floats:
    """The loss that is being minimised, on real rows, with the classes weighed as in the fit."""
    design = _design(known, options)
    by_class, indices = np.zeros(len(held.classes)), list(map(held.classes.index, known.classes))
    by_class[indices] = design.class_totals / known.class_totals

    totals, free = np.zeros(len(path)), design.encoder.varying_terms()
    for loss in losses_to_minimise(len(known.classes), options):
        shared, fits = WarmStart(), []
        for penalty in path:
            objective = Objective(design, loss, penalty, free, warm_start=shared)
            point = minimise(objective, shared.point, _GOOD_ENOUGH).point
            fits.append(objective.as_weights(point).T)
        totals += held.aggregate(_HeldOutLosses(design.encoder, np.array(fits), loss, by_class))
    return totals
