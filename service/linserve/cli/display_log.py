"""The prediction log's answers, for people to read."""

from linserve.cli import display, display_rows
from linserve.cli.display import figure, span
from linserve.cli.terminal import show, show_table
from linserve.client.responses import Joined, LogState, Object, Performance


def started(log: LogState) -> None:
    show(f"The predictions of {log['model']} are logged, and kept for {log['days']:g} days.")


def joined(joined: Joined) -> None:
    show(f"Outcomes matched: {joined['matched']:,}. Unmatched: {joined['unmatched']:,}.")
    display.warnings(joined["warnings"])


def performance(answer: Performance) -> None:
    show(f"Predictions: {answer['n_predictions']:,}. With an outcome: {answer['n_outcomes']:,}.")
    if metrics := answer["metrics"]:
        if answer["version"]:
            show(f"Version {answer['version']} has scored them again.")
        display.main_figures(metrics)
    if (trial := answer["comparison"]) and trial["served"]:
        _trial(trial)
    if periods := answer["periods"]:
        show()
        headers = ["From (UTC)", "Score's drift", "Predictions", "Outcomes", "AUC", "Accuracy"]
        show_table(headers, map(_period, periods), n_texts=2)
    if drift := answer["drift"]:
        show(f"\nAgainst the training rows of version {drift['version']}:\n")
        display_rows.shifts(drift["score"], drift["columns"])
    display.warnings(answer["warnings"] + (metrics["warnings"] if metrics else []))


def _trial(trial: Object) -> None:
    show(f"\nAgainst what was served, on the {trial['n_rows']:,} rows that it never learnt:\n")
    rows = (
        [
            display.FIGURES[name],
            figure(trial["served"][name]),
            figure(trial["candidate"][name]),
            span(difference and difference["interval"]),
        ]
        for name, difference in trial["difference"].items()
    )
    show_table(["Figure", "Served", "This version", "95% interval of the gap"], rows)


def _period(period: Object) -> list[str]:
    metrics, drift = period["metrics"] or {}, period["drift"]
    return [
        period["start"][:16].replace("T", " "),
        drift["score"]["level"] if drift else "-",
        f"{period['n_predictions']:,}",
        f"{period['n_outcomes']:,}",
        figure(metrics.get("auc")),
        figure(metrics.get("accuracy")),
    ]
