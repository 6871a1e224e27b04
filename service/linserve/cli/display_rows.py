"""What a version makes of posted rows, for people to read."""

from linserve.cli import display
from linserve.cli.display import figure, number, span
from linserve.cli.remedies import as_text
from linserve.cli.terminal import show, show_table
from linserve.client.responses import Drift, Explanations, Match, Object

_MOST_ROWS, _MOST_REASONS = 20, 3


def explanations(answer: Explanations) -> None:
    explained = answer["explanations"]
    names = answer.get("ids") or range(1, len(explained) + 1)
    rows = (
        [
            name,
            as_text(own["prediction"]),
            f"{own['probability']:.3f} of {as_text(own['class'])}",
            ", ".join(map(_reason, own["contributions"][:_MOST_REASONS])),
        ]
        for name, own in zip(names, explained[:_MOST_ROWS], strict=False)
    )
    show_table(["Row", "Answer", "Probability", "Main reasons"], rows, n_texts=4)
    show("\nA reason above 0 raises that probability. --output saves every row and reason as CSV.")
    if len(explained) > _MOST_ROWS:
        show(f"These are the first {_MOST_ROWS} of {len(explained):,} rows.")
    display.warnings(answer["warnings"])


def drift(drift: Drift) -> None:
    rows = display.counted(drift["n_rows"], "row")
    show(f"{rows}, against the training rows of version {drift['version']}:\n")
    shifts(drift["score"], drift["columns"])
    display.warnings(drift["warnings"])


def shifts(score: Object, columns: list[Object]) -> None:
    """The drift of the score, and then of each column."""
    named = [(f"(score of {as_text(score['class'])})", score)]
    named += [(own["column"], own) for own in columns]
    rows = ([name, own["level"], figure(own["psi"]), figure(own["chance"])] for name, own in named)
    show_table(["Column", "Drift", "PSI", "By chance, up to"], rows, n_texts=2)


def match(match: Match) -> None:
    show(
        f"Paired {len(match['pairs']):,} of the {match['n_treated']:,} treated rows, from "
        f"{match['n_controls']:,} controls. --json lists the pairs."
    )
    if effect := match["effect"]:
        interval = span(effect["interval"], number)
        show(
            f"Over {effect['n_pairs']:,} pairs, the treated row's {effect['outcome']} less its "
            f"control's is {number(effect['estimate'])} on average"
            f"{f' (95% interval {interval})' if interval else ''}."
        )
    show("\nThe gaps between the groups, in standard deviations. Under 0.1 is balanced.\n")
    rows = (
        [own["term"], figure(own["before"]["smd"]), figure(own["after"]["smd"])]
        for own in match["balance"]
    )
    show_table(["Term", "Before", "After"], rows)
    display.warnings(match["warnings"])


def _reason(part: Object) -> str:
    value = part["value"]
    is_shown = isinstance(value, float | int | str) and "words" not in part
    shown = f"={value if isinstance(value, str) else f'{value:.10g}'}" if is_shown else ""
    return f"{part['column']}{shown} ({part['contribution']:+.2f})"
