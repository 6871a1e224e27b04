"""How a model is really doing: its logged predictions against their outcomes, over time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from linserve.prediction_log.store import log_store
from linserve.registry.dialects import timestamp
from linserve.registry.hashes_file import load_hashes
from linserve.registry.store import Stored
from linserve.registry.trained import KeptFiles
from linserve.requests import PerformanceOptions
from linserve.settings import Settings
from linserve.use_cases.logged_rows import span_of
from linserve.use_cases.served import Judged, LogReader, Traffic
from linserve_core.analysis.drift import ColumnShift, ScoreShift, column_shifts, score_shift
from linserve_core.data.columns import Features
from linserve_core.errors import LinserveError, Notice, counted
from linserve_core.metrics.classification import measure, with_confusion
from linserve_core.metrics.intervals import design_effects
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.paired_tests import Evaluation, difference
from linserve_core.metrics.results import Difference, Headline, Intervals, Metrics
from linserve_core.options import CRITERION_NAMES, Criterion
from linserve_core.records import Floats, Record

_COLUMNS_IN_PERIOD = 3


class LoggedDrift(Record):
    """How far the logged inputs have moved from a version's training rows."""

    version: int
    """That version: the one asked for, or else the live one."""
    n_rows: int
    """How many rows were looked at. Of over 100,000, it is a random sample."""
    score: ScoreShift
    """The drift of the version's output on them."""
    columns: list[ColumnShift]
    """Each feature column's drift, the largest first. A period lists three."""


class PeriodMetrics(Headline):
    """The main metrics of one period."""

    confusion_matrix: list[list[int | float]]
    """A row per actual class and a column per predicted class, in the order of the classes."""
    intervals: Intervals
    """How sure the figures are."""
    expected_calibration_error: float | None
    """The gap between predicted and observed shares, averaged over the rows."""
    share_positive: float | None
    """The share of the rows that were positive; null with three or more classes."""
    mean_probability: float | None
    """Their mean probability of being so, which should be near that."""


class _Counts(Record):
    n_predictions: int
    """How many predictions were logged."""
    n_outcomes: int
    """How many of them have an outcome."""
    share_with_outcome: float | None
    """The second over the first; null if there are none."""
    versions: list[int]
    """Those that gave the predictions."""


class Period(_Counts):
    """The predictions of one hour, day, week or month."""

    start: str
    """When it starts, in ISO 8601 and UTC."""
    metrics: PeriodMetrics | None
    """Null if none of them has an outcome."""
    drift: LoggedDrift | None
    """Null if the version can't read them."""


class Trial(Record):
    """A version against what was served, on the rows with an outcome that it never learnt."""

    n_rows: int
    """How many rows they were compared on."""
    n_seen: int
    """How many more were left out, since it has learnt them or may have."""
    served: Headline | None
    """The figures of the answers that were given; null if there are no such rows."""
    candidate: Headline | None
    """The version's."""
    difference: dict[Criterion, Difference | None]
    """The version's figures less those served, each with its paired interval."""


class Performance(_Counts):
    """How a model has done on its logged predictions."""

    model: str
    """The model's name."""
    version: int | None
    """The version that scored the rows again; null if the metrics are of what was served."""
    days: float
    """How long the log keeps a prediction."""
    metrics: Metrics | None
    """Over the whole span; null if no prediction has an outcome."""
    periods: list[Period]
    """Those that have predictions, the oldest first."""
    drift: LoggedDrift | None
    """Over the whole span; null if there are no rows that the version can read."""
    comparison: Trial | None
    """With `version`; null if no prediction has an outcome."""
    warnings: list[Notice]
    """What was left out, and what flatters the figures."""


def performance(
    settings: Settings,
    stored: Stored,
    options: PerformanceOptions,
    kept: KeptFiles,
    only_its_own: bool = False,
) -> Performance:
    """`stored` is the version that was asked for, or else the one that drift is measured from."""
    span, store = span_of(stored, options.since, options.until), log_store(settings)
    reader, rescores = LogReader(store, stored, options.by, only_its_own), bool(options.version)
    judged = reader.judged(span, rescores=rescores, learnt=load_hashes(kept, stored.artifact))
    notices = reader.notices()
    if rescores and notices and not judged:
        raise LinserveError("no_rows", f"No logged row can be compared. {notices[0].message}")
    traffic = reader.traffic(span)
    versions = sorted(set().union(*traffic.versions.values()))
    trial = _trial(judged) if judged else None
    is_one_version = rescores or versions == [stored.identity.version]
    metrics = judged and served_metrics(judged.outcomes, judged.confusion)
    if metrics and is_one_version:
        metrics = metrics.model_copy(update={"threshold": stored.artifact.model.threshold})
    return Performance(
        **_counts(traffic.n_predictions.total(), traffic.n_outcomes.total(), versions),
        model=stored.identity.model,
        version=options.version,
        days=span.log.days,
        metrics=metrics,
        periods=[_period(stored, start, traffic, judged) for start in sorted(traffic.versions)],
        drift=logged_drift(stored, traffic.sample),
        comparison=trial,
        warnings=[*notices, *_notices(store.totals(span).n_dropped, judged, trial)],
    )


def served_metrics(sample: Outcomes, confusion: Floats) -> Metrics:
    """What rests on the counts is of all the rows, and the rest of the sample."""
    metrics, n_rows = measure(sample, None), int(confusion.sum())
    if n_rows == len(sample):
        return metrics
    counted = {"n_rows": n_rows, "baseline_accuracy": confusion.sum(axis=1).max() / n_rows}
    return with_confusion(metrics, confusion, design_effects(sample)).model_copy(update=counted)


def logged_drift(
    stored: Stored, features: Features | None, most_columns: int | None = None
) -> LoggedDrift | None:
    model, profile = stored.artifact.model, stored.artifact.profile
    if not features or profile is None:
        return None
    return LoggedDrift(
        version=stored.identity.version,
        n_rows=len(features),
        score=score_shift(model, profile, features, None),
        columns=column_shifts(model, profile, features, None)[:most_columns],
    )


def _counts(n_predictions: int, n_outcomes: int, versions: list[int]) -> dict[str, Any]:
    share = n_outcomes / n_predictions if n_predictions else None
    return dict(
        _Counts(
            n_predictions=n_predictions,
            n_outcomes=n_outcomes,
            share_with_outcome=share,
            versions=versions,
        )
    )


def _period(stored: Stored, start: int, traffic: Traffic, judged: Judged | None) -> Period:
    rows = np.flatnonzero(traffic.periods == start)
    # Joining drops the levels that only other periods have.
    sample = Features.joined([traffic.sample.take(rows)]) if traffic.sample and len(rows) else None
    metrics = None
    if judged and len(own := judged.outcomes.take(judged.periods == start)):
        whole, index = dict(served_metrics(own, judged.confusions[start])), own.positive_index
        metrics = PeriodMetrics(
            **{name: whole[name] for name in PeriodMetrics.model_fields if name in whole},
            share_positive=None if index is None else np.mean(own.actual == index),
            mean_probability=None if index is None else own.probabilities[:, index].mean(),
        )
    versions = sorted(traffic.versions[start])
    return Period(
        **_counts(traffic.n_predictions[start], traffic.n_outcomes[start], versions),
        start=timestamp(start),
        metrics=metrics,
        drift=logged_drift(stored, sample, _COLUMNS_IN_PERIOD),
    )


def _trial(judged: Judged) -> Trial | None:
    if judged.as_served is None or judged.may_be_learnt is None:
        return None
    is_new = ~judged.may_be_learnt
    counts = {"n_rows": int(is_new.sum()), "n_seen": int((~is_new).sum())}
    if not is_new.any():
        return Trial(
            **counts, served=None, candidate=None, difference=dict.fromkeys(CRITERION_NAMES)
        )
    own, served = (Evaluation.of(each.take(is_new)) for each in (judged.outcomes, judged.as_served))
    return Trial(
        **counts,
        served=served.metrics.headline(),
        candidate=own.metrics.headline(),
        difference={name: difference(own, served, name) for name in CRITERION_NAMES},
    )


def _notices(n_dropped: int, judged: Judged | None, trial: Trial | None) -> Iterator[Notice]:
    if n_dropped:
        message = (
            f"About this time {counted(n_dropped, 'prediction')} could not be logged, since the "
            "database was away or too slow."
        )
        yield Notice(code="dropped_rows", message=message)
    if judged and len(judged.outcomes) < judged.confusion.sum():
        message = (
            f"AUC, log loss, calibration and any comparison are of {len(judged.outcomes):,} rows "
            "drawn at random. The counts, and the figures that come of them, are of all."
        )
        yield Notice(code="sampled_rows", message=message)
    if trial and trial.n_seen:
        message = (
            f"This version has learnt {counted(trial.n_seen, 'row')} of these, or may have, which "
            "flatters its figures. The comparison leaves them out."
        )
        yield Notice(code="seen_rows", message=message)
