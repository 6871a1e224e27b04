"""The training rows on a plane: of a model's two columns, or of LDA's discriminants."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from linserve.report.drawing import COLOURS, GREY, Chart, chart, legend
from linserve.report.wording import percent, shortened
from linserve.use_cases.describe import Version
from linserve_core.analysis.points import MOST_POINTS, Points
from linserve_core.errors import counted
from linserve_core.features.base import Coded
from linserve_core.model import Model
from linserve_core.records import Floats, Indices, Label, Mask

_SIZE = 4.6, 4.4
_GRID = 150
_MARKERS = "o^sDvPX*"
_LINES: list[Any] = list(product(["#1c2530", "#009e73", "#cc79a7"], ["solid", "dashed", "dotted"]))
_MOST_LEVELS_NAMED = 20
_JITTER = 0.3
# Points this many times further out than the middle 96% would squeeze the rest into a dot.
_FAR = 3


@dataclass(frozen=True)
class _Axis:
    name: str
    values: Floats
    levels: list[str] = field(default_factory=list)

    @property
    def limits(self) -> tuple[float, float]:
        if self.levels:
            return -0.499, len(self.levels) - 0.501
        low, high = np.percentile(self.values, [2, 98], method="nearest")
        reach = _FAR * (high - low) or np.inf
        near = self.values[(self.values >= low - reach) & (self.values <= high + reach)]
        margin = np.ptp(near) / 15 or abs(near[0]) / 15 or 1
        return near.min() - margin, near.max() + margin


def plane_charts(model: Model, points: Points, shown: list[int], version: Version) -> list[Chart]:
    """`shown` are the places of the classes that get a colour."""
    rows = counted(len(points.classes), "row")
    drawn = f"The points are {rows} of the {'latest batch' if version.parent else 'training table'}"
    if (
        version.metrics.batch or (version.metrics if version.parent else version)
    ).n_rows > MOST_POINTS:
        drawn += ", in which rare classes may have more than their share"
    if len(shown) < len(model.classes):
        drawn += ", with the smaller classes in grey"
    if points.is_held_out:
        drawn += ". The hollow ones were held out for the metrics, and then learnt too"
    charts = []
    if points.columns is not None:
        x, y = _column_axes(model, points.columns)
        caption = f"{drawn}. The shading is what the model answers.{_cropped(x, y)}"

        def draw(axes: Axes) -> None:
            _shade(axes, model, x, y, shown)
            legend(axes, *_scatter(axes, model, points, x, y, shown))

        charts.append(chart("Decision boundary", caption, draw, _SIZE))
    if points.projections is not None and model.discriminants:
        first, second = _discriminant_axes(model, points, points.projections, shown)
        charts.append(
            chart(
                "Discriminant plane",
                f"{drawn}. The axes are the directions that best part the classes. A unit is "
                f"one standard deviation within a class.{_cropped(first, second)}",
                lambda axes: legend(axes, *_scatter(axes, model, points, first, second, shown)),
                _SIZE,
            )
        )
    return charts


def boundaries_chart(models: dict[str, Model], points: Points) -> Chart:
    """Where each of these models of the same two columns changes its answer, by their names."""
    assert points.columns is not None
    first = next(iter(models.values()))
    x, y = _column_axes(first, points.columns)
    shown = sorted(np.argsort(-np.bincount(points.classes), kind="stable")[: len(COLOURS)].tolist())

    def draw(axes: Axes) -> None:
        marks, labels = _scatter(axes, first, points, x, y, shown)
        for (name, model), (colour, dashes) in zip(models.items(), _LINES, strict=False):
            grid, leads = _leads(model, x, y, shown[:1] if len(model.classes) == 2 else shown)
            for lead in leads.values():
                axes.contour(*grid, lead, [0], colors=[colour], linestyles=[dashes], linewidths=1.6)
            marks.append(Line2D([], [], color=colour, linestyle=dashes))
            labels.append(name)
        legend(axes, marks, labels)

    return chart("Decision boundaries", "", draw, _SIZE)


def _column_axes(model: Model, columns: Floats) -> list[_Axis]:
    levels: list[list[str]] = [[] for _ in model.encoder.numbers]
    levels += [category.term_names for category in model.encoder.categories]
    return list(map(_Axis, model.encoder.columns, columns.T, levels))


def _discriminant_axes(
    model: Model, points: Points, projections: Floats, shown: list[int]
) -> list[_Axis]:
    assert model.discriminants
    axes = [
        _Axis(f"Discriminant {index + 1} ({percent(model.discriminants.explained[index])})", values)
        for index, values in enumerate(projections.T)
    ]
    # With one discriminant, each class gets a line of its own.
    names = [shortened(model.classes[index]) for index in shown]
    lines = [shown.index(index) if index in shown else len(shown) for index in points.classes]
    names += ["(other)"] * (len(shown) < len(model.classes))
    return [*axes, _Axis("", np.array(lines, dtype=np.float64), names)][:2]


def _cropped(*axes: _Axis) -> str:
    is_out = np.any([(a.values < a.limits[0]) | (a.values > a.limits[1]) for a in axes], axis=0)
    return f" The plot leaves out {counted(int(is_out.sum()), 'far point')}." * bool(is_out.any())


def _shade(axes: Axes, model: Model, x: _Axis, y: _Axis, shown: list[int]) -> None:
    grid, leads = _leads(model, x, y, shown)
    for index, lead in leads.items():
        axes.contourf(*grid, lead, levels=[0, 3], colors=[COLOURS[shown.index(index)]], alpha=0.12)
        axes.contour(*grid, lead, levels=[0], colors=[GREY], linewidths=1)


def _leads(
    model: Model, x: _Axis, y: _Axis, shown: list[int]
) -> tuple[Sequence[Floats], dict[int, Floats]]:
    """A grid, and for each class that is answered somewhere on it, how far it leads the others.

    A lead passes through 0 smoothly, so its contour has none of the grid's steps.
    """
    grid = np.meshgrid(np.linspace(*x.limits, _GRID), np.linspace(*y.limits, _GRID))
    cells, count = np.column_stack([g.ravel() for g in grid]), len(model.encoder.numbers)
    levels: Indices = cells[:, count:].round().astype(np.intp)
    probabilities = model.predict_proba(Coded(cells[:, :count], levels))
    # Where two classes tie, the one that is answered must lead.
    probabilities[np.arange(len(cells)), model.decide(probabilities)] += 1e-9
    if model.positive_index is not None and model.threshold is not None:
        probabilities = probabilities + (model.threshold - 0.5) * np.where(
            np.arange(2) == model.positive_index, -1, 1
        )
    highest = np.sort(probabilities, axis=1)[:, -2:]
    leads = {
        index: (own - np.where(own == highest[:, 1], *highest.T)).reshape(_GRID, _GRID)
        for index, own in zip(shown, probabilities.T[shown], strict=True)
    }
    return grid, {index: lead for index, lead in leads.items() if lead.max() > 0}


def _scatter(
    axes: Axes, model: Model, points: Points, x: _Axis, y: _Axis, shown: list[int]
) -> tuple[list[Line2D], list[Label]]:
    """Gives the marks and the labels of a legend."""
    random, classes = np.random.RandomState(0), np.array(points.classes)
    indices = np.array(
        [
            a.values + bool(a.levels) * random.uniform(-_JITTER, _JITTER, len(classes))
            for a in (x, y)
        ]
    )
    size = 6 if len(classes) < 200 else 3.5
    style: dict[str, Any] = {"linestyle": "", "markersize": size, "alpha": 0.75}
    is_held = np.array(points.is_held_out or [False] * len(classes))

    def plot(rows: Mask, marker: str, colour: str) -> Line2D:
        own: Any = style | {"marker": marker, "color": colour}
        axes.plot(
            *indices[:, rows & is_held], markerfacecolor="white", **own | {"alpha": 1}, zorder=3
        )
        return axes.plot(*indices[:, rows & ~is_held], markeredgewidth=0, **own)[0]

    plot(~np.isin(classes, shown), ".", GREY)
    marks = list(map(plot, (classes == index for index in shown), _MARKERS, COLOURS))
    labels = [model.classes[index] for index in shown]
    if is_held.any():
        marks.append(Line2D([], [], marker="o", color=GREY, markerfacecolor="white", **style))
        labels.append("held out")
    axes.set(xlabel=shortened(x.name), ylabel=shortened(y.name), xlim=x.limits, ylim=y.limits)
    for own, axis in ((x, axes.xaxis), (y, axes.yaxis)):
        if own.levels:
            names = own.levels if len(own.levels) <= _MOST_LEVELS_NAMED else []
            axis.set_ticks(range(len(names)), [shortened(name, 14) for name in names])
    if x.levels:
        axes.tick_params(axis="x", labelrotation=30)
    return marks, labels
