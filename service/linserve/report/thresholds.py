"""The plot of what each threshold would cost."""

import numpy as np
from matplotlib.axes import Axes

from linserve.report.drawing import COLOURS, GUIDE, Chart, chart, legend
from linserve.use_cases.thresholds import Pricing

_DRAWN = np.arange(1, 200) / 200


def cost_chart(pricing: Pricing) -> Chart:
    drawn = list(map(pricing.cut, _DRAWN.tolist()))
    lines = {
        "Misses": [pricing.of_miss * cut.missed for cut in drawn],
        "False alarms": [pricing.of_false_alarm * cut.false_alarms for cut in drawn],
        "Both": [cut.cost for cut in drawn],
    }

    def draw(axes: Axes) -> None:
        colours = COLOURS[1], COLOURS[0], COLOURS[6]
        marks = [
            axes.plot(_DRAWN, line, color=colour)[0]
            for line, colour in zip(lines.values(), colours, strict=True)
        ]
        axes.axvline(pricing.own, **GUIDE)
        axes.set(xlabel="Threshold", ylabel="Cost", xlim=(0, 1), ylim=(0, None))
        legend(axes, marks, lines)

    caption = (
        f"On these rows the cost is least at about {pricing.cheapest:.2g}. The dashed "
        "line is this version's threshold."
    )
    return chart("Cost of each threshold", caption, draw)
