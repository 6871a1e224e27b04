"""Laying an axis over a column: knots at its quantiles, or nodes for its commonest levels."""

import math

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.features.axes import Axis, Cycle, in_cycle
from linserve_core.features.categorical import Categorical
from linserve_core.features.encoder import Encoder
from linserve_core.features.numeric import NumberEncoding
from linserve_core.records import Floats

_CYCLE_KNOTS: dict[Cycle, tuple[float, int]] = {
    "weekday": (6, 7),
    "season": (365.2425, 25),
    "hour": (24, 25),
}
# With less than this, a cycle can't be told from the trend.
_LEAST_DAYS: dict[Cycle, float] = {"weekday": 14, "season": 500, "hour": 2}
_LEAST_GAP, _TAIL_DENSITY = 1e-200, 0.6


def column_axes(encoder: Encoder, features: Features, n_nodes: int) -> list[Axis]:
    """For each number, part of a date and category that varies. A vector's elements get none."""
    axes: list[Axis | None] = []
    for index, (number, values) in enumerate(
        zip(encoder.numbers, features.amounts().numbers.T, strict=True)
    ):
        if number.element is None and (axis := _number_axis(number, index, values, n_nodes)):
            axes += [axis, *(_cycle_axes(axis, values, n_nodes) if number.is_date else ())]
    axes += [
        _level_axis(encoder.categories, index, n_nodes) for index in range(len(encoder.categories))
    ]
    return list(filter(None, axes))


def _number_axis(number: NumberEncoding, index: int, values: Floats, n_knots: int) -> Axis | None:
    """None for a constant. `values` have a blank for each sentinel."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) > n_knots:
        # A value that many rows share, such as 0, must not use up the knots of the others.
        masses = counts.astype(np.float64)
        for _ in range(4):
            masses = np.minimum(counts, masses.sum() / (n_knots - 1))
        middles = masses.cumsum() - masses / 2
        # Closer in the tails, where a share of the rows covers a long stretch.
        evenly = np.linspace(0, 1, n_knots)
        shares = evenly + _TAIL_DENSITY * ((1 - np.cos(np.pi * evenly)) / 2 - evenly)
        wanted = middles[0] + (middles[-1] - middles[0]) * shares
        distinct = distinct[
            np.unique(np.interp(wanted, middles, np.arange(len(masses))).round()).astype(int)
        ]
    if len(distinct) < 2 or np.diff(distinct).min() < _LEAST_GAP:
        return None
    return Axis(column=number.name, index=index, knots=_rounded(distinct), sentinels=number.codes)


def _cycle_axes(trend: Axis, days: Floats, most_knots: int) -> list[Axis]:
    """The parts of a date that vary, over a time long enough to show them."""
    days, axes = days[~np.isnan(days)], []
    for cycle, (end, n_knots) in _CYCLE_KNOTS.items():
        if np.ptp(days) >= _LEAST_DAYS[cycle] and np.ptp(in_cycle(days, cycle)) > 0:
            knots = np.linspace(0, end, n_knots if most_knots > 16 else min(n_knots, 13))
            axes.append(trend.model_copy(update={"cycle": cycle, "knots": knots.tolist()}))
    return axes


def _level_axis(categories: Categorical, index: int, n_nodes: int) -> Axis | None:
    """None for a constant."""
    commonest = np.argsort(np.negative(categories[index].shares), kind="stable")[:n_nodes]
    return (
        Axis.of_levels(categories, index, sorted(commonest.tolist()))
        if commonest[1:].size
        else None
    )


def _rounded(knots: Floats) -> list[float]:
    """To about two digits of the gap beside each, since a knot is one row's own value."""
    gaps = np.diff(knots)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    pairs = zip(knots.tolist(), nearest.tolist(), strict=True)
    return [round(knot, 1 - math.floor(math.log10(gap))) for knot, gap in pairs]
