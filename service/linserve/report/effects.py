"""The largest coefficients, on a scale where they can be compared."""

from matplotlib.axes import Axes

from linserve.report.drawing import COLOURS, GUIDE, Chart, chart
from linserve.report.wording import named, shortened
from linserve_core.analysis.coefficients import Coefficient
from linserve_core.features.encoder import Encoder
from linserve_core.records import Label

_MOST_TERMS = 15


def effect_chart(encoder: Encoder, label: Label, of_class: list[Coefficient]) -> Chart | None:
    """`of_class` is without the intercept."""
    scales = {term.name: term.scale for term in encoder.terms}
    # A curve's coefficient is only its straight part.
    curved = {grid.contribution for grid in encoder.smooths}
    effects = [
        (c.term, [scales.get(c.term, 1) * end for end in (c.estimate, *(c.interval or ()))])
        for c in of_class
        if c.estimate and c.term not in curved
    ]
    largest = sorted(effects, key=lambda effect: abs(effect[1][0]))[-_MOST_TERMS:]
    if not largest:
        return None

    def draw(axes: Axes) -> None:
        axes.axvline(0, **GUIDE)
        for index, (_, (effect, *interval)) in enumerate(largest):
            colour = COLOURS[effect > 0]
            axes.plot(interval, [index] * len(interval), color=colour)
            axes.plot(effect, index, "o", color=colour)
        axes.set_yticks(range(len(largest)), [shortened(effect[0]) for effect in largest])
        axes.set(xlabel="Change in the score", ylim=(-0.7, len(largest) - 0.3))

    caption = (
        "A level's coefficient, or the effect of one standard deviation more of a number. Those "
        f"on the right raise the score of {named(label)}."
    )
    return chart(f"Largest effects on {named(label)}", caption, draw, (6.4, 1 + len(largest) / 4))
