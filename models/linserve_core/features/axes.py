"""An axis: one column as weights on a few nodes, which is what curves and pairs are made of.

A number lies between two knots, and weighs on each by how near it is. These are the hat functions
of a linear spline. A category weighs 1 on its level. A blank weighs on no node.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Literal, Self

import numpy as np

from linserve_core.checks import are_distinct, rises, within
from linserve_core.features.base import Coded
from linserve_core.features.categorical import Categorical
from linserve_core.features.expression import Expression
from linserve_core.features.numeric import Numeric
from linserve_core.limits import MAX_MAGNITUDE, MAX_SCALE
from linserve_core.records import OPTIONAL, OPTIONAL_LIST, Floats, Indices, Interval, Record

Cycle = Literal["weekday", "season", "hour"]

# A date is days since 1 January 1970, which was a Thursday. Each cycle has a shift, a length in
# days, and a number of its own units in a day.
CYCLES: dict[Cycle, tuple[float, float, float]] = {
    "weekday": (3, 7, 1),
    "season": (0, 365.2425, 1),
    "hour": (0, 1, 24),
}

_MOST_KNOTS = 100
# With more rows, a search in each axis is quicker than comparing with every knot.
_FEW_ROWS = 50


class Axis(Record):
    """It has `knots`, or `levels`, or else one node whose weight is the number itself."""

    column: str
    index: int
    """The column's place among the model's numbers, or among its categories."""
    knots: list[float] = OPTIONAL_LIST
    """Beyond the two at the ends, a number counts as that end."""
    cycle: Cycle | None = OPTIONAL
    """For a date, the part that the knots are of: Monday is 0, as is 1 January or midnight."""
    levels: list[str] = OPTIONAL_LIST
    """The names of the category's terms that have a node."""
    terms: list[int] = OPTIONAL_LIST
    """The same, as indices among its terms."""
    n_terms: int | None = OPTIONAL
    """How many terms the category has."""
    sentinels: list[float] = OPTIONAL_LIST
    """The codes that count as blanks."""
    mean: float | None = OPTIONAL
    """With no knots, what a blank counts as."""
    range: Interval | None = OPTIONAL
    """With no knots, the least and the most that a number counts as."""

    @property
    def name(self) -> str:
        return f"{self.column} ({self.cycle})" if self.cycle else self.column

    @property
    def size(self) -> int:
        return len(self.knots or self.levels) or 1

    @classmethod
    def of_levels(cls, categories: Categorical, index: int, terms: Sequence[int]) -> Self:
        """With a node for each of these terms of a category."""
        names = (category := categories[index]).term_names
        levels, own = [names[term] for term in terms], list(terms)
        return cls(column=category.name, index=index, levels=levels, terms=own, n_terms=len(names))

    def is_sound(self, numbers: Numeric, categories: Categorical) -> bool:
        """Whether it can be read from a model's columns."""
        columns = categories if self.levels else numbers
        if not (0 <= self.index < len(columns) and columns[self.index].name == self.column):
            return False
        if self.levels:
            n_terms = len(categories[self.index].shares)
            fits = self.n_terms == n_terms and len(self.terms) == len(self.levels)
            are_terms = are_distinct(self.terms) and within(self.terms, 0, n_terms - 1)
            return fits and are_terms and not (self.knots or self.cycle)
        if not self.knots:
            ends = [self.mean or 0, *(self.range or [np.inf])]
            return self.mean is not None and not self.cycle and within(ends, -MAX_SCALE, MAX_SCALE)
        are_apart = 2 <= len(self.knots) <= _MOST_KNOTS and rises(self.knots)
        return are_apart and within(self.knots, -MAX_MAGNITUDE, MAX_MAGNITUDE)

    def expression(self) -> Callable[[Floats], Expression]:
        """A function that multiplies rows × nodes by a table, without writing out the nodes."""
        if self.levels:
            return self._looked_up
        value = Expression("numbers", np.array([self.index]))
        is_missing = Expression("is_blank", value)
        for sentinel in self.sentinels:
            is_missing = Expression("or", is_missing, Expression("equal", value, sentinel))
        if not self.knots:
            amount = is_missing.where(self.mean, value.clip(*self.range or ()))
            return lambda table: amount @ table
        if self.cycle:
            shift, length, units = CYCLES[self.cycle]
            days = Expression("floor", value) if self.cycle == "weekday" else value
            turns = Expression("floor", Expression("divide", days - -shift, length))
            value = (days - -shift - turns * length) * units
        # How far the number is through each gap. Clipped first, it can't overflow.
        along = value.clip(self.knots[:-1], self.knots[1:]) - self.knots[:-1]
        ramps = Expression("divide", along, np.diff(self.knots))
        return lambda table: is_missing.where(
            0.0, Expression("add", ramps @ np.diff(table, axis=0), table[0])
        )

    def _looked_up(self, table: Floats) -> Expression:
        of_terms = np.zeros(((self.n_terms or 0) + 1, table.shape[1]))
        of_terms[self.terms] = table
        return Expression("look_up", self.index, of_terms)


def in_cycle(days: Floats, cycle: Cycle) -> Floats:
    """A date's weekday, day of the year or hour."""
    shift, length, units = CYCLES[cycle]
    days = (np.floor(days) if cycle == "weekday" else days) + shift
    return (days - np.floor(days / length) * length) * units


class AxisReader:
    """Reads many axes at once, so that a single row stays quick.

    It gives slots × rows. An axis with knots has two slots, any other has one, and the last slot
    always weighs 1 on node 0, to stand in for the second axis of a curve.
    """

    def __init__(self, axes: Sequence[Axis]) -> None:
        hats = [axis for axis in axes if axis.knots]
        amounts = [axis for axis in axes if not (axis.knots or axis.levels)]
        levels = [axis for axis in axes if axis.levels]
        self._slots = {id(axis): [slot, slot + len(hats)] for slot, axis in enumerate(hats)}
        self._slots |= {id(a): [slot] for slot, a in enumerate(amounts + levels, 2 * len(hats))}
        self.n_slots = 2 * len(hats) + len(amounts) + len(levels) + 1

        numbers = hats + amounts
        self._columns = np.array([axis.index for axis in numbers], np.intp)
        self._sentinels = _padded([axis.sentinels for axis in numbers], np.nan).T[:, :, None]
        self._cycles = [(row, axis.cycle) for row, axis in enumerate(hats) if axis.cycle]
        ends = [(a.knots[0], a.knots[-1]) if a.knots else a.range for a in numbers]
        self._lows, self._highs = np.reshape(np.array(ends, float), (-1, 2, 1)).swapaxes(0, 1)
        self._means = np.array([axis.mean for axis in amounts], float)[:, None]
        self._inner_knots = _padded([axis.knots[1:-1] for axis in hats], np.inf)
        self._knots = np.array([knot for axis in hats for knot in axis.knots])
        self._gaps = np.diff(self._knots)
        self._first_knots = np.cumsum([0] + [axis.size for axis in hats])[:-1, None]

        self._categories = np.array([axis.index for axis in levels], np.intp)
        self._first_terms = np.cumsum([0] + [(a.n_terms or 0) + 1 for a in levels])[:, None]
        self._level_nodes = np.zeros(self._first_terms[-1], np.int32)
        self._level_weights = np.zeros(len(self._level_nodes))
        for axis, first in zip(levels, self._first_terms, strict=False):
            self._level_nodes[first + axis.terms] = np.arange(axis.size)
            self._level_weights[first + axis.terms] = 1

    def slots(self, axis: Axis) -> list[int]:
        return self._slots[id(axis)]

    def __call__(self, rows: Coded) -> tuple[Indices, Floats]:
        """The node of each slot, and the weight on it."""
        nodes = np.zeros((self.n_slots, len(rows)), np.int32)
        weights = np.empty(nodes.shape)
        weights[-1] = 1
        n_hats, end = len(self._first_knots), len(self._first_knots) + len(self._columns)
        if len(self._columns):
            values = rows.numbers.T[self._columns]
            is_filled = values == values
            for sentinels in self._sentinels:
                is_filled &= values != sentinels
            for row, cycle in self._cycles:
                values[row] = in_cycle(values[row], cycle)
            # Unlike a clip, these turn a blank into a number.
            np.fmin(np.fmax(values, self._lows, out=values), self._highs, out=values)
            if n_hats:
                nodes[:n_hats] = below = self._knots_below(values[:n_hats])
                nodes[n_hats : 2 * n_hats] = below + 1
                below += self._first_knots
                shares = (values[:n_hats] - self._knots[below]) / self._gaps[below]
                upper = np.multiply(shares, is_filled[:n_hats], out=weights[n_hats : 2 * n_hats])
                np.subtract(is_filled[:n_hats], upper, out=weights[:n_hats])
            if len(self._means):
                weights[2 * n_hats : end] = np.where(
                    is_filled[n_hats:], values[n_hats:], self._means
                )
        if len(self._categories):
            terms = rows.levels.T[self._categories] + self._first_terms[:-1]
            nodes[end:-1], weights[end:-1] = self._level_nodes[terms], self._level_weights[terms]
        return nodes, weights

    def _knots_below(self, values: Floats) -> Indices:
        if values.shape[1] <= _FEW_ROWS:
            return (values[:, :, None] >= self._inner_knots[:, None]).sum(axis=2)
        pairs = zip(self._inner_knots, values, strict=True)
        return np.array([knots.searchsorted(own, side="right") for knots, own in pairs])


def _padded(lists: list[list[float]], filler: float) -> Floats:
    columns = list(zip_longest(*lists, fillvalue=filler))
    return np.array(columns, float).reshape(len(columns), len(lists)).T.copy()
