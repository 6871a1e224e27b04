"""How good a version is, on which rows, against what, and how to read it, in plain words."""

from dataclasses import dataclass

from linserve.report.wording import figure, named, percent
from linserve.use_cases.describe import Version
from linserve_core.errors import counted
from linserve_core.metrics.results import Metrics
from linserve_core.model import Model

# The usual reading of AUC (Hosmer and Lemeshow, Applied Logistic Regression).
_GRADES = [(0.9, "very well"), (0.8, "well"), (0.7, "fairly well"), (0, "only weakly")]
_WIDEST_SURE_INTERVAL = 0.2


@dataclass(frozen=True)
class Verdict:
    headline: str
    is_doubtful: bool
    sentences: list[str]


def verdict(version: Version) -> Verdict:
    metrics = version.metrics
    doubt = _doubt(version)
    sentences = [_rows(version), _ranking(metrics), _accuracy(metrics), _detection(metrics)]
    return Verdict(doubt or _grade(metrics), bool(doubt), list(filter(None, sentences)))


def _doubt(version: Version) -> str | None:
    metrics = version.metrics
    if any(notice.code == "leakage" for notice in version.warnings):
        return "Don't trust these figures yet: a column may give the label away."
    if metrics.evaluated_on == "training":
        return "This model has not been tried on rows that it didn't learn from."
    if metrics.auc is None or metrics.intervals.auc is None:
        return "These rows can't show how well this model tells the classes apart."
    low, high = metrics.intervals.auc
    if low <= 0.5:
        return "These rows don't show that this model is better than chance."
    if high - low > _WIDEST_SURE_INTERVAL:
        return "This model is better than chance, but the rows are too few to say by how much."
    return None


def _grade(metrics: Metrics) -> str:
    grade = next(words for least, words in _GRADES if (metrics.auc or 0) >= least)
    if metrics.positive is None:
        return (
            f"This model ranks the rows {grade} over {len(metrics.classes)} classes, and "
            f"picks the right one {percent(metrics.accuracy)} of the time."
        )
    other = metrics.classes[metrics.classes[0] == metrics.positive]
    return f"This model tells {named(metrics.positive)} from {named(other)} {grade}."


def _rows(version: Version) -> str:
    metrics = version.metrics
    rows = counted(metrics.n_rows, "row")
    how = {
        "cross_validation": f"{rows} in {metrics.folds} folds, each scored by a fit that had not "
        "seen it",
        "holdout": f"{rows} that were set aside from the fit that scored them",
        "training": f"the {rows} that it learnt from, which flatters it",
        "posted": f"{rows} of updates, each scored before it was learnt",
    }[metrics.evaluated_on]
    weighed = " Each row counts by its weight." if metrics.total_weight is not None else ""
    return f"It was judged on {how}.{weighed}{_latest_batch(metrics.batch)}"


def _latest_batch(batch: Metrics | None) -> str:
    if batch is None:
        return ""
    return (
        f" Each update's batch is scored before it is learnt: of the latest "
        f"{counted(batch.n_rows, 'row')}, {percent(batch.accuracy)} were right."
    )


def _ranking(metrics: Metrics) -> str | None:
    if metrics.auc is None:
        return None
    interval = metrics.intervals.auc
    likely = f" (95% interval {' to '.join(map(figure, interval))})" if interval else ""
    what = "Its AUC" if metrics.positive is not None else "Its mean AUC over the classes"
    return f"{what} is {figure(metrics.auc)}{likely}, where chance gives 0.5 and no mistakes 1."


def _accuracy(metrics: Metrics) -> str:
    commonest = max(metrics.per_class, key=lambda figures: figures.support).label
    baseline, interval = metrics.baseline_accuracy, metrics.intervals.accuracy
    remark = ""
    if metrics.accuracy <= baseline:
        remark = ", so by that measure it gains nothing"
    elif interval and interval[0] <= baseline:
        remark = ", and the gap could be luck"
    return (
        f"It gets {percent(metrics.accuracy)} of the rows right. Always answering "
        f"{named(commonest)} would get {percent(baseline)}{remark}."
    )


def _detection(metrics: Metrics) -> str | None:
    if metrics.positive is None or metrics.recall is None:
        return None
    start, positive = f"At a threshold of {metrics.threshold:.3g}", named(metrics.positive)
    if metrics.precision is None:
        return f"{start} it never answers {positive}. A lower one may serve better."
    return (
        f"{start} it finds {percent(metrics.recall)} of the {positive} rows, and when it answers "
        f"{positive} it is right {percent(metrics.precision)} of the time."
    )


def reading_coefficients(version: Version, model: Model) -> str:
    sentences = [
        "An estimate is the change in the score for one more unit of a term, with the others held "
        "still. An odds ratio is for the step beside the term. They describe the model, not causes."
    ]
    if model.positive is None:
        sentences.append("A class's probability depends on the other classes' scores too.")
    if model.encoder.categories:
        sentences.append("A level is set against its column's reference.")
    if model.encoder.smooths:
        sentences.append("For a column with a curve or a pair, it is only a part of the effect.")
    if model.encoder.vector_sizes:
        sentences.append("The version lists those of each vector's elements.")
    if model.calibrator:
        sentences.append("They and their odds ratios hold before the calibration.")
    return " ".join([*sentences, _about_intervals(version, model)])


def _about_intervals(version: Version, model: Model) -> str:
    if model.std_errors is not None:
        groups = model.fit.n_clusters
        robust = f", and allow for the {counted(groups, 'group')} of `group_by`" if groups else ""
        return f"The intervals are at 95%{robust}."
    if model.kind == "lda" or version.parent:
        return f"{'An update' if version.parent else 'LDA'} gives no valid intervals."
    if not model.encoder.is_listed.all():
        return "Curves and text are penalised, so no interval is valid."
    firth = "`firth`" if model.link != "softmax" else "`firth` and a `kind` of logistic"
    if model.fit.l2 or model.fit.l1:
        return f"Under a penalty no interval is valid. For those, train with {firth}, or `l2` of 0."
    if any(notice.code == "separation" for notice in model.warnings):
        return f"There are no intervals, since the classes separate. With {firth} there would be."
    return "Intervals need a plain maximum-likelihood fit, and this is not one."
