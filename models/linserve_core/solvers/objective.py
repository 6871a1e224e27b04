"""A loss summed over blocks of rows, with the penalty added once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, Design, Gram
from linserve_core.solvers.losses import Curvature, FocalLoss, Loss

# Past this many weights the Hessian costs more than the products with it that can replace it.
MAX_WEIGHTS_FOR_HESSIAN = 1_200
_FEW_WEIGHTS = 300
_FEW_SCORES = 20
_WELL_CONDITIONED_L2 = 0.1


@dataclass(frozen=True)
class Penalty:
    l2: float = 0
    l1: float = 0
    standardize: bool = True

    def __bool__(self) -> bool:
        return bool(self.l2 or self.l1)


class Objective:
    """Σ weight·loss + l2/2·‖β‖² + l1·‖β‖₁, of one vector: the free weights, score after score.

    The weights of the terms that aren't `free` are held at zero. The derivatives leave out the l1
    part, which has none at zero.
    """

    def __init__(self, design: Design, loss: Loss, penalty: Penalty, free: Mask) -> None:
        self.design = design
        self.free = free
        self._loss = loss
        self.has_exact_hessian = not isinstance(loss, FocalLoss)
        intercepts = loss.start(design.class_totals)
        self._n_scores = len(intercepts)
        start = np.zeros((design.width, self._n_scores))
        start[0] = intercepts
        self.start = self.as_vector(start)

        factors = np.repeat(1 / design.term_sizes(penalty.standardize)[:, None], len(intercepts), 1)
        factors[0] = 0
        self._l2 = penalty.l2 * self.as_vector(factors) ** 2
        self.l1 = penalty.l1 * self.as_vector(factors)

        least_l2 = (
            penalty.l2 * factors[1:].min(initial=1) ** 2 * design.n_rows / design.total_weight
        )
        # A penalty keeps those products few, so they also win with few rows or many classes.
        has_cheaper_products = (least_l2 >= _WELL_CONDITIONED_L2 and not penalty.l1) and (
            start.size > max(design.n_rows, _FEW_WEIGHTS) or self._n_scores > _FEW_SCORES
        )
        self.is_wide = start.size > MAX_WEIGHTS_FOR_HESSIAN or has_cheaper_products

    def as_weights(self, point: Floats) -> Floats:
        """Terms × scores, the intercept first."""
        weights = np.zeros((self.design.width, self._n_scores))
        weights[self.free] = point.reshape(self._n_scores, -1).T
        return weights

    def as_vector(self, weights: Floats) -> Floats:
        return weights[self.free].T.ravel()

    def penalty(self, point: Floats) -> float:
        return float(self._l2 @ point**2 / 2 + self.l1 @ np.abs(point))

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self._sums(self.design, point)
        return value + self.penalty(point), gradient + self._l2 * point

    def estimated_gradient(self, point: Floats, batch: Block) -> Floats:
        """From a batch of rows that stands for them all."""
        return self._sums([batch], point)[1] * (self.design.n_rows / len(batch)) + self._l2 * point

    def hessian(self, point: Floats) -> Floats:
        size = int(self.free.sum())
        free = np.ix_(self.free, self.free)
        pairs = combinations_with_replacement(range(self._n_scores), 2)
        grams = {pair: Gram(self.design.width) for pair in pairs}
        for block, curvature in self.curvatures(point):
            for pair, gram in grams.items():
                gram.add(block, curvature.entry(*pair))
        hessian = np.empty((self._n_scores, size, self._n_scores, size))
        for (first, second), gram in grams.items():
            hessian[first, :, second] = hessian[second, :, first] = gram.total()[free]
        return hessian.reshape(len(point), len(point)) + np.diag(self._l2)

    def hessian_diagonal(self, point: Floats) -> Floats:
        diagonal = np.zeros((self.design.width, self._n_scores))
        for block, curvature in self.curvatures(point):
            diagonal += block.squared().transposed_times(curvature.diagonal())
        return self.as_vector(diagonal) + self._l2

    def hessian_times(self, point: Floats, direction: Floats) -> Floats:
        change = self.as_weights(direction)
        product = np.zeros_like(change)
        for block, curvature in self.curvatures(point):
            product += block.transposed_times(curvature.times(block.times(change)))
        return self.as_vector(product) + self._l2 * direction

    def curvatures(self, point: Floats) -> Iterator[tuple[Block, Curvature]]:
        weights = self.as_weights(point)
        for block in self.design:
            curvature = self._loss.curvature(block.times(weights), block.classes)
            yield block, curvature if block.weights is None else curvature.scaled(block.weights)

    def _sums(self, blocks: Iterable[Block], point: Floats) -> tuple[float, Floats]:
        weights = self.as_weights(point)
        value, gradient = 0.0, np.zeros_like(weights)
        for block in blocks:
            losses, slopes = self._loss.values_and_slopes(block.times(weights), block.classes)
            value += float(block.weighted(losses).sum())
            gradient += block.transposed_times(block.weighted(slopes))
        return value, self.as_vector(gradient)
