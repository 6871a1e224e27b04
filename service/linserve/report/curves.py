"""The charts of a version's metrics and of its fit."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from linserve.report.drawing import COLOURS, GUIDE, Chart, chart, legend
from linserve_core.metrics.results import Metrics
from linserve_core.model import FitSummary
from linserve_core.records import Label

_Line = tuple[Sequence[float], Sequence[float]]
_DIAGONAL = [0, 1], [0, 1]
_MOST_MARKED = 30


def largest_classes(metrics: Metrics, most: int) -> list[int]:
    """Their places, in order."""
    supports = [figures.support for figures in metrics.per_class]
    return sorted(sorted(range(len(supports)), key=lambda index: -supports[index])[:most])


def metric_charts(metrics: Metrics, only: str | None = None) -> list[Chart]:
    """Those that it has curves for, or `only` the one with this title."""
    shown = [metrics.classes[index] for index in largest_classes(metrics, len(COLOURS))]
    curves, total = metrics.curves, sum(figures.support for figures in metrics.per_class)
    shares = [f.support / total for f in metrics.per_class if f.label == metrics.positive]

    def of(
        title: str,
        caption: str,
        axis_names: tuple[str, str],
        of_classes: Sequence[Any],
        line: Callable[[Any], _Line],
        guide: _Line | None,
        **style: Any,
    ) -> list[Chart]:
        lines = {curve.label: line(curve) for curve in of_classes if curve.label in shown}
        if not lines or only not in (None, title):
            return []
        return [chart(title, caption, lambda a: _draw(a, axis_names, lines, guide, shown, style))]

    return [
        *of(
            "ROC curve",
            "What each threshold finds, against its false alarms. The dashed line is chance.",
            ("False positive rate", "True positive rate"),
            curves.roc,
            lambda curve: (curve.fpr, curve.tpr),
            _DIAGONAL,
        ),
        *of(
            "Precision-recall curve",
            "How often an alarm is right, as more of the class is found."
            + " The dashed line is chance." * len(shares),
            ("Recall", "Precision"),
            curves.precision_recall,
            lambda curve: ([0, *curve.recall], [*curve.precision[:1], *curve.precision]),
            ([0, 1], shares * 2) if shares else None,
            drawstyle="steps-pre",
        ),
        *of(
            "Calibration",
            "On the dashed line, a probability of 30% comes true three times in ten.",
            ("Predicted probability", "Observed share"),
            curves.calibration,
            lambda curve: (curve.predicted, curve.observed),
            _DIAGONAL,
            marker="o",
            markersize=4,
        ),
        *of(
            "Gains",
            "How much of the class is reached by taking the likeliest rows first. The dashed line "
            "takes them at random.",
            ("Share of rows taken", "Share of the class reached"),
            curves.gains,
            lambda curve: ([0, *curve.share], [0, *curve.gain]),
            _DIAGONAL,
        ),
    ]


def loss_chart(fit: FitSummary) -> Chart | None:
    def draw(axes: Axes) -> None:
        losses = fit.loss_history
        marker = "o" if len(losses) <= _MOST_MARKED else None
        axes.plot(range(1, len(losses) + 1), losses, color=COLOURS[0], marker=marker, markersize=4)
        axes.set(xlabel="Iteration", ylabel="Mean loss, with the penalty")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.ticklabel_format(axis="y", useOffset=False)

    caption = "The solver reached the least loss." if fit.converged else "It did not converge."
    return chart("Loss curve", caption, draw, (4.6, 3)) if fit.loss_history else None


def _draw(
    axes: Axes,
    axis_names: tuple[str, str],
    lines: dict[Label, _Line],
    guide: _Line | None,
    shown: list[Label],
    style: dict[str, Any],
) -> None:
    if guide:
        axes.plot(*guide, **GUIDE)
    marks = [
        axes.plot(*line, color=COLOURS[shown.index(label) if len(shown) > 2 else 0], **style)[0]
        for label, line in lines.items()
    ]
    axes.set(xlabel=axis_names[0], ylabel=axis_names[1], xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if len(shown) > 2:
        legend(axes, marks, lines)
