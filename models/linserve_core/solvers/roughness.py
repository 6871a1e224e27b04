"""The penalty of a curve or a surface: the inverse of how its heights are expected to vary.

Distance is counted in knots, which lie at quantiles, so a column's scale and skew don't matter.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np

from linserve_core.features.axes import Axis
from linserve_core.features.grids import Grid
from linserve_core.records import Floats

Texture = Literal["usual", "smooth", "rough"]
TEXTURES: tuple[Texture, ...] = get_args(Texture)


class Mix(NamedTuple):
    """The shares of three ways in which heights can vary along an axis."""

    steps: float
    """A random walk."""
    bends: float
    """An integrated random walk: the slope is a random walk."""
    bumps: float
    bump_width: float = 1
    """As a share of the axis."""


OF_CURVES: dict[Texture, Mix] = {
    "usual": Mix(0.5, 0.5, 0),
    "smooth": Mix(0.03, 0.97, 0),
    "rough": Mix(0.45, 0.05, 0.5, 0.02),
}
OF_SURFACES: dict[Texture, Mix] = {
    "usual": Mix(0.3, 0, 0.7, 0.08),
    "smooth": Mix(0.2, 0.7, 0.1, 0.2),
    "rough": Mix(0.3, 0, 0.7, 0.03),
}
# How much a curve may shift all rows alike, and a surface act as a curve of one of its axes.
_SMALL_LEVEL, _TINY = 0.02, 1e-6


def roughness(grid: Grid, texture: Texture, *, has_main_effects: bool) -> Floats:
    """A matrix S, under which an effect that moves the score by about 1 is typical."""
    level = 1 if has_main_effects else _SMALL_LEVEL
    mix = (OF_SURFACES if len(grid.axes) == 2 or grid.axes[0].cycle else OF_CURVES)[texture]
    first, *second = (
        np.linalg.inv(covariance(axis, own, mix) + level)
        for axis, own in zip(grid.axes, grid.margins, strict=True)
    )
    return np.asarray(np.kron(first, *second) if second else first, np.float64)


def covariance(axis: Axis, masses: Floats, mix: Mix) -> Floats:
    """Of the heights along one axis, about their mean over the rows, which fall as `masses`."""
    size, shares = axis.size, (masses + _TINY) / (masses + _TINY).sum()

    def standardised(own: Floats) -> Floats:
        centring = np.eye(size) - shares
        centred = centring @ own @ centring.T
        return centred / (shares @ centred.diagonal())

    if axis.levels or axis.cycle == "weekday" or size == 2:
        return standardised(np.eye(size))
    distances = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    slopes = np.tri(size - 1) - np.tri(size - 1).mean(axis=0)
    bends = np.tri(size, size - 1, -1) @ slopes
    if axis.cycle:
        # Round a circle, whose last knot is its first.
        angles = np.linspace(0, 2 * np.pi, size)
        bends = np.column_stack([np.sin(angles), np.cos(angles)])
        distances = np.sin(np.pi * distances / (size - 1)) * (size - 1) / np.pi
    reach = distances / (size * mix.bump_width)
    parts = -distances, bends @ bends.T, (1 + reach) * np.exp(-reach)
    return np.tensordot(mix[:3], list(map(standardised, parts)), 1) + _TINY * np.eye(size)
