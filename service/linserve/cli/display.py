"""Metrics, comparisons and warnings, for people to read."""

from collections.abc import Callable, Sequence
from typing import Any

from linserve.cli.remedies import as_text, worded
from linserve.cli.terminal import show, show_table
from linserve.client.responses import Comparison, Metrics, Notice

_EVALUATED_ON = {
    "cross_validation": "rows, by cross-validation",
    "holdout": "rows that were held out",
    "training": "training rows, which flatters the model",
    "posted": "posted rows",
    "served": "logged predictions with an outcome",
}
FIGURES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "baseline_accuracy": "Baseline accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "log_loss": "Log loss",
}
_CLASSES_IN_MATRIX = 8


def counted(number: int, noun: str) -> str:
    """As the server's own, which would load numpy."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def metrics(metrics: Metrics) -> None:
    main_figures(metrics)
    labels = list(map(as_text, metrics["classes"]))
    answered = labels if len(labels) <= _CLASSES_IN_MATRIX else []
    show()
    show_table(
        ["Actual", *(f"Answered {label}" for label in answered), "Recall", "Precision"],
        (
            [
                label,
                *(f"{n:,.10g}" for n in counts[: len(answered)]),
                figure(own["recall"]),
                figure(own["precision"]),
            ]
            for label, counts, own in zip(
                labels, metrics["confusion_matrix"], metrics["per_class"], strict=True
            )
        ),
    )
    parts: dict[str, Any] = dict(metrics)
    if parts.get("n_seen") and parts["unseen"]:
        show(f"\nWithout the {parts['n_seen']:,} rows that this version has learnt:")
        main_figures(parts["unseen"])
    warnings(metrics["warnings"])


def comparison(comparison: Comparison) -> None:
    show(comparison["verdict"])
    show()
    shown = ["auc", "accuracy", "precision", "recall", "f1", "log_loss"]
    shown += ["aic"] * any(c["aic"] is not None for c in comparison["candidates"])
    candidates = sorted(comparison["candidates"], key=lambda candidate: candidate["rank"])
    show_table(
        ["Candidate", *(FIGURES.get(name, "AIC") for name in shown), "Time"],
        (
            [
                c["name"] + " *" * c["clearly_worse"],
                *(figure(c[name]) for name in shown),
                figure(c["fit_seconds"]),
            ]
            for c in candidates
        ),
    )
    of = "means over the classes"
    if (positive := comparison["positive"]) is not None:
        of = f"those of the class {as_text(positive)}"
    show(f"\nPrecision, recall and F1 are {of}. Time is one fit's, in seconds.")
    if any(c["clearly_worse"] for c in candidates):
        show("* is clearly worse than the best.")
    for c in filter(lambda c: c.get("segments"), candidates):
        _segments(c["name"], c["segments"])
    own = [
        Notice(code=warning["code"], message=f"{c['name']}: {worded(warning)}")
        for c in candidates
        for warning in c["warnings"]
    ]
    warnings(comparison["warnings"] + own)


def main_figures(metrics: Metrics) -> None:
    of = "Precision, recall, F1 and AUC are means over the classes."
    if (positive := metrics["positive"]) is not None:
        threshold = (
            ""
            if metrics["threshold"] is None
            else f", at a threshold of {metrics['threshold']:.3g}"
        )
        of = f"The positive class is {as_text(positive)}{threshold}."
    show(f"Judged on {metrics['n_rows']:,} {_EVALUATED_ON[metrics['evaluated_on']]}. {of}")
    show()
    values, intervals = dict(metrics), metrics["intervals"]
    show_table(
        ["Figure", "Value", "95% interval"],
        (
            [title, figure(values[name]), span(intervals.get(name))]
            for name, title in FIGURES.items()
        ),
    )
    if segments := metrics.get("segments"):
        _segments("Segment", segments)


def _segments(title: str, segments: list[dict[str, Any]]) -> None:
    show()
    show_table([title, "Rows", "AUC", "Accuracy", "Flagged"], map(_segment, segments))


def _segment(own: dict[str, Any]) -> list[str]:
    name = (
        f"{own['column']}: {own['value'] or '(blank)'}{' (clearly worse)' * own['clearly_worse']}"
    )
    figures = own["auc"], own["accuracy"], own["share_predicted_positive"]
    return [name, f"{own['n_rows']:,}", *map(figure, figures)]


def warnings(notices: Sequence[Notice]) -> None:
    if notices:
        show("\nWarnings:")
    for notice in notices:
        show(f"- {worded(notice)}")


def figure(value: object) -> str:
    return "-" if value is None else f"{value:.3f}"


def number(value: float | None) -> str:
    """Of any size, to four digits."""
    return "-" if value is None else f"{value:.4g}"


def span(interval: Sequence[float] | None, write: Callable[[float], str] = figure) -> str:
    return " to ".join(map(write, interval or ()))
