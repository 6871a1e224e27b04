"""A loss summed over blocks of rows, with the penalty added once."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from linserve_core.records import Floats, Mask
from linserve_core.solvers import derivatives
from linserve_core.solvers.design import Design
from linserve_core.solvers.latest import LastResult, RecentHessian
from linserve_core.solvers.linear_systems import TINY
from linserve_core.solvers.losses import FocalLoss, Loss
from linserve_core.solvers.preconditioners import Preconditioner, pooled_blocks
from linserve_core.solvers.sufficient_statistics import EarlierLoss

# Past this many weights the Hessian costs more than the products with it that can replace it.
MAX_WEIGHTS_FOR_HESSIAN = 1_200
_FEW_WEIGHTS = 300
_FEW_SCORES = 20
_FLOAT32_RIDGE = 1e-5
_WELL_CONDITIONED_L2 = 0.1


@dataclass(frozen=True)
class Penalty:
    """The elastic net's two strengths, and whether they see the numbers standardised."""

    l2: float = 0
    l1: float = 0
    standardize: bool = True
    matrix: Any = None
    """A sparse S of terms × terms, which adds βᵀ·S·β / 2 for each score."""

    def __bool__(self) -> bool:
        return bool(self.l2 or self.l1 or self.matrix is not None)

    def adding(self, matrix: Any) -> "Penalty":
        if matrix is None or self.matrix is None:
            return self if matrix is None else replace(self, matrix=matrix)
        return replace(self, matrix=self.matrix + matrix)


class WarmStart:
    """The last loss, gradient and Hessian, shared by approximate fits of one loss to the same rows.

    An objective that is given one sums its Hessian in single precision.
    """

    def __init__(self) -> None:
        self.loss_and_gradient = LastResult[Floats]()
        self.hessian = RecentHessian()

    @property
    def point(self) -> Floats | None:
        """Where the loss was last summed, so that a fit from there needs no first pass."""
        return self.loss_and_gradient.key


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
        warm_start: WarmStart | None = None,
    ) -> None:
        self.design = design
        self.free = free
        self.loss = loss
        self._warm_start = warm_start
        self.is_penalised = bool(penalty)
        self.has_exact_hessian = not isinstance(loss, FocalLoss)
        intercepts = loss.start(design.class_totals)
        self._matrix = None if penalty.matrix is None else penalty.matrix[free][:, free]
        self._n_scores = len(intercepts)
        self._earlier = earlier and earlier.restricted(np.tile(free, self._n_scores))
        start = np.zeros((design.width, self._n_scores))
        start[0] = intercepts
        self.start = self.as_vector(start)

        factors = np.repeat(
            1 / design.encoder.penalty_sizes(penalty.standardize)[:, None], len(intercepts), 1
        )
        factors[0] = 0
        self.l2 = penalty.l2 * self.as_vector(factors) ** 2
        self.l1 = penalty.l1 * self.as_vector(factors)

        weakest = penalty.l2 * factors[1:].min(initial=1) ** 2
        least_l2 = weakest * design.n_rows / design.total_weight
        # A penalty keeps those products few, so they also win with few rows or many classes.
        has_cheaper_products = (least_l2 >= _WELL_CONDITIONED_L2 and not penalty.l1) and (
            start.size > max(design.n_rows, _FEW_WEIGHTS) or self._n_scores > _FEW_SCORES
        )
        # From private rows, each would cost a round of messages.
        self.is_wide = start.size > MAX_WEIGHTS_FOR_HESSIAN or (
            has_cheaper_products and not design.rows.is_private
        )

    def on_sample(self, design: Design) -> "Objective":
        """The same on a sample of the rows, with a Hessian in single precision."""
        sample = copy(self)
        sample.design, sample._warm_start = design, WarmStart()
        return sample

    def as_weights(self, point: Floats) -> Floats:
        """Terms × scores, the intercept first."""
        weights = np.zeros((self.design.width, self._n_scores))
        weights[self.free] = point.reshape(self._n_scores, -1).T
        return weights

    def as_vector(self, weights: Floats) -> Floats:
        return weights[self.free].T.ravel()

    def unpacked(self, sums: Floats) -> tuple[float, Floats]:
        """The loss and its gradient, from what `LossAndGradient` sums."""
        return float(sums[0]), self.as_vector(sums[1:].reshape(self.design.width, -1))

    def penalty(self, point: Floats) -> float:
        return float(point @ self._penalty_gradient(point) / 2 + self.l1 @ np.abs(point))

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        summed = partial(
            self.design.sum, derivatives.LossAndGradient(self.loss, self.as_weights(point))
        )
        sums = (
            self._warm_start.loss_and_gradient.at(point, summed) if self._warm_start else summed()
        )
        value, gradient = self.unpacked(sums)
        if self._earlier:
            earlier_value, slopes = self._earlier.value_and_gradient(self._centred(point))
            value, gradient = value + earlier_value, gradient + self._centred(slopes)
        of_penalty = self._penalty_gradient(point)
        value += float(point @ of_penalty / 2 + self.l1 @ np.abs(point))
        return value, gradient + of_penalty

    def hessian(self, point: Floats) -> Floats:
        is_rough = self._warm_start is not None
        wanted = derivatives.Hessian(self.loss, self.as_weights(point), self.free, is_rough)
        summed = partial(self.design.sum, wanted)
        hessian = (
            self._warm_start.hessian.at(point, summed).astype(np.float64)
            if self._warm_start
            else summed()
        )
        # Rounding in single precision must not leave it indefinite.
        added = self.l2 + is_rough * _FLOAT32_RIDGE * hessian.diagonal()
        hessian[np.diag_indices_from(hessian)] += added
        if self._matrix is not None:
            hessian += np.kron(np.eye(self._n_scores), self._matrix.toarray())
        return hessian + self._earlier.hessian(self._centred(point)) if self._earlier else hessian

    def hessian_diagonal(self, point: Floats) -> Floats:
        diagonal = self.design.sum(derivatives.HessianDiagonal(self.loss, self.as_weights(point)))
        of_earlier = self._earlier.hessian_diagonal(self._centred(point)) if self._earlier else 0
        of_matrix = 0 if self._matrix is None else np.tile(self._matrix.diagonal(), self._n_scores)
        return self.as_vector(diagonal) + self.l2 + of_matrix + of_earlier

    def preconditioner(self, point: Floats) -> Preconditioner:
        """Solves with something like the Hessian: its blocks for single scores, or its diagonal.

        What softmax's scores share is 0 at the start and at the minimum, and has so little
        curvature that it would slow the rest. So no step is given any of it.
        """
        solve = self._by_blocks(point) or self._by_diagonal(point)
        return lambda residual: self._centred(solve(self._centred(residual)))

    def hessian_times(self, point: Floats, direction: Floats) -> Floats:
        weights, change = self.as_weights(point), self.as_weights(direction)
        product = self.design.sum(derivatives.HessianProduct(self.loss, weights, change))
        of_earlier = (
            self._earlier.hessian_times(self._centred(point), direction) if self._earlier else 0
        )
        return self.as_vector(product) + self._penalty_gradient(direction) + of_earlier

    def _by_diagonal(self, point: Floats) -> Preconditioner:
        diagonal = np.maximum(self.hessian_diagonal(point), TINY)
        return lambda residual: residual / diagonal

    def _by_blocks(self, point: Floats) -> Preconditioner | None:
        """For few terms, or many correlated numbers, as in an embedding. Else None."""
        design, size = self.design, int(self.free.sum())
        is_dense = design.encoder.is_dense[1:].sum() > design.width / 2
        most = min(design.n_rows, MAX_WEIGHTS_FOR_HESSIAN * 2 if is_dense else _FEW_WEIGHTS)
        if self._n_scores == 1 or size > most or not self.l2.any() or self._earlier:
            return None
        weights = self.as_weights(point)
        sums = design.sum(derivatives.CurvatureSums(self.loss, weights))[self.free].T
        mean = design.sum(derivatives.MeanHessian(self.loss, weights))[np.ix_(self.free, self.free)]
        return pooled_blocks(sums, mean, self.l2[:size] + _FLOAT32_RIDGE * mean.diagonal())

    def _penalty_gradient(self, point: Floats) -> Floats:
        """The slope of the penalty's quadratic part."""
        if self._matrix is None:
            return self.l2 * point
        return self.l2 * point + (self._matrix @ point.reshape(self._n_scores, -1).T).T.ravel()

    def _centred(self, vector: Floats) -> Floats:
        """Softmax ignores what its scores share. The earlier loss does so only to within
        rounding, which would leave Newton's method a slope to follow for ever."""
        if self._n_scores == 1:
            return vector
        by_score = vector.reshape(self._n_scores, -1)
        centred: Floats = by_score - by_score.mean(axis=0)
        return centred.ravel()
