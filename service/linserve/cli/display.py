"""The server's answers, for people to read."""

from collections.abc import Sequence
from typing import Any

from linserve.cli.remedies import as_text, worded
from linserve.cli.terminal import show, show_table
from linserve.client.responses import Comparison, Entry, Metrics, Notice, Version

_EVALUATED_ON = {
    "cross_validation": "rows, by cross-validation",
    "holdout": "rows that were held out",
    "training": "training rows, which flatters the model",
    "posted": "posted rows",
}
_FIGURES = {
    "auc": "AUC",
    "accuracy": "Accuracy",
    "baseline_accuracy": "Baseline accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "log_loss": "Log loss",
}
_CLASSES_IN_MATRIX = 8


def new_version(version: Version) -> None:
    promotion = version["promotion"]
    state = "is live" if version["live"] else "is stored, and not live"
    if promotion and not promotion["promoted"]:
        state = "was held back, and is not live"
    n_columns = len(version["inputs"])
    show(
        f"Version {version['version']} of {version['model']} {state}: {version['kind']}, on "
        f"{version['n_rows']:,} rows and {n_columns:,} column{'s' * (n_columns != 1)}."
    )
    if promotion and not (promotion["promoted"] and version["parent"]):
        show(promotion["reason"])
    show()
    _figures(version["metrics"])
    if batch := version["metrics"].get("batch"):
        show(
            f"\nOn this batch of {batch['n_rows']:,} alone, its parent had an AUC of "
            f"{_figure(batch['auc'])} and an accuracy of {_figure(batch['accuracy'])}."
        )
    _warnings([warning for warning in version["warnings"] if warning["code"] != "not_promoted"])


def released(version: Version) -> None:
    show(f"Version {version['version']} of {version['model']} is live.")
    _warnings([warning for warning in version["warnings"] if warning["code"] == "breaks_callers"])


def metrics(metrics: Metrics) -> None:
    _figures(metrics)
    labels = list(map(as_text, metrics["classes"]))
    answered = labels if len(labels) <= _CLASSES_IN_MATRIX else []
    show()
    show_table(
        ["Actual", *(f"Answered {label}" for label in answered), "Recall", "Precision"],
        (
            [
                label,
                *(f"{n:,.10g}" for n in counts[: len(answered)]),
                _figure(own["recall"]),
                _figure(own["precision"]),
            ]
            for label, counts, own in zip(
                labels, metrics["confusion_matrix"], metrics["per_class"], strict=True
            )
        ),
    )
    parts: dict[str, Any] = dict(metrics)
    if parts.get("n_seen") and parts["unseen"]:
        show(f"\nWithout the {parts['n_seen']:,} rows that this version has learnt:")
        _figures(parts["unseen"])
    _warnings(metrics["warnings"])


def comparison(comparison: Comparison) -> None:
    show(comparison["verdict"])
    show()
    shown = ["auc", "log_loss", "f1", "accuracy"]
    shown += ["aic"] * any(c["aic"] is not None for c in comparison["candidates"])
    candidates = sorted(comparison["candidates"], key=lambda candidate: candidate["rank"])
    show_table(
        ["Candidate", *(_FIGURES.get(name, "AIC") for name in shown), "Clearly worse"],
        (
            [
                c["name"],
                *(_figure(c[name]) for name in shown),
                "yes" if c["clearly_worse"] else "no",
            ]
            for c in candidates
        ),
    )
    for c in filter(lambda c: c.get("segments"), candidates):
        _segments(c["name"], c["segments"])
    own = [
        Notice(code=warning["code"], message=f"{c['name']}: {worded(warning)}")
        for c in candidates
        for warning in c["warnings"]
    ]
    _warnings(comparison["warnings"] + own)


def entries(entries: list[Entry]) -> None:
    if not entries:
        show("There are no models yet. Make one with: linserve train NAME FILE --target COLUMN")
        return
    headers = ["Model", "Version", "Kind", "Stored (UTC)", "Rows", "AUC", "Accuracy"]
    show_table(headers, map(_entry, entries), n_texts=4)


def _entry(entry: Entry) -> list[str]:
    cells = [
        entry["model"],
        f"{entry['version']}{' (live)' * entry['live']}",
        entry.get("kind", "damaged"),
        entry["created_at"][:16].replace("T", " "),
    ]
    if figures := entry.get("metrics"):
        cells += [f"{entry['n_rows']:,}", _figure(figures["auc"]), _figure(figures["accuracy"])]
    return cells


def _figures(metrics: Metrics) -> None:
    of = "Precision, recall, F1 and AUC are means over the classes."
    if (positive := metrics["positive"]) is not None:
        of = f"The positive class is {as_text(positive)}, from {metrics['threshold']:.3g}."
    show(f"Judged on {metrics['n_rows']:,} {_EVALUATED_ON[metrics['evaluated_on']]}. {of}")
    show()
    values, intervals = dict(metrics), metrics["intervals"]
    show_table(
        ["Figure", "Value", "95% interval"],
        (
            [title, _figure(values[name]), " to ".join(map(_figure, intervals.get(name) or ()))]
            for name, title in _FIGURES.items()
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
    return [name, f"{own['n_rows']:,}", *map(_figure, figures)]


def _warnings(warnings: Sequence[Notice]) -> None:
    if warnings:
        show("\nWarnings:")
    for warning in warnings:
        show(f"- {worded(warning)}")


def _figure(value: object) -> str:
    return "-" if value is None else f"{value:.3f}"
