"""Features with a term for each node of one axis, or for each pair of nodes of two."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import product
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from linserve_core.checks import Rule, within
from linserve_core.features.axes import Axis, AxisReader
from linserve_core.features.base import Coded, FeatureKind
from linserve_core.features.expression import Expression
from linserve_core.limits import MAX_SCALE
from linserve_core.matrices.sparse import EvenMatrix
from linserve_core.records import Floats, Indices, Record

_ENTRIES_AT_ONCE = 2**17


class Grid(Record):
    """A term is the product of a row's weights on its nodes. The last axis runs fastest."""

    axes: Annotated[list[Axis], Field(min_length=1, max_length=2)]
    means: list[float]
    """Of each term, over the training rows."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return " × ".join(axis.name for axis in self.axes)

    @property
    def margins(self) -> list[Floats]:
        """For each axis, the `means` summed over the other."""
        means = np.reshape(self.means, self.shape)
        return [means] if means.ndim == 1 else [means.sum(axis=1), means.sum(axis=0)]

    @property
    def contribution(self) -> str:
        """What explanations call it: its column, or its pair."""
        return self.name if self.axes[1:] else self.axes[0].column


AnyGrid = TypeVar("AnyGrid", bound=Grid)


class GridKind(FeatureKind[AnyGrid]):
    """A row has at most four terms of a grid that aren't 0, and only those are worked out."""

    def entries(self, rows: Coded) -> tuple[Indices, Floats]:
        """Entries × rows of terms, and of their values."""
        reader, (firsts, seconds, strides, starts) = self._reader, self._layout
        nodes, weights = reader(rows)
        terms = nodes.take(firsts, axis=0) * strides[:, None]
        terms += nodes.take(seconds, axis=0)
        terms += starts[:, None]
        values = weights.take(firsts, axis=0)
        values *= weights.take(seconds, axis=0)
        return terms, values

    def transform(self, rows: Coded) -> EvenMatrix:
        n_entries = self._layout.shape[1]
        terms, values = np.empty((len(rows), n_entries), np.int32), np.empty((len(rows), n_entries))
        for some in self._runs(len(rows), 1):
            own_terms, own_values = self.entries(rows.take(some))
            terms[some], values[some] = own_terms.T, own_values.T
        return EvenMatrix(terms, values, sum(grid.size for grid in self))

    def scorer(self, weights: Floats) -> Callable[[Coded], Floats]:
        return partial(self._grid_scores, np.ascontiguousarray(weights))

    def contributions(self, rows: Coded, weights: Floats, explained: Indices) -> Floats:
        owners = {column: index for index, column in enumerate(self.columns)}
        parts = np.zeros((len(owners), len(rows)))
        terms, values = self.entries(rows)
        values *= weights[explained, terms]
        means = weights * np.array([term.mean for term in self.terms])
        start = 0
        for grid in self:
            of_average = means[:, start : start + grid.size].sum(axis=1)[explained]
            parts[owners[grid.contribution]] += values[self._layout[3] == start].sum(0) - of_average
            start += grid.size
        return parts.T

    def expressions(self, weights: Floats) -> Iterator[Expression]:
        known, n_scores = (
            {id(axis): axis.expression() for axis in self._axes.values()},
            len(weights),
        )
        for grid, own in zip(self, self.split(weights), strict=True):
            # The longer axis goes first, since the other costs the square of its length.
            order = np.argsort(np.negative(grid.shape), kind="stable")
            first, *others = (known[id(self._axes[repr(grid.axes[axis])])] for axis in order)
            table = own.transpose(*order + 1, 0)
            scores = first(table.reshape(len(table), -1))
            for second in others:
                # Rows × (second's nodes × scores), weighed by that axis and then added up.
                spread = second(np.repeat(np.eye(table.shape[1]), n_scores, axis=1))
                scores = (scores * spread) @ np.tile(np.eye(n_scores), (table.shape[1], 1))
            yield scores

    def split(self, weights: NDArray[Any]) -> list[NDArray[Any]]:
        """For each grid, scores × its axes."""
        parts = np.hsplit(weights, np.cumsum([grid.size for grid in self])[:-1])
        return [own.reshape(-1, *grid.shape) for grid, own in zip(self, parts, strict=False)]

    def rules(self, columns: list[str]) -> Iterator[Rule]:
        for grid in self:
            yield (
                len(grid.means) == grid.size and within(grid.means, -MAX_SCALE, MAX_SCALE),
                "a curve or a pair needs one of its `means` for each term",
            )

    def _grid_scores(self, weights: Floats, rows: Coded) -> Floats:
        runs = self._runs(len(rows), len(weights))
        if len(runs) > 1:
            return np.vstack([self._grid_scores(weights, rows.take(some)) for some in runs])
        terms, values = self.entries(rows)
        # Row by row, so that a row rounds alike in any batch.
        return np.vecdot(weights.take(terms.T, axis=1), np.ascontiguousarray(values.T)).T

    def _runs(self, n_rows: int, n_scores: int) -> list[slice]:
        size = max(_ENTRIES_AT_ONCE // (self._layout.shape[1] * n_scores), 64)
        return [slice(start, start + size) for start in range(0, n_rows, size)]

    @cached_property
    def _axes(self) -> dict[str, Axis]:
        """Each once, though several pairs may have it."""
        return {repr(axis): axis for grid in self for axis in grid.axes}

    @cached_property
    def _reader(self) -> AxisReader:
        return AxisReader(list(self._axes.values()))

    @cached_property
    def _layout(self) -> Any:
        """For each entry: its two slots, its grid's stride, and its grid's first term."""
        entries, start = [], 0
        for grid in self:
            slots = [self._reader.slots(self._axes[repr(axis)]) for axis in grid.axes]
            first, second = [*slots, [self._reader.n_slots - 1]][:2]
            entries += [(*own, grid.size // grid.shape[0], start) for own in product(first, second)]
            start += grid.size
        return np.array(entries, np.int32).T.copy()
