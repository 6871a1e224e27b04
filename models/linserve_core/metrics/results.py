"""The metrics as they are stored and sent."""

from typing import Literal

from pydantic import Field

from linserve_core.errors import Notice
from linserve_core.metrics.curves import Curves
from linserve_core.records import OPTIONAL, Interval, Label, Record

EvaluatedOn = Literal["cross_validation", "holdout", "training", "posted", "served"]


class Figures(Record):
    """Figures for one class against the rest, or an average of them. Null is undefined."""

    precision: float | None
    """The share of the rows predicted as the class that belong to it."""
    recall: float | None
    """The share of the class's rows that are predicted as it."""
    f1: float | None
    """The harmonic mean of precision and recall."""
    auc: float | None
    """The chance that a row of the class gets a higher probability than another row; a tie
    counts half. Cross-validation compares rows of the same fold."""
    average_precision: float | None
    """The precision averaged over the class's rows, ranked by probability."""


class ClassFigures(Figures):
    """One class against the rest. Null is undefined."""

    label: Label = Field(alias="class")
    """The class."""
    support: int | float
    """How many of the evaluated rows belong to it, or with `weights`, their total weight."""


class PooledFigures(Record):
    """From the counts of all classes together. With one label a row, each is the accuracy."""

    precision: float
    """All true positives over all predictions."""
    recall: float
    """All true positives over all rows."""
    f1: float
    """The harmonic mean of the two."""


class Averages(Record):
    """The per-class figures averaged. An undefined figure is left out, except that a class with
    rows but no predictions has a precision of 0."""

    macro: Figures
    """Every class counts the same."""
    micro: PooledFigures
    """Every row counts the same."""
    weighted: Figures
    """Each class counts by its number of rows."""


class Intervals(Record):
    """95% intervals, as [low, high], for the luck of which rows were evaluated, and under
    cross-validation, of the fits that they made."""

    auc: Interval | None
    """From DeLong's variance. Null when the figure is."""
    accuracy: Interval | None
    """Wilson's interval."""
    f1: Interval | None
    """Null when the figure is."""


class Difference(Record):
    """One model's figure less another's, on the same rows."""

    estimate: float
    """The difference."""
    interval: Interval
    """Its 95% interval. If that holds 0, these rows can't tell the two apart."""

    @property
    def is_clear(self) -> bool:
        return not self.interval[0] <= 0 <= self.interval[1]


class Headline(Figures):
    """The main metrics: the positive class's, or the macro average of three or more classes."""

    evaluated_on: EvaluatedOn
    """Which rows the figures describe: each row scored by a model fitted without its fold, the
    rows held out, the training rows themselves (which flatters), the rows just posted, or
    those in the prediction log. An update adds its batch to its parent's rows, and keeps the
    parent's word."""
    n_rows: int
    """How many rows were evaluated."""
    accuracy: float
    """The share of rows predicted right."""
    baseline_accuracy: float
    """The accuracy of always guessing the commonest class of these rows."""
    log_loss: float
    """The mean of −ln(the actual class's probability). Lower is better."""
    brier: float
    """The mean squared error of the positive probability; with three or more classes, summed
    over the classes. Lower is better."""


class Segment(Headline):
    """The main metrics of the rows that have one value of a column."""

    column: str
    """The column of `segment_by`."""
    value: str | None
    """The value, a range of numbers such as `21 to 27`, or `(other)`. Null is a blank."""
    share_positive: float | None
    """The share of these rows that are positive; null with three or more classes."""
    share_predicted_positive: float | None
    """The share that are predicted as positive; null with three or more classes."""
    intervals: Intervals
    """How sure its figures are."""
    clearly_worse: bool = False
    """Whether its AUC is below that within the column's other values by more than chance."""


class Metrics(Headline):
    """How well a model does. The top-level figures are the positive class's, or the macro average
    of three or more classes."""

    total_weight: float | None
    """With `weights`, their sum. Every figure then counts a row by its weight."""
    folds: int | None
    """How many folds were used; null unless cross-validated."""
    classes: list[Label]
    """The model's classes, sorted."""
    positive: Label | None
    """The class to detect; null with three or more classes."""
    threshold: float | None
    """The least probability predicted as positive; null with three or more classes. If a rule
    chose it, each fold was judged by the one that the rule chose without that fold."""
    top_3_accuracy: float | None = OPTIONAL
    """With four classes or more, the share of rows whose class is among the three likeliest."""
    ks: float | None
    """The Kolmogorov-Smirnov statistic: the widest gap between the true and false positive
    rates."""
    expected_calibration_error: float | None
    """The gap between predicted and observed shares in the calibration curve's bins, averaged
    over the rows. Lower is better."""
    intervals: Intervals
    """How sure the top-level figures are."""
    confusion_matrix: list[list[int | float]]
    """Counts with a row per actual class and a column per predicted class, in `classes` order."""
    per_class: list[ClassFigures]
    """Each class against the rest."""
    averages: Averages
    """The per-class figures averaged in three ways."""
    curves: Curves
    """Points for plotting."""
    segments: list[Segment] | None = OPTIONAL
    """With `segment_by`, the main figures for each value of those columns."""
    warnings: list[Notice]
    """Why a figure is null, and what weakens the others."""

    def headline(self) -> Headline:
        return Headline(**{name: getattr(self, name) for name in Headline.model_fields})


class VersionMetrics(Metrics):
    """How well a version does, on all the rows that it and its parents were judged on."""

    batch: Metrics | None = OPTIONAL
    """For an update, its parent's metrics on the latest batch alone, before that was learnt."""
