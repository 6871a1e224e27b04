"""How well one class's probabilities put its rows above the others."""

import numpy as np

from linserve_core.metrics.curves import GainsCurve, PrecisionRecallCurve, RocCurve
from linserve_core.records import Floats, Indices, Label, Mask

_NEARLY_CERTAIN = 1 - 1e-12
_DECILES = np.arange(1, 11) / 10


def ranking_scores(probabilities: Floats, index: int) -> Floats:
    """One class's probabilities, stretched above 1 where they would all round to it."""
    scores = probabilities[:, index].copy()
    certain = scores > _NEARLY_CERTAIN
    others = np.delete(probabilities[certain], index, axis=1).sum(axis=1)
    with np.errstate(divide="ignore"):
        scores[certain] = -np.log(others)
    return scores


class Ranking:
    """The true and false positives at every distinct score, so that tied rows move together."""

    def __init__(self, scores: Floats, is_positive: Mask, weights: Floats) -> None:
        """`scores` are probabilities, or as `ranking_scores` gives them."""
        rising, indices = np.unique(scores, return_inverse=True)
        self._indices, self._is_positive = len(rising) - 1 - indices, is_positive
        self._thresholds = np.minimum(rising[::-1], _NEARLY_CERTAIN)
        self._new_true = np.bincount(self._indices, weights * is_positive)
        self._new_false = np.bincount(self._indices, weights * ~is_positive)
        self._true, self._false = np.cumsum(self._new_true), np.cumsum(self._new_false)
        self.positives, self.negatives = float(self._true[-1]), float(self._false[-1])

    def pairs(self) -> tuple[float, float]:
        """Of the pairs of a positive and a negative, those in the right order, and all of them.

        A tie is half a pair. Their ratio is the AUC.
        """
        pairs = self.positives * self.negatives
        return min(float((self._true - self._new_true / 2) @ self._new_false), pairs), pairs

    def pairs_of_rows(self) -> tuple[Floats, Floats]:
        """The same two, of the pairs that each row is in, for a unit of its weight."""
        above = (self._true - self._new_true / 2)[self._indices]
        below = (self.negatives - self._false + self._new_false / 2)[self._indices]
        opposite = np.where(self._is_positive, self.negatives, self.positives)
        return np.where(self._is_positive, below, above), opposite

    def average_precision(self) -> float:
        if not self.positives:
            return np.nan
        return min(float(self._new_true @ self._precision()) / self.positives, 1)

    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the positives' scores and the negatives'."""
        return float(np.abs(self._true / self.positives - self._false / self.negatives).max())

    def roc(self, label: Label, most_points: int) -> RocCurve:
        kept = self._thinned(most_points - 1)
        right, pairs = self.pairs()
        return RocCurve(
            label=label,
            area=right / pairs,
            thresholds=[None, *self._thresholds[kept].tolist()],
            fpr=[0, *(self._false[kept] / self.negatives).tolist()],
            tpr=[0, *(self._true[kept] / self.positives).tolist()],
        )

    def precision_recall(self, label: Label, most_points: int) -> PrecisionRecallCurve:
        kept = self._thinned(most_points)
        return PrecisionRecallCurve(
            label=label,
            thresholds=self._thresholds[kept].tolist(),
            precision=self._precision()[kept].tolist(),
            recall=(self._true[kept] / self.positives).tolist(),
        )

    def gains(self, label: Label) -> GainsCurve:
        taken = np.append(0, self._true + self._false)
        gain = np.interp(_DECILES * taken[-1], taken, np.append(0, self._true)) / self.positives
        return GainsCurve(
            label=label,
            share=_DECILES.tolist(),
            gain=gain.tolist(),
            lift=(gain / _DECILES).tolist(),
            decile_lift=(np.diff(gain, prepend=0) * len(_DECILES)).tolist(),
        )

    def _precision(self) -> Floats:
        return self._true / (self._true + self._false)

    def _thinned(self, most_points: int) -> Indices:
        """Evenly spaced along the ROC curve, so a rare class's steep start keeps its detail."""
        if len(self._thresholds) <= most_points:
            return np.arange(len(self._thresholds))
        travelled = self._true / self.positives + self._false / (self.negatives or 1)
        stops = np.linspace(travelled[0], travelled[-1], most_points)
        return np.unique(np.searchsorted(travelled, stops))
