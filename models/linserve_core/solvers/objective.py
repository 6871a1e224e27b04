"""A loss summed over blocks of rows, with the penalty added once."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, Design, Gram
from linserve_core.solvers.losses import Curvature, Loss

# Past this many weights the Hessian costs more than the products with it that can replace it.
MAX_WEIGHTS_FOR_HESSIAN = 1_200
_FEW_WEIGHTS = 300
_FEW_SCORES = 20
_WELL_CONDITIONED_L2 = 0.1


class Objective:
    """Σ loss + l2/2·‖β‖², as a function of one vector: the free weights, score after score.

    The weights of the terms that aren't `free` are held at zero.
    """

    def __init__(self, design: Design, loss: Loss, l2: float, free: Mask) -> None:
        self._design = design
        self._loss = loss
        self._free = free
        intercepts = loss.start(design.class_counts)
        self._n_scores = len(intercepts)
        start = np.zeros((design.width, self._n_scores))
        # A penalty keeps those products few, so they also win with few rows or many classes.
        has_cheaper_products = l2 >= _WELL_CONDITIONED_L2 and (
            start.size > max(design.n_rows, _FEW_WEIGHTS) or self._n_scores > _FEW_SCORES
        )
        self.is_wide = start.size > MAX_WEIGHTS_FOR_HESSIAN or has_cheaper_products
        start[0] = intercepts
        self.start = self._as_vector(start)
        penalties = np.full_like(start, l2)
        penalties[0] = 0
        self._penalties = self._as_vector(penalties)

    def as_weights(self, point: Floats) -> Floats:
        """Terms × scores, the intercept first."""
        weights = np.zeros((self._design.width, self._n_scores))
        weights[self._free] = point.reshape(self._n_scores, -1).T
        return weights

    def penalty(self, point: Floats) -> float:
        return float(self._penalties @ point**2) / 2

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        weights = self.as_weights(point)
        value, gradient = 0.0, np.zeros_like(weights)
        for block in self._design:
            loss, slope = self._loss.value_and_slope(block.times(weights), block.classes)
            value += loss
            gradient += block.transposed_times(slope)
        return value + self.penalty(point), self._as_vector(gradient) + self._penalties * point

    def hessian(self, point: Floats) -> Floats:
        size = int(self._free.sum())
        free = np.ix_(self._free, self._free)
        pairs = combinations_with_replacement(range(self._n_scores), 2)
        grams = {pair: Gram(self._design.width) for pair in pairs}
        for block, curvature in self.curvatures(point):
            for pair, gram in grams.items():
                gram.add(block, curvature.entry(*pair))
        hessian = np.empty((self._n_scores, size, self._n_scores, size))
        for (first, second), gram in grams.items():
            hessian[first, :, second] = hessian[second, :, first] = gram.total()[free]
        return hessian.reshape(len(point), len(point)) + np.diag(self._penalties)

    def hessian_diagonal(self, point: Floats) -> Floats:
        diagonal = np.zeros((self._design.width, self._n_scores))
        for block, curvature in self.curvatures(point):
            diagonal += block.squared().transposed_times(curvature.diagonal())
        return self._as_vector(diagonal) + self._penalties

    def hessian_times(self, point: Floats, direction: Floats) -> Floats:
        change = self.as_weights(direction)
        product = np.zeros_like(change)
        for block, curvature in self.curvatures(point):
            product += block.transposed_times(curvature.times(block.times(change)))
        return self._as_vector(product) + self._penalties * direction

    def curvatures(self, point: Floats) -> Iterator[tuple[Block, Curvature]]:
        weights = self.as_weights(point)
        for block in self._design:
            yield block, self._loss.curvature(block.times(weights))

    def _as_vector(self, weights: Floats) -> Floats:
        return weights[self._free].T.ravel()
