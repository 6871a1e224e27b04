"""How well one class's probabilities put its rows above the others."""

import numpy as np
from pydantic import Field

from linserve_core.records import Floats, Indices, Label, Mask, Record

_NEARLY_CERTAIN = 1 - 1e-12


class RocCurve(Record):
    """One class against the rest, from the strictest threshold to the loosest."""

    label: Label = Field(alias="class")
    """The class taken as positive."""
    area: float
    """The exact area under this curve. It is the AUC, except under cross-validation, where the
    curve pools the folds and the AUC compares rows within each."""
    thresholds: list[float | None]
    """The least probability counted as positive; null at the origin, where no row is."""
    fpr: list[float]
    """The false positive rate at each threshold."""
    tpr: list[float]
    """The true positive rate at each threshold."""


class PrecisionRecallCurve(Record):
    """One class against the rest, from the strictest threshold to the loosest."""

    label: Label = Field(alias="class")
    """The class taken as positive."""
    thresholds: list[float]
    """The least probability counted as positive."""
    precision: list[float]
    """The precision at each threshold."""
    recall: list[float]
    """The recall at each threshold."""


def ranking_scores(probabilities: Floats, place: int) -> Floats:
    """One class's probabilities, stretched above 1 where they would all round to it."""
    scores = probabilities[:, place].copy()
    certain = scores > _NEARLY_CERTAIN
    others = np.delete(probabilities[certain], place, axis=1).sum(axis=1)
    with np.errstate(divide="ignore"):
        scores[certain] = -np.log(others)
    return scores


class Ranking:
    """The true and false positives at every distinct score, so that tied rows move together."""

    def __init__(self, scores: Floats, is_positive: Mask) -> None:
        """`scores` are probabilities, or as `ranking_scores` gives them."""
        order = np.argsort(scores)[::-1]
        ranked = scores[order]
        last_of_tie = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
        self._thresholds = np.minimum(ranked[last_of_tie], _NEARLY_CERTAIN)
        self._true = np.cumsum(is_positive[order])[last_of_tie]
        self._false = last_of_tie + 1 - self._true
        self.positives, self.negatives = int(self._true[-1]), int(self._false[-1])

    def pairs(self) -> tuple[float, int]:
        """Of the pairs of a positive and a negative, those in the right order, and all of them.

        A tie is half a pair. Their ratio is the AUC.
        """
        twice_above = 2 * self._true - np.diff(self._true, prepend=0)
        twice_right = int(twice_above @ np.diff(self._false, prepend=0))
        return twice_right / 2, self.positives * self.negatives

    def average_precision(self) -> float:
        if not self.positives:
            return np.nan
        return float(np.diff(self._true, prepend=0) @ self._precision()) / self.positives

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

    def _precision(self) -> Floats:
        return self._true / (self._true + self._false)

    def _thinned(self, most_points: int) -> Indices:
        """Evenly spaced along the ROC curve, so a rare class's steep start keeps its detail."""
        if len(self._thresholds) <= most_points:
            return np.arange(len(self._thresholds))
        travelled = self._true / self.positives + self._false / max(self.negatives, 1)
        stops = np.linspace(travelled[0], travelled[-1], most_points)
        return np.unique(np.searchsorted(travelled, stops))
