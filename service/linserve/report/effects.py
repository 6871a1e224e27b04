"""The largest coefficients, on a scale where they can be compared."""

import textwrap

from matplotlib.axes import Axes

from linserve.report.drawing import COLOURS, GUIDE, Chart, chart
from linserve.report.wording import named, shortened
from linserve_core.analysis.coefficients import Coefficient
from linserve_core.features.encoder import Encoder
from linserve_core.records import Label

_MOST_TERMS = 15
# Of a bell curve, in standard deviations.
_MEAN_DEVIATION = 0.8


def effect_chart(encoder: Encoder, label: Label, of_class: list[Coefficient]) -> Chart | None:
    """`of_class` is without the intercept."""
    terms = {term.name: term for term in encoder.terms}
    # A curve's coefficient is only its straight part.
    curved = {grid.contribution for grid in encoder.smooths}
    effects = [
        (c.term, [terms[c.term].scale * end for end in (c.estimate, *(c.interval or ()))])
        for c in of_class
        if c.estimate and c.term not in curved and not c.separated
    ]

    def size(effect: tuple[str, list[float]]) -> float:
        """About its mean over the rows, so that a level of a few rows doesn't lead."""
        term = terms[effect[0]]
        is_switch = term.role in ("flag", "level")
        return abs(effect[1][0]) * (
            2 * term.mean * (1 - term.mean) if is_switch else _MEAN_DEVIATION
        )

    largest = sorted(effects, key=size)[-_MOST_TERMS:]
    if not largest:
        return None

    # On two lines, since names that are cut short can come out the same.
    names = ["\n".join(textwrap.wrap(shortened(name, 44), 24)) for name, _ in largest]

    def draw(axes: Axes) -> None:
        axes.axvline(0, **GUIDE)
        for index, (_, (effect, *interval)) in enumerate(largest):
            colour = COLOURS[effect > 0]
            axes.plot(interval, [index] * len(interval), color=colour)
            axes.plot(effect, index, "o", color=colour)
        axes.set_yticks(range(len(largest)), names)
        axes.set(xlabel="Change in the score", ylim=(-0.7, len(largest) - 0.3))

    caption = (
        "A level's coefficient, or the effect of one standard deviation more of a number. Those "
        f"on the right raise the score of {named(label)}. The higher, the more they move it over "
        "all the rows."
    )
    return chart(
        f"Largest effects on {named(label)}",
        caption,
        draw,
        (4.6, 1 + len(largest) * (0.38 if "\n" in "".join(names) else 0.25)),
    )
