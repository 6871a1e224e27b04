"""The least loss under each of many constraints, for about the cost of a few Hessians.

All the fits start where the full fit's quadratic puts them, and share each pass over the rows.
Each takes L-BFGS steps, with the full fit's covariance as its first guess at the curvature.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linserve_core.records import Floats, Indices
from linserve_core.solvers.derivatives import LossesAndGradients
from linserve_core.solvers.lbfgs import History
from linserve_core.solvers.linear_systems import invert_semidefinite
from linserve_core.solvers.objective import Objective

_MOST_PASSES, _STEPS_REMEMBERED = 25, 8
# Of the rise in the loss, or of 1 if that is less.
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Constraint:
    """That `matrix`, whose rows are orthonormal, times the weights at `indices` is 0."""

    indices: Indices
    matrix: Floats


class _Search:
    """One fit. `trial` is where it next wants the loss."""

    def __init__(self, constraint: Constraint, point: Floats, covariance: Floats) -> None:
        self._constraint, self._covariance = constraint, covariance
        spread = covariance[:, constraint.indices] @ constraint.matrix.T
        self._gain = spread @ invert_semidefinite(constraint.matrix @ spread[constraint.indices])
        self._point = self.trial = self._projected(point)
        self._value, self._gradient = np.inf, np.zeros_like(point)
        self._history = History(_STEPS_REMEMBERED)

    def accept(self, value: float, gradient: Floats, least: float) -> float | None:
        """Takes the loss at `trial`, and gives the minimum once that is known."""
        if not value <= self._value + _TOLERANCE / 10:
            self.trial = self._point + (self.trial - self._point) / 4
            return None
        self._history.add(self.trial - self._point, gradient - self._gradient)
        self._point, self._value, self._gradient = self.trial, value, gradient
        step = self._history.step(gradient, lambda own: self._projected(self._covariance @ own))
        self.trial, gain = self._point + step, -float(gradient @ step) / 2
        return value - gain if abs(gain) <= _TOLERANCE * max(value - least, 1) else None

    def _projected(self, vector: Floats) -> Floats:
        indices, matrix = self._constraint.indices, self._constraint.matrix
        vector = vector - self._gain @ (matrix @ vector[indices])
        # Under separation the covariance is so large that rounding would break the constraint.
        vector[indices] -= matrix.T @ (matrix @ vector[indices])
        return vector


@np.errstate(all="ignore")
def least_losses(
    likelihood: Objective,
    point: Floats,
    covariance: Floats,
    least: float,
    constraints: Sequence[Constraint],
) -> Floats:
    """From the `point` that has the `least` loss of all. NaN for a fit that doesn't settle."""
    searches = {index: _Search(own, point, covariance) for index, own in enumerate(constraints)}
    found = np.full(len(constraints), np.nan)
    for _ in range(_MOST_PASSES):
        if not (
            searches := {k: own for k, own in searches.items() if np.isfinite(own.trial).all()}
        ):
            break
        weights = np.stack([likelihood.as_weights(own.trial) for own in searches.values()], axis=1)
        sums = likelihood.design.sum(LossesAndGradients(likelihood.loss, weights))
        for (index, search), own in zip(list(searches.items()), sums, strict=True):
            value, gradient = likelihood.unpacked(own)
            if (minimum := search.accept(value, gradient, least)) is not None:
                found[index] = minimum
                del searches[index]
    return found
