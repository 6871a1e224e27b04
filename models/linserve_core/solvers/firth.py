"""Firth's correction (Bias reduction of maximum likelihood estimates, 1993)."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, Design, Gram
from linserve_core.solvers.losses import Loss
from linserve_core.solvers.objective import Objective, Penalty

_COLUMNS_AT_ONCE = 64


class FirthObjective(Objective):
    """The binomial loss − ½·ln det(information)."""

    def __init__(self, design: Design, loss: Loss, free: Mask) -> None:
        super().__init__(design, loss, Penalty(), free)
        self.has_exact_hessian = False

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        try:
            factor = self._factor(point)
        except linalg.LinAlgError:
            return np.inf, np.zeros_like(point)
        value, gradient = super().value_and_gradient(point)
        weights = self.as_weights(point)
        for block, _, leverages in self._leverages(point, factor):
            # tanh(score / 2) / 2 is p − ½.
            pull = leverages[:, None] * np.tanh(block.times(weights) / 2) / 2
            gradient += self.as_vector(block.transposed_times(pull))
        return value - float(np.log(factor.diagonal()).sum()), gradient

    def hessian(self, point: Floats) -> Floats:
        """As if the leverages were fixed, when each adds to its row's weight."""
        gram, weights = Gram(self.design.width), self.as_weights(point)
        for block, variances, leverages in self._leverages(point, self._factor(point)):
            unweighted = self._loss.curvature(block.times(weights), block.classes).entry(0, 0)
            gram.add(block, variances + leverages * unweighted)
        return gram.total()[np.ix_(self.free, self.free)]

    def _factor(self, point: Floats) -> Floats:
        factor: Floats = linalg.cholesky(super().hessian(point), lower=True)
        return factor

    def _leverages(self, point: Floats, factor: Floats) -> Iterator[tuple[Block, Floats, Floats]]:
        """Each block, with its rows' weighted variances and their entries in the hat matrix."""
        whitening = np.zeros((self.design.width, len(factor)))
        whitening[self.free] = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True).T
        parts = np.array_split(whitening, len(factor) // _COLUMNS_AT_ONCE + 1, axis=1)
        for block, curvature in self.curvatures(point):
            lengths = sum(np.vecdot(white, white) for white in map(block.times, parts))
            variances = curvature.entry(0, 0)
            yield block, variances, variances * lengths
