"""What each threshold would cost, in misses and false alarms."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from linserve.report.drawing import COLOURS, GUIDE, Chart, chart, legend
from linserve_core.metrics.tally import Tally

_LISTED = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
_DRAWN = np.arange(1, 200) / 200


@dataclass(frozen=True)
class Cut:
    threshold: float
    is_own: bool
    flagged: float
    """The share of the rows that are predicted as positive."""
    found: float
    missed: float
    false_alarms: float
    precision: float | None
    recall: float | None
    cost: float


@dataclass(frozen=True)
class Costs:
    of_false_alarm: float
    of_miss: float

    def cut(self, tally: Tally, threshold: float, own: float | None = None) -> Cut:
        (passed, false_alarms), (missed, found) = tally.confusion(
            tally.nearest_threshold(threshold)
        ).tolist()
        flagged = found + false_alarms
        return Cut(
            threshold,
            is_own=threshold == own,
            flagged=flagged / (flagged + passed + missed),
            found=found,
            missed=missed,
            false_alarms=false_alarms,
            precision=found / flagged if flagged else None,
            recall=found / (found + missed) if found + missed else None,
            cost=self.of_false_alarm * false_alarms + self.of_miss * missed,
        )


def cuts(tally: Tally, own: float, cheapest: float, costs: Costs) -> list[Cut]:
    listed = sorted({*_LISTED, own, cheapest})
    return [costs.cut(tally, threshold, own) for threshold in listed]


def cost_chart(tally: Tally, own: float, cheapest: float, costs: Costs) -> Chart:
    drawn = [costs.cut(tally, threshold) for threshold in _DRAWN.tolist()]
    lines = {
        "Misses": [costs.of_miss * cut.missed for cut in drawn],
        "False alarms": [costs.of_false_alarm * cut.false_alarms for cut in drawn],
        "Both": [cut.cost for cut in drawn],
    }

    def draw(axes: Axes) -> None:
        colours = COLOURS[1], COLOURS[0], COLOURS[6]
        marks = [
            axes.plot(_DRAWN, line, color=colour)[0]
            for line, colour in zip(lines.values(), colours, strict=True)
        ]
        axes.axvline(own, **GUIDE)
        axes.set(xlabel="Threshold", ylabel="Cost", xlim=(0, 1), ylim=(0, None))
        legend(axes, marks, lines)

    caption = (
        f"On these rows the cost is least at about {cheapest:.2g}. The dashed "
        "line is this version's threshold."
    )
    return chart("Cost of each threshold", caption, draw)


def cheapest_threshold(tally: Tally, own: float, costs: Costs) -> float:
    """Of the version's own and those of two digits, from 0.00001 up."""
    typed = [float(f"{digits}e{power}") for power in range(-6, -1) for digits in range(10, 100)]
    return min([own, *typed], key=lambda t: (costs.cut(tally, t).cost, abs(t - own)))
