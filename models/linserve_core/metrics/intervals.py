"""How far the figures would move with another draw of the evaluated rows.

A figure's variance is the sum of its rows' squared influences: how far each row moves it. Rows of
one group move it together.

Under cross-validation a row also moves the fits that judge the other folds. In a model that has
learnt nothing, two rows then sway each other's scores alike, and their one piece of luck counts
twice. The more firmly the rows determine the fit, the less that matters.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from linserve_core.data.splits import first_of_each_class_in_group
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.probabilities import ScoreFigures
from linserve_core.records import Z_95, Floats, Indices, Interval, Record

# The 97.5% points of t, from one degree of freedom.
_STUDENT = (12.706, 4.303, 3.182, 2.776)
# On noise cross-validation doubles the variance. The rest is for the heavy tail of a fit to a few
# columns, whose folds can all point the wrong way at once.
_CROSS_VALIDATION_ON_NOISE = 2.25


class DesignEffects(Record):
    """How many times weights and groups multiply the variance that plain counts would have."""

    accuracy: float
    f1: float
    folds: Annotated[float, Field(ge=1, le=100)] = 1
    """How many times the folds multiply it again, for a model that has learnt nothing."""


def variance(influences: Floats, weights: Floats, groups: Indices | None) -> float:
    moves = weights * influences
    of_rows = float(moves @ moves)
    if groups is None:
        return of_rows
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], moves)
    # A few groups say little of their own spread, and can look steadier than single rows.
    return max(float(totals @ totals) * small_sample_factor(len(totals)), of_rows)


def small_sample_factor(count: int) -> float:
    """Widens a normal interval into Student's, for a variance taken from `count` values."""
    freedom = max(count - 1, 1)
    return (freedom + 1) / freedom * (student_quantile(freedom) / Z_95) ** 2


def student_quantile(freedom: int) -> float:
    if freedom <= len(_STUDENT):
        return _STUDENT[freedom - 1]
    # Fisher's expansion, since a process that only scores has no SciPy.
    return Z_95 + 2.37227 / freedom + 2.82250 / freedom**2 + 2.55585 / freedom**3


def accuracy_influences(confusion: Floats) -> Floats:
    """How far a row in each cell of the confusion matrix moves the accuracy."""
    total = confusion.sum()
    return (np.eye(len(confusion)) - confusion.trace() / total) / total


def f1_influences(confusion: Floats, indices: list[int]) -> Floats:
    """How far a row in each cell moves the mean F1 of the classes at `indices`."""
    sizes = confusion.sum(axis=0) + confusion.sum(axis=1)
    is_counted = np.isin(np.arange(len(sizes)), indices) & (sizes > 0)
    rates = is_counted / np.where(is_counted, sizes, 1) / max(is_counted.sum(), 1)
    losses = rates * 2 * confusion.diagonal() / np.where(is_counted, sizes, 1)
    return np.diag(2 * rates) - losses - losses[:, None]


def design_effects(outcomes: Outcomes) -> DesignEffects:
    confusion = outcomes.confusion

    def effect(influences: Floats) -> float:
        if not (confusion * influences).any():
            # With no errors to go by, Kish's effect of the unequal weights or groups stands in.
            units = np.arange(len(outcomes)) if outcomes.groups is None else outcomes.groups
            sizes = np.bincount(units, outcomes.weights)
            return float(sizes @ sizes / sizes.sum())
        of_rows = influences[outcomes.actual, outcomes.predicted]
        return variance(of_rows, outcomes.weights, outcomes.groups) / float(
            np.vdot(confusion, influences**2)
        )

    return DesignEffects(
        accuracy=effect(accuracy_influences(confusion)),
        f1=effect(f1_influences(confusion, outcomes.headline_indices)),
        folds=_effect_of_folds(outcomes),
    )


def _effect_of_folds(outcomes: Outcomes) -> float:
    return _CROSS_VALIDATION_ON_NOISE if len(outcomes.fold_sizes) > 1 else 1


def accuracy_interval(confusion: Floats, effects: DesignEffects) -> Interval:
    actual, predicted = _class_shares(confusion)
    chance = float(actual @ predicted)
    # The folds sway which rows get which answer: the part of the variance that Cohen's kappa has.
    # A model that always gives one answer has none of it.
    swayed = chance + chance**2 - float(actual * predicted @ (actual + predicted))
    part = np.clip(swayed / (chance * (1 - chance) or 1), 0, 1)
    total, on_noise = confusion.sum(), 1 + (effects.folds - 1) * part
    return _widened(confusion.trace() / total, total / effects.accuracy, chance, on_noise)


def f1_interval(
    f1: float, confusion: Floats, indices: list[int], effects: DesignEffects
) -> Interval:
    actual, predicted = _class_shares(confusion)[:, indices]
    sizes = actual + predicted
    chance = float(np.mean(2 * (actual * predicted)[sizes > 0] / sizes[sizes > 0]))
    if len(indices) > 1:
        spread = float(np.vdot(confusion, f1_influences(confusion, indices) ** 2)) * effects.f1
        trials = _trials(f1, spread, confusion.sum() / effects.f1)
        return _widened(f1, trials, chance, effects.folds)
    # F1 is 2J / (1 + J), where J is a plain share: the true positives among them and the errors.
    right = confusion[indices[0], indices[0]]
    trials = right + confusion[0, 1] + confusion[1, 0]
    ends = _widened(right / trials, trials / effects.f1, chance / (2 - chance), effects.folds)
    return [2 * share / (1 + share) for share in ends]


def auc_interval(outcomes: Outcomes, scores: ScoreFigures) -> Interval | None:
    """The 95% interval of the top-level AUC.

    Of DeLong's variance and Newcombe's (2006) the larger, since a few rows understate theirs.
    """
    indices = [index for index in outcomes.headline_indices if not np.isnan(scores.auc[index])]
    if not indices:
        return None
    classes = outcomes.actual
    if outcomes.groups is not None:
        classes = classes[first_of_each_class_in_group(outcomes.groups, classes)]
    counts = np.bincount(classes)
    auc, own = float(scores.auc[indices].mean()), counts[indices]
    others = counts.sum() - own
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    trials = len(indices) ** 2 / np.sum((1 + (counts.sum() / 2 - 1) * shape) / own / others)
    spread = variance(scores.auc_influences, outcomes.weights, outcomes.groups)
    return _widened(auc, min(trials, _trials(auc, spread, trials)), 0.5, _effect_of_folds(outcomes))


def _class_shares(confusion: Floats) -> Floats:
    """Of the actual classes, and of the predicted."""
    return np.array([confusion.sum(axis=1), confusion.sum(axis=0)]) / confusion.sum()


def _trials(share: float, spread: float, otherwise: float) -> float:
    """How many a share with this variance has. A perfect or level figure shows no variance."""
    return share * (1 - share) / spread if spread > 1e-24 and 0 < share < 1 else otherwise


def _widened(share: float, trials: float, chance: float, on_noise: float) -> Interval:
    """Wilson's, with up to `on_noise` times the variance, as the model may be near to `chance`."""
    # By the worst that it may be, since luck makes noise look as if something had been learnt.
    worst = _wilson(share, trials / on_noise)[0]
    guessed = (1 - worst) / (1 - chance) if worst > chance else 1
    # It scores as if it knew some rows and guessed the rest, and it takes two to sway each other.
    return _wilson(share, trials / (1 + (on_noise - 1) * guessed**2))


def _wilson(share: float, trials: float) -> Interval:
    z2_over_n = Z_95**2 / trials
    centre = (share + z2_over_n / 2) / (1 + z2_over_n)
    reach = math.sqrt(z2_over_n * max(share * (1 - share), 0) + z2_over_n**2 / 4) / (1 + z2_over_n)
    return [max(min(centre - reach, share), 0), min(max(centre + reach, share), 1)]
