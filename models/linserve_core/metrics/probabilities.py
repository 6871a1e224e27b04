"""The figures that depend on the probabilities alone, whatever the threshold."""

from dataclasses import dataclass

import numpy as np

from linserve_core.data.columns import consecutive_slices
from linserve_core.metrics.curves import CalibrationCurve, Curves
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.ranking import Ranking, ranking_scores
from linserve_core.records import Floats, Mask

_POINTS_PER_CURVE = 300
_POINTS_IN_ALL_CURVES = 6_000
_BIN_EDGES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class ScoreFigures:
    auc: Floats
    """For each class; NaN is undefined."""
    average_precision: Floats
    auc_influences: Floats
    """How far a unit of each row's weight moves the top-level AUC."""
    ks: float | None
    calibration_error: float
    curves: Curves


def score_figures(outcomes: Outcomes) -> ScoreFigures:
    classes, headline = outcomes.classes, outcomes.headline_indices
    auc, average_precision = np.empty((2, len(classes)))
    points = min(_POINTS_PER_CURVE, _POINTS_IN_ALL_CURVES // len(classes))
    influences, ks, errors = np.zeros(len(outcomes)), [], []
    curves = Curves(roc=[], precision_recall=[], calibration=[], gains=[])
    for index, label in enumerate(classes):
        scores, is_own = ranking_scores(outcomes.probabilities, index), outcomes.actual == index
        ranking = Ranking(scores, is_own, outcomes.weights)
        auc[index], of_class = _auc(outcomes, scores, is_own, ranking)
        average_precision[index] = ranking.average_precision()
        if index not in headline:
            continue
        influences += of_class
        curve, error = _calibration(outcomes, index)
        curves.calibration.append(curve)
        errors.append(error)
        if ranking.positives:
            curves.precision_recall.append(ranking.precision_recall(label, points))
            curves.gains.append(ranking.gains(label))
            if ranking.negatives:
                curves.roc.append(ranking.roc(label, points))
                ks.append(ranking.ks())
    influences /= np.count_nonzero(~np.isnan(auc[headline])) or 1
    mean_ks = float(np.mean(ks)) if ks else None
    return ScoreFigures(auc, average_precision, influences, mean_ks, float(np.mean(errors)), curves)


def _auc(outcomes: Outcomes, scores: Floats, is_own: Mask, pooled: Ranking) -> tuple[float, Floats]:
    """With each row's influence, whose squares add up to the variance of DeLong et al. (1988)."""
    # Each fold's model has its own intercept, so a pair from two folds would measure that.
    folds = consecutive_slices(outcomes.fold_sizes)
    within = [Ranking(scores[r], is_own[r], outcomes.weights[r]) for r in folds] or [pooled]
    right, pairs = np.sum([fold.pairs() for fold in within], axis=0)
    if not pairs:
        return np.nan, np.zeros(len(scores))
    right_of_rows, pairs_of_rows = np.hstack([fold.pairs_of_rows() for fold in within])
    on_its_side = np.where(is_own, is_own.sum(), (~is_own).sum())
    unbiased = np.sqrt(on_its_side / np.maximum(on_its_side - 1, 1))
    return right / pairs, (right_of_rows - right / pairs * pairs_of_rows) / pairs * unbiased


def _calibration(outcomes: Outcomes, index: int) -> tuple[CalibrationCurve, float]:
    """With the expected calibration error: the gap in each bin, averaged over the rows."""
    probabilities, weights = outcomes.probabilities[:, index], outcomes.weights
    bins = np.searchsorted(_BIN_EDGES, probabilities)
    rows = np.bincount(bins)
    total, predicted, observed = (
        np.bincount(bins, weights * values)[rows > 0]
        for values in (1, probabilities, outcomes.actual == index)
    )
    curve = CalibrationCurve(
        label=outcomes.classes[index],
        predicted=(predicted / total).tolist(),
        observed=(observed / total).tolist(),
        rows=rows[rows > 0].tolist(),
    )
    return curve, float(np.abs(predicted - observed).sum() / total.sum())
