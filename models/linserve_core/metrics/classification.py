"""Metrics from what happened to each row, and the same metrics at another threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linserve_core.data.labels import reported_indices
from linserve_core.errors import Notice, quote_some
from linserve_core.metrics import intervals
from linserve_core.metrics.intervals import DesignEffects
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.probabilities import ScoreFigures, score_figures
from linserve_core.metrics.results import (
    Averages,
    ClassFigures,
    Figures,
    Intervals,
    Metrics,
    PooledFigures,
)
from linserve_core.metrics.tally import Tally
from linserve_core.records import Floats, Interval, Label, Mask, Record, finite_or_none

_FEWEST_ROWS_TO_JUDGE = 10


class ThresholdCounts(Record):
    """What is kept of the evaluated rows, to give their metrics at any threshold."""

    tally: Tally
    effects: DesignEffects


def measure(
    outcomes: Outcomes,
    threshold: float | None,
    notices: Sequence[Notice] = (),
    scores: ScoreFigures | None = None,
) -> Metrics:
    """All the metrics of some outcomes, with their intervals and curves.

    `scores` saves working them out again, for a caller that needs them too.
    """
    classes, confusion, positive = outcomes.classes, outcomes.confusion, outcomes.positive_index
    scores = scores or score_figures(outcomes)
    ranking = {"auc": scores.auc, "average_precision": scores.average_precision}
    effects = intervals.design_effects(outcomes)
    auc_interval = intervals.auc_interval(outcomes, scores)
    figures = _from_confusion(confusion, classes, positive, ranking, effects, auc_interval)
    log_loss, squared_error, in_top_3 = (outcomes.sums / outcomes.weights.sum()).tolist()
    return Metrics(
        **figures,
        evaluated_on=outcomes.evaluated_on,
        n_rows=len(outcomes),
        total_weight=None if outcomes.given_weights is None else confusion.sum(),
        folds=len(outcomes.fold_sizes) or None,
        classes=classes,
        positive=outcomes.positive,
        threshold=threshold,
        baseline_accuracy=confusion.sum(axis=1).max() / confusion.sum(),
        log_loss=log_loss,
        brier=max(squared_error, 0) / (1 if positive is None else 2),
        top_3_accuracy=min(in_top_3, 1) if len(classes) > 3 else None,
        ks=scores.ks,
        expected_calibration_error=scores.calibration_error,
        curves=scores.curves,
        warnings=[*notices, *_caveats(outcomes, scores), *_never_predicted(classes, confusion)],
    )


def threshold_counts(outcomes: Outcomes) -> ThresholdCounts | None:
    """What `at_threshold` needs of these outcomes. None for three or more classes."""
    index = outcomes.positive_index
    if index is None:
        return None
    is_positive = outcomes.actual == index
    tally = Tally.exact(outcomes.probabilities[:, index], is_positive, outcomes.weights)
    return ThresholdCounts(tally=tally.compacted(), effects=intervals.design_effects(outcomes))


def at_threshold(metrics: Metrics, counts: ThresholdCounts, wanted: float) -> Metrics:
    """The same rows' metrics at another threshold. No counts are kept for the segments."""
    classes, threshold = metrics.classes, counts.tally.nearest_threshold(wanted)
    positive = int(metrics.positive == classes[1])
    confusion = counts.tally.confusion(threshold)
    if positive == 0:
        confusion = confusion[::-1, ::-1]
    metrics = with_confusion(metrics, confusion, counts.effects)
    warnings = list(metrics.warnings)
    if threshold != wanted:
        message = (
            f"For this many rows the counts are kept at thresholds of three digits, so {threshold} "
            "was used."
        )
        warnings.append(Notice(code="threshold_rounded", message=message))
    return metrics.model_copy(
        update={"threshold": threshold, "warnings": warnings, "segments": None}
    )


def with_confusion(metrics: Metrics, confusion: Floats, effects: DesignEffects) -> Metrics:
    """With the figures of these counts, and those of the probabilities as they were."""
    classes = metrics.classes
    positive = None if metrics.positive is None else classes.index(metrics.positive)
    ranking = {
        name: np.array([getattr(figures, name) for figures in metrics.per_class], dtype=np.float64)
        for name in ("auc", "average_precision")
    }
    figures = _from_confusion(confusion, classes, positive, ranking, effects, metrics.intervals.auc)
    outdated = _never_predicted(classes, np.array(metrics.confusion_matrix))
    warnings = [notice for notice in metrics.warnings if notice not in outdated]
    return metrics.model_copy(
        update=figures | {"warnings": warnings + _never_predicted(classes, confusion)}
    )


def _from_confusion(
    confusion: Floats,
    classes: list[Label],
    positive: int | None,
    ranking: dict[str, Floats],
    effects: DesignEffects,
    auc_interval: Interval | None,
) -> dict[str, Any]:
    """The fields of `Metrics` that the threshold has a part in."""
    right, support, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore"):
        by_class = {
            "precision": right / predicted,
            "recall": right / support,
            "f1": 2 * right / (support + predicted),
            **ranking,
        }
    figures = [
        {name: finite_or_none(values[index]) for name, values in by_class.items()}
        for index in range(len(classes))
    ]
    macro = _average(by_class, np.ones(len(classes)))
    headline = macro.model_dump() if positive is None else figures[positive]
    indices = reported_indices(len(classes), positive)
    f1, accuracy = headline["f1"], float(right.sum() / support.sum())
    return headline | {
        "accuracy": accuracy,
        "confusion_matrix": [list(map(_count, row)) for row in confusion.tolist()],
        "per_class": [
            ClassFigures(label=label, support=_count(count), **own)
            for label, count, own in zip(classes, support.tolist(), figures, strict=True)
        ],
        "averages": Averages(
            macro=macro,
            micro=PooledFigures(precision=accuracy, recall=accuracy, f1=accuracy),
            weighted=_average(by_class, support),
        ),
        "intervals": Intervals(
            auc=auc_interval,
            accuracy=intervals.accuracy_interval(confusion, effects),
            f1=None if f1 is None else intervals.f1_interval(f1, confusion, indices, effects),
        ),
    }


def _count(total: float) -> int | float:
    return int(total) if total.is_integer() and total < 2**53 else total


def _average(by_class: dict[str, Floats], weights: Floats) -> Figures:
    def of_defined(values: Floats) -> float | None:
        defined = ~np.isnan(values)
        total = weights[defined].sum()
        return float(values[defined] @ weights[defined] / total) if total else None

    # Leaving out a class that has rows but is never predicted would reward the model for that.
    has_rows = ~np.isnan(by_class["recall"])
    precision = np.where(has_rows, np.nan_to_num(by_class["precision"]), by_class["precision"])
    counted = by_class | {"precision": precision}
    return Figures(**{name: of_defined(values) for name, values in counted.items()})


def _caveats(outcomes: Outcomes, scores: ScoreFigures) -> list[Notice]:
    classes = outcomes.classes
    rows = np.bincount(outcomes.actual, minlength=len(classes))
    return [
        *_about(
            classes,
            (rows > 0) & (rows < _FEWEST_ROWS_TO_JUDGE),
            f"Fewer than {_FEWEST_ROWS_TO_JUDGE} of the evaluated rows have the label {{}}, too "
            "few to judge by: one row more or less would move the figures a lot.",
            "few_examples",
        ),
        *_about(
            classes,
            rows == 0,
            "No evaluated row is {}, so recall, AUC and average precision are undefined there and "
            "left out of the averages.",
        ),
        *_about(
            classes,
            rows == len(outcomes),
            "Every evaluated row is {}, so with nothing to rank it against, AUC is undefined.",
        ),
        *_about(
            classes,
            np.isnan(scores.auc) & (rows > 0) & (rows < len(outcomes)),
            "No fold holds both {} and another class, so AUC is undefined there.",
        ),
    ]


def _never_predicted(classes: list[Label], confusion: Floats) -> list[Notice]:
    return _about(
        classes,
        confusion.sum(axis=0) == 0,
        "No row was predicted as {}, so precision is undefined there. If it has rows, the "
        "averages count that as 0.",
    )


def _about(
    classes: list[Label], applies: Mask, text: str, code: str = "undefined_metric"
) -> list[Notice]:
    named = [classes[index] for index in np.flatnonzero(applies)]
    return [Notice(code=code, message=text.format(quote_some(named)))] if named else []
