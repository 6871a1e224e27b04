"""Curves over their data, pairs as heat maps, and a text's strongest words."""

import re
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num

from linserve.report.drawing import COLOURS, GREY, GUIDE, Chart, chart
from linserve.report.wording import named, number, shortened
from linserve.use_cases.effects import Effect, EffectAxis
from linserve_core.records import Floats, Label

_MOST_CHARTS = {"curve": 12, "pair": 6, "text": 4}
_SIZE, _MOST_TICKS, _WORDS_AT_EACH_END = (4.6, 3.5), 6, 9
_MONTHS = {0: "Jan", 59: "Mar", 120: "May", 181: "Jul", 243: "Sep", 304: "Nov"}
# A curve's last stretch is cut off if it is this many times as long as all the rest.
_FAR = 1.5
# So that an effect of next to nothing looks it.
_LEAST_REACH = 0.2


def shape_charts(effects: list[Effect], labels: list[Label]) -> tuple[list[Chart], int]:
    """The largest effects on these classes, and how many effects are not drawn."""
    draw, charts = {"curve": _curve, "pair": _pair, "text": _words}, []
    largest_first = sorted((own for own in effects if own.label in labels), key=_size, reverse=True)
    for type, most in _MOST_CHARTS.items():
        for effect in [own for own in largest_first if own.type == type][:most]:
            title = shortened(effect.name, 60) + (
                f", for {named(effect.label)}" if labels[1:] else ""
            )
            charts.append(draw[type](effect, title))
    return charts, len(effects) - len(charts)


def _size(effect: Effect) -> float:
    """About the variance that it gives the score."""
    squares = np.square(effect.values or [own.contribution for own in effect.words or ()])
    for axis in effect.axes:
        squares = np.array(axis.shares or [1 / len(axis.values)] * len(axis.values)) @ squares
    return float(squares.sum())


def _curve(effect: Effect, title: str) -> Chart:
    (axis,), heights = effect.axes, np.array(effect.values)
    places, is_date = _places(axis), axis.part is None and isinstance(axis.values[0], str)
    shown = np.ones(len(places), bool)
    for end, step in [(-1, -1), (0, 1)] * 2:
        kept = np.flatnonzero(shown)
        last = abs(places[kept[end]] - places[kept[end + step]])
        is_rare = (axis.shares or [1])[kept[end]] < 0.02
        shown[kept[end]] = not (is_rare and last > _FAR * (np.ptp(places[kept]) - last))
    # Knots lie closer where the rows do, so a share is set against the stretch that it covers.
    gaps = np.diff(places)
    spans = np.append(gaps, 0) + np.append(0, gaps) if axis.part != "weekday" else 1
    densities = np.array(axis.shares) / spans

    def draw(axes: Axes) -> None:
        axes.axhline(0, **GUIDE)
        style = "o" if axis.part == "weekday" else "-"
        axes.plot(places[shown], heights[shown], style, color=COLOURS[0])
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, -_LEAST_REACH) - (high - low) / 10, max(high, _LEAST_REACH))
        rug = axes.twinx()
        rug.fill_between(places[shown], densities[shown], color=GREY, linewidth=0, alpha=0.35)
        rug.set_ylim(0, 5 * densities[shown].max() or 1)
        rug.set_axis_off()
        if is_date:
            axes.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=_MOST_TICKS + 1))  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif axis.part == "season":
            axes.set_xticks(list(_MONTHS), _MONTHS.values())
        elif axis.part:
            step = 1 if axis.part == "weekday" else 3
            axes.set_xticks(places[::step], list(map(_tick, axis.values[::step])))
        axes.set(xlabel=_name(axis), ylabel="Change in the score")

    cut = "" if shown.all() else " A few far values are cut off."
    return chart(title, f"The grey shows how densely the training rows lie.{cut}", draw, _SIZE)


def _places(axis: EffectAxis) -> Floats:
    if axis.part == "weekday":
        return np.arange(float(len(axis.values)))
    if isinstance(axis.values[0], str):
        return date2num(np.array(axis.values, "datetime64[m]"))  # type: ignore[no-untyped-call]
    return np.array(axis.values)


def _pair(effect: Effect, title: str) -> Chart:
    heights, (first, second) = np.array(effect.values).T, effect.axes
    reach = max(np.abs(heights).max(), _LEAST_REACH)

    def draw(axes: Axes) -> None:
        cells = axes.pcolormesh(
            heights, cmap=colormaps["RdBu_r"].resampled(31), vmin=-reach, vmax=reach
        )
        bar = axes.figure.colorbar(cells, label="Change in the score")
        bar.solids.set_rasterized(False)  # type: ignore[union-attr]
        for side, axis in [(axes.xaxis, first), (axes.yaxis, second)]:
            _label(side, axis, _MOST_TICKS if side is axes.xaxis else 2 * _MOST_TICKS)
        axes.grid(False)

    return chart(
        title, "What the two add together, beyond their own effects.", draw, (_SIZE[0], 4.2)
    )


def _label(side: Axis, axis: EffectAxis, most: int) -> None:
    """A cell for each value, however far apart they lie."""
    is_level = isinstance(axis.values[0], str) and axis.part != "weekday"
    step = (
        1 if is_level and len(axis.values) <= 2 * most + 4 else -(-len(axis.values) // (most + 1))
    )
    ticks = list(map(_tick, axis.values[::step]))
    is_crowded = side.axis_name == "x" and sum(map(len, ticks)) > 20  # type: ignore[attr-defined]
    slanted: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    side.set_ticks(np.arange(len(axis.values))[::step] + 0.5, ticks, fontsize=10, **slanted)
    side.set_label_text(_name(axis))


def _words(effect: Effect, title: str) -> Chart:
    words = effect.words or []
    words = words[:_WORDS_AT_EACH_END] + words[_WORDS_AT_EACH_END:][-_WORDS_AT_EACH_END:]
    scores = [own.contribution for own in words]

    def draw(axes: Axes) -> None:
        axes.barh(range(len(words)), scores, color=[COLOURS[own > 0] for own in scores])
        axes.set_yticks(range(len(words)), [shortened(own.word, 16) for own in words])
        axes.invert_yaxis()
        axes.set_xlabel("Score of the word alone")

    caption = f"The words that speak most for {named(effect.label)}, and most against."
    return chart(title, caption, draw, (_SIZE[0], 4))


def _name(axis: EffectAxis) -> str:
    part = {"weekday": "weekday", "season": "day of the year", "hour": "hour"}.get(axis.part or "")
    return shortened(axis.column) + (f" ({part})" if part else "")


def _tick(value: float | str) -> str:
    return (
        shortened(re.sub(r"T\d\d:\d\d$", "", value), 14)
        if isinstance(value, str)
        else number(value)
    )
