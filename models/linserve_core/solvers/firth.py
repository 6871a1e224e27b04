"""Firth's correction (Bias reduction of maximum likelihood estimates, 1993)."""

from dataclasses import replace

import numpy as np
import scipy
from scipy import linalg

from linserve_core.errors import LinserveError
from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, BlockSum
from linserve_core.solvers.derivatives import AtWeights
from linserve_core.solvers.design import Design
from linserve_core.solvers.latest import LastResult
from linserve_core.solvers.linear_systems import invert_semidefinite
from linserve_core.solvers.losses import Loss
from linserve_core.solvers.newton import minimise
from linserve_core.solvers.objective import Objective, Penalty
from linserve_core.solvers.solution import Minimum

_COLUMNS_AT_ONCE = 64
_NEWTON_STEPS = 25
_WEAK_L2 = 1e-4
_SAME_MINIMUM = 1e-9


class _Pull(AtWeights, BlockSum):
    """The correction's gradient, and below it the information, with each row's leverage added to
    its weight."""

    whitening: list[Floats]

    def of_block(self, block: Block) -> Floats:
        lengths = sum(
            np.einsum("ij,ij->i", white, white) for white in map(block.matrix.times, self.whitening)
        )
        scores = block.matrix.times(self.weights)
        unweighted = self.loss.curvature(scores, block.classes).entries(0, 0)
        variances = block.weighted(unweighted)
        leverages = variances * lengths
        # tanh(score / 2) / 2 is p − ½.
        pull = block.matrix.transposed_times(leverages[:, None] * np.tanh(scores / 2) / 2)
        return np.vstack([pull.T, block.matrix.gram(variances + leverages * unweighted)])


class FirthObjective(Objective):
    """The binomial loss − ½·ln det(information)."""

    def __init__(self, design: Design, loss: Loss, free: Mask) -> None:
        super().__init__(design, loss, Penalty(), free)
        self.has_exact_hessian = False
        self._latest = LastResult[tuple[float, Floats]]()

    def minimum(self) -> Minimum:
        """A far row can make a second minimum, so both a flat and a steep start are tried."""
        weak = Penalty(l2=_WEAK_L2 * self.design.total_weight / self.design.n_rows)
        steep = minimise(Objective(self.design, self.loss, weak, self.free), good_enough=1e-3).point
        starts = [s for s in (self.start, steep) if np.isfinite(self.value_and_gradient(s)[0])]
        if not starts:
            raise LinserveError(
                "invalid_option", "The weights are too unequal for `firth`. Use `l2` in its place."
            )
        first, *others = map(self._descend, starts)
        return next((m for m in others if m.values[-1] < first.values[-1] - _SAME_MINIMUM), first)

    def _descend(self, start: Floats) -> Minimum:
        first = minimise(self, start, most_steps=_NEWTON_STEPS)
        if len(first.values) <= _NEWTON_STEPS:
            return first
        # With the classes far apart that Hessian is poor, and BFGS learns the true one.
        inverse = invert_semidefinite(self.hessian(first.point))
        spread, axes = np.linalg.eigh(inverse)
        axes *= np.sqrt(np.abs(spread))

        def on_axes(position: Floats) -> tuple[float, Floats]:
            value, gradient = self.value_and_gradient(first.point + axes @ position)
            return value, gradient @ axes

        with np.errstate(over="ignore", invalid="ignore"):
            found = scipy.optimize.minimize(on_axes, np.zeros(len(start)), jac=True, tol=1e-8).x
        last = minimise(self, first.point + axes @ found, most_steps=_NEWTON_STEPS)
        return replace(last, values=first.values + last.values)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        try:
            correction, sums = self._correction(point)
        except (linalg.LinAlgError, ValueError):
            return np.inf, np.zeros_like(point)
        value, gradient = super().value_and_gradient(point)
        return value - correction, gradient + sums[0, self.free]

    def hessian(self, point: Floats) -> Floats:
        """As if the leverages were fixed."""
        return self._correction(point)[1][1:][np.ix_(self.free, self.free)]

    def _correction(self, point: Floats) -> tuple[float, Floats]:
        """½·ln det(information), and the sums of `_Pull`."""

        def compute() -> tuple[float, Floats]:
            factor = linalg.cholesky(Objective.hessian(self, point), lower=True)
            wanted = _Pull(self.loss, self.as_weights(point), self._whitening(factor))
            return float(np.log(factor.diagonal()).sum()), self.design.sum(wanted)

        return self._latest.at(point, compute)

    def _whitening(self, factor: Floats) -> list[Floats]:
        whitening = np.zeros((self.design.width, len(factor)))
        whitening[self.free] = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True).T
        return np.array_split(whitening, len(factor) // _COLUMNS_AT_ONCE + 1, axis=1)
