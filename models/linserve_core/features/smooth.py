"""Curves and surfaces: linear splines of one column or two, whose penalty keeps them smooth.

They are chosen with the labels in view, by `selection/structure.py`, and so learn nothing here.
"""

from functools import cached_property
from typing import Self

from linserve_core.data.dataset import Dataset
from linserve_core.features.base import Term
from linserve_core.features.grids import Grid, GridKind
from linserve_core.options import FitOptions


class Smooths(GridKind[Grid]):
    """A term's weight is the height of the curve, or of the surface, at its node."""

    @classmethod
    def learn(cls, dataset: Dataset, options: FitOptions) -> Self:
        return cls([])

    @cached_property
    def terms(self) -> list[Term]:
        return [
            Term(name, f"{name}[{node}]", "node", mean)
            for grid in self
            for name in [grid.contribution]
            for node, mean in enumerate(grid.means)
        ]
