"""Points for plotting, as they are stored and sent."""

from pydantic import Field

from linserve_core.records import Label, Record


class _ClassCurve(Record):
    label: Label = Field(alias="class")
    """The class taken as positive."""


class RocCurve(_ClassCurve):
    """One class against the rest, from the strictest threshold to the loosest."""

    area: float
    """The exact area under this curve. It is the AUC, except under cross-validation, where the
    curve pools the folds and the AUC compares rows within each."""
    thresholds: list[float | None]
    """The least probability counted as positive; null at the origin, where no row is."""
    fpr: list[float]
    """The false positive rate at each threshold."""
    tpr: list[float]
    """The true positive rate at each threshold."""


class PrecisionRecallCurve(_ClassCurve):
    """One class against the rest, from the strictest threshold to the loosest."""

    thresholds: list[float]
    """The least probability counted as positive."""
    precision: list[float]
    """The precision at each threshold."""
    recall: list[float]
    """The recall at each threshold."""


class CalibrationCurve(_ClassCurve):
    """The rows in ten bins of probability, each 0.1 wide. Empty bins are left out."""

    predicted: list[float]
    """The mean probability in each bin."""
    observed: list[float]
    """The share of each bin that belongs to the class. Near `predicted` is good."""
    rows: list[int]
    """How many rows each bin holds."""


class GainsCurve(_ClassCurve):
    """The rows in ten deciles, the likeliest first. Tied rows are shared out evenly."""

    share: list[float]
    """The share of all rows taken so far: 0.1, 0.2, … 1."""
    gain: list[float]
    """The share of the class's rows that those hold."""
    lift: list[float]
    """`gain` over `share`: how many times better that is than taking rows at random."""
    decile_lift: list[float]
    """The lift of each decile on its own."""


class Curves(Record):
    """The positive class's curves, or with three or more classes, one for each."""

    roc: list[RocCurve]
    """ROC curves, thinned to at most 300 points."""
    precision_recall: list[PrecisionRecallCurve]
    """Precision-recall curves, thinned to at most 300 points."""
    calibration: list[CalibrationCurve]
    """Predicted against observed shares."""
    gains: list[GainsCurve]
    """Gains and lift by decile."""
