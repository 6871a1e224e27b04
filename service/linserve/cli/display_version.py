"""Versions, for people to read."""

from itertools import groupby

from linserve.cli import display
from linserve.cli.display import figure, number, span
from linserve.cli.remedies import as_text, with_flags
from linserve.cli.terminal import show, show_table
from linserve.client.responses import Entry, Object, Version

_MOST_IMPORTANT = 10


def new(version: Version) -> None:
    """What came of a training, an update or an import."""
    _heading(version)
    promotion = version["promotion"]
    if promotion and not (promotion["promoted"] and version["parent"]):
        show(with_flags(promotion["reason"]))
    _figures(version)
    _importance(version["importance"] or [], _MOST_IMPORTANT)
    display.warnings([own for own in version["warnings"] if own["code"] != "not_promoted"])


def in_full(version: Version) -> None:
    _heading(version)
    _figures(version)
    _importance(version["importance"] or [], None)
    for label, own in groupby(version["coefficients"], lambda c: c["class"]):
        show(f"\nCoefficients for the class {as_text(label)}:\n")
        _coefficients(list(own))
    if version["options"].keys() & {"flexible", "splines", "text", "dates", "monotone"}:
        show("\nAny curves, pairs and words add to these. `linserve report` draws them.")
    if tests := version["tests"]:
        show("\nLikelihood-ratio tests:\n")
        rows = ([t["column"], number(t["statistic"]), t["df"], _p_value(t)] for t in tests)
        show_table(["Column", "Chi-squared", "df", "p-value"], rows)
    display.warnings(version["warnings"])


def released(version: Version) -> None:
    show(f"Version {version['version']} of {version['model']} is live.")
    display.warnings([own for own in version["warnings"] if own["code"] == "breaks_callers"])


def entries(entries: list[Entry]) -> None:
    if not entries:
        show("There are no models yet. Make one with: linserve train NAME FILE --target COLUMN")
        return
    headers = ["Model", "Version", "Target", "Kind", "Stored (UTC)", "Rows", "AUC", "Accuracy"]
    show_table(headers, map(_entry, entries), n_texts=5)
    for entry in entries:
        if reason := _why_held_back(entry):
            show(f"\nVersion {entry['version']} of {entry['model']} was held back. {reason}")


def _entry(entry: Entry) -> list[str]:
    cells = [
        entry["model"],
        f"{entry['version']}{' (live)' * entry['live']}",
        entry.get("target") or "-",
        entry.get("kind", "damaged"),
        entry["created_at"][:16].replace("T", " "),
    ]
    if figures := entry.get("metrics"):
        cells += [f"{entry['n_rows']:,}", figure(figures["auc"]), figure(figures["accuracy"])]
    return cells


def _why_held_back(version: Entry | Version) -> str | None:
    promotion = version.get("promotion")
    is_held_back = promotion and not (promotion["promoted"] or version["live"])
    return promotion["reason"] if promotion and is_held_back else None


def _heading(version: Version) -> None:
    state = "is live" if version["live"] else "is stored, and not live"
    if _why_held_back(version):
        state = "was held back, and is not live"
    n_columns, target = len(version["inputs"]), version["target"]
    show(
        f"Version {version['version']} of {version['model']} {state}: {version['kind']} model"
        f"{f' of {target}' if target else ''}, on {version['n_rows']:,} rows and "
        f"{display.counted(n_columns, 'column')}."
    )


def _figures(version: Version) -> None:
    show()
    display.main_figures(version["metrics"])
    if batch := version["metrics"].get("batch"):
        show(
            f"\nOn this batch of {batch['n_rows']:,} alone, its parent had an AUC of "
            f"{figure(batch['auc'])} and an accuracy of {figure(batch['accuracy'])}."
        )


def _importance(columns: list[Object], most: int | None) -> None:
    if not columns:
        return
    show("\nThe columns that matter, by how far each moves a row's score:\n")
    listed = columns[:most]
    show_table(["Column", "Importance"], ([c["column"], figure(c["importance"])] for c in listed))
    if len(listed) < len(columns):
        show(f"`linserve show` lists {len(columns) - len(listed):,} more.")


def _coefficients(coefficients: list[Object]) -> None:
    headers = ["Term", "Estimate", "Odds ratio", "Its 95% interval", "p-value"]
    width = len(headers) if any(c["interval"] for c in coefficients) else 3
    rows = (
        [
            c["term"] + " (not finite)" * c.get("separated", False),
            number(c["estimate"]),
            number(c["odds_ratio"]),
            span(c["odds_ratio_interval"], number),
            _p_value(c),
        ][:width]
        for c in coefficients
    )
    show_table(headers[:width], rows)


def _p_value(tested: Object) -> str:
    value = tested["p_value"]
    return "<0.001" if value is not None and value < 0.001 else figure(value)
