"""A loss summed over blocks of rows, with the penalty added once."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, Gram
from linserve_core.solvers.design import Design
from linserve_core.solvers.linear_systems import TINY, invert_semidefinite
from linserve_core.solvers.losses import Curvature, FocalLoss, Loss
from linserve_core.solvers.sufficient_statistics import EarlierLoss

# Past this many weights the Hessian costs more than the products with it that can replace it.
MAX_WEIGHTS_FOR_HESSIAN = 1_200
_FEW_WEIGHTS = 300
_FEW_SCORES = 20
_ROUGHNESS = 1e-5
_CELLS_AT_ONCE = 2**18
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
    part, which has none at zero. `earlier` is the same loss on rows that are gone.
    """

    def __init__(
        self,
        design: Design,
        loss: Loss,
        penalty: Penalty,
        free: Mask,
        earlier: EarlierLoss | None = None,
    ) -> None:
        self.design = design
        self.free = free
        self._loss = loss
        self._is_rough = False
        self.is_penalised = bool(penalty)
        self.has_exact_hessian = not isinstance(loss, FocalLoss)
        intercepts = loss.start(design.class_totals)
        self._n_scores = len(intercepts)
        self._past = earlier and earlier.restricted(np.tile(free, self._n_scores))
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

    def roughly_on(self, design: Design) -> "Objective":
        """The same on other rows, with a Hessian in single precision."""
        rough = copy(self)
        rough.design, rough._is_rough = design, True
        return rough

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
        sums = self.design.sum(partial(self._loss_and_slopes, self.as_weights(point)))
        if self._past:
            value, gradient = self._past.value_and_gradient(self._centred(point))
            sums += np.append(value, self._centred(gradient))
        return float(sums[0]) + self.penalty(point), sums[1:] + self._l2 * point

    def estimated_gradient(self, point: Floats, batch: Block) -> Floats:
        """From a batch of rows that stands for them all."""
        slopes = self._loss_and_slopes(self.as_weights(point), batch)[1:]
        return slopes * (self.design.n_rows / len(batch)) + self._l2 * point

    def hessian(self, point: Floats) -> Floats:
        hessian = self.design.sum(partial(self._hessian_of_block, self.as_weights(point)))
        hessian = hessian.astype(np.float64, copy=False)
        # Rounding in single precision must not leave it indefinite.
        added = self._l2 + self._is_rough * _ROUGHNESS * hessian.diagonal()
        hessian[np.diag_indices_from(hessian)] += added
        return hessian + self._past.hessian(self._centred(point)) if self._past else hessian

    def hessian_diagonal(self, point: Floats) -> Floats:
        weights = self.as_weights(point)
        diagonal = self.design.sum(
            lambda block: block.squared().transposed_times(
                self.curvature(weights, block).diagonal()
            )
        )
        of_earlier = self._past.hessian_diagonal(self._centred(point)) if self._past else 0
        return self.as_vector(diagonal) + self._l2 + of_earlier

    def preconditioner(self, point: Floats) -> Callable[[Floats], Floats]:
        """Solves with something like the Hessian: its diagonal, or for many correlated numbers,
        as in an embedding, the mean of its blocks for single scores."""
        design, size = self.design, int(self.free.sum())
        is_dense = 2 * design.encoder.dense_width > design.width
        is_worth_it = 1 < self._n_scores <= _FEW_SCORES and size <= min(
            design.n_rows, MAX_WEIGHTS_FOR_HESSIAN * 2
        )
        if not (is_dense and is_worth_it and self._l2.any() and not self._past):
            diagonal = np.maximum(self.hessian_diagonal(point), TINY)
            return lambda residual: residual / diagonal
        weights = self.as_weights(point)

        def of_blocks(blocks: Iterable[Block]) -> Floats:
            gram = Gram(design.width)
            for block in blocks:
                curvatures = self.curvature(weights, block).diagonal().mean(axis=1)
                gram.add(block.in_single_precision(), np.maximum(curvatures, 0))
            return gram.total()

        mean = design.sum_in_turn(of_blocks)[np.ix_(self.free, self.free)]
        mean[np.diag_indices(size)] += self._l2[:size] + _ROUGHNESS * mean.diagonal()
        inverse = invert_semidefinite(mean)
        return lambda residual: (residual.reshape(-1, size) @ inverse).ravel()

    def hessian_times(self, point: Floats, direction: Floats) -> Floats:
        weights, change = self.as_weights(point), self.as_weights(direction)
        product = self.design.sum(
            lambda b: b.transposed_times(self.curvature(weights, b).times(b.times(change)))
        )
        of_earlier = self._past.hessian_times(self._centred(point), direction) if self._past else 0
        return self.as_vector(product) + self._l2 * direction + of_earlier

    def curvature(self, weights: Floats, block: Block) -> Curvature:
        curvature = self._loss.curvature(block.times(weights), block.classes)
        return curvature if block.weights is None else curvature.scaled(block.weights)

    def _centred(self, vector: Floats) -> Floats:
        """Softmax ignores what its scores share. The earlier loss does so only to within
        rounding, which would leave Newton's method a slope to follow for ever."""
        if self._n_scores == 1:
            return vector
        by_score = vector.reshape(self._n_scores, -1)
        centred: Floats = by_score - by_score.mean(axis=0)
        return centred.ravel()

    def _loss_and_slopes(self, weights: Floats, block: Block) -> Floats:
        losses, slopes = self._loss.values_and_slopes(block.times(weights), block.classes)
        gradient = self.as_vector(block.transposed_times(block.weighted(slopes)))
        return np.concatenate([[block.weighted(losses).sum()], gradient])

    def _hessian_of_block(self, weights: Floats, block: Block) -> Floats:
        curvature, size = self.curvature(weights, block), int(self.free.sum())
        if self._is_rough:
            block = block.in_single_precision()
        free = slice(None) if self.free.all() else self.free
        hessian = np.zeros((self._n_scores * size,) * 2, block.dense.dtype)
        if block.levels is None and curvature.outer:
            _add_outer_part(hessian, block.dense[:, free], curvature)
            curvature = Curvature(curvature.own)
        by_score = hessian.reshape(self._n_scores, size, self._n_scores, size)
        for first, second in combinations_with_replacement(range(self._n_scores), 2):
            if first == second or curvature.outer:
                gram = Gram(self.design.width)
                gram.add(block, curvature.entry(first, second))
                by_score[first, :, second] += gram.total()[free][:, free]
                by_score[second, :, first] = by_score[first, :, second].T
        return hessian


def _add_outer_part(hessian: Floats, terms: Floats, curvature: Curvature) -> None:
    """As one large product, which is quicker than a small one for each pair of scores."""
    size, at_once = len(hessian), _CELLS_AT_ONCE // len(hessian)
    for factors, vectors in curvature.outer:
        scaled = (vectors * np.sqrt(np.abs(factors))[:, None]).astype(terms.dtype)
        for sign in (1, -1):
            rows = np.flatnonzero(sign * factors > 0)
            for some in np.array_split(rows, len(rows) // at_once + 1) if len(rows) else ():
                spread = (scaled[some, :, None] * terms[some, None, :]).reshape(-1, size)
                (np.add if sign > 0 else np.subtract)(hessian, spread.T @ spread, out=hessian)
