"""Sufficient statistics: the sums that stand for rows which are gone, and that new rows add to."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse, special

from linserve_core.features.encoder import EarlierRows, Encoder
from linserve_core.records import Floats, Mask
from linserve_core.solvers.class_pairs import ClassPairs
from linserve_core.solvers.linear_systems import solve_semidefinite

# Rounding, or an update by a plain quadratic, can leave a stored loss at 0 or below.
_LEAST_MEAN_LOSS = 1e-12


@dataclass(frozen=True)
class Moments:
    """All that LDA learns from rows."""

    totals: Floats
    means: Floats
    """Classes × terms; 0 for a class with no rows."""
    scatter: Floats
    """About the class means."""

    def __add__(self, other: Self) -> Self:
        """Chan, Golub and LeVeque's (1979) pairwise update, which loses no digits."""
        totals, gaps = self.totals + other.totals, other.means - self.means
        shares = other.totals / totals
        between = (gaps.T * (self.totals * shares)) @ gaps
        means = self.means + gaps * shares[:, None]
        return type(self)(totals, means, self.scatter + other.scatter + between)

    def mapped(self, terms: sparse.csr_array) -> Self:
        return type(self)(self.totals, self.means @ terms.T, terms @ self.scatter @ terms.T)


@dataclass(frozen=True)
class Quadratic:
    """A loss to second order, in weights w laid out score after score: c + b·w + w·H·w / 2."""

    constant: float
    linear: Floats
    curvature: Floats | ClassPairs
    """H, in the form that is stored."""

    @classmethod
    def about(
        cls, point: Floats, value: float, gradient: Floats, hessian: Floats | ClassPairs
    ) -> Self:
        pull = hessian @ point
        return cls(float(value - gradient @ point + point @ pull / 2), gradient - pull, hessian)

    @property
    def hessian(self) -> Floats:
        own = self.curvature
        return own.whole if isinstance(own, ClassPairs) else own

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.constant + other.constant, self.linear + other.linear, self.hessian + other.hessian
        )

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        pull = self.hessian @ point
        return float(self.constant + (self.linear + pull / 2) @ point), self.linear + pull

    def restricted(self, free: Mask) -> Self:
        """With the other weights held at 0."""
        return type(self)(self.constant, self.linear[free], self.hessian[np.ix_(free, free)])

    def mapped(self, terms: sparse.csr_array) -> Self:
        return type(self)(self.constant, terms @ self.linear, terms @ self.hessian @ terms.T)


@dataclass(frozen=True)
class EarlierLoss:
    """The log loss of rows that are gone, at any weights, from its expansion about their fit.

    The expansion itself would do only near that fit. Rows that are all but certain lose their
    curvature as the weights grow, and gain it as the boundary nears them. So the loss is taken to
    be that of many copies of one row, whose log-odds of error are quadratic in the weights. That
    has the same value, gradient and Hessian at the fit, and is convex.
    """

    expansion: Quadratic
    total_weight: float
    value: float
    gradient: Floats
    """At the fit, like `value`."""
    offset: float
    """gradient · the fit's weights, which unlike those weights holds under any recoding."""

    @classmethod
    def about(cls, point: Floats, expansion: Quadratic, total_weight: float) -> Self:
        value, gradient = expansion.value_and_gradient(point)
        return cls(expansion, total_weight, value, gradient, float(gradient @ point))

    def restricted(self, free: Mask) -> Self:
        expansion = self.expansion.restricted(free)
        return replace(self, expansion=expansion, gradient=self.gradient[free])

    def mapped(self, terms: sparse.csr_array) -> Self:
        each = sparse.block_diag([terms] * (len(self.gradient) // terms.shape[1]), format="csr")
        return replace(self, expansion=self.expansion.mapped(each), gradient=each @ self.gradient)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        log_odds, slopes = self._log_odds.value_and_gradient(point)
        rise = self._copies * (np.logaddexp(0, log_odds) - self._mean)
        return float(self.value + rise), self._copies * special.expit(log_odds) * slopes

    def hessian(self, point: Floats) -> Floats:
        rate, outer = self._curvature(point)
        return rate * self._log_odds.hessian + np.outer(outer, outer)

    def hessian_diagonal(self, point: Floats) -> Floats:
        rate, outer = self._curvature(point)
        return rate * self._log_odds.hessian.diagonal() + outer**2

    def hessian_times(self, point: Floats, direction: Floats) -> Floats:
        rate, outer = self._curvature(point)
        return rate * (self._log_odds.hessian @ direction) + outer * float(outer @ direction)

    def expanded(self, point: Floats) -> Quadratic:
        return Quadratic.about(point, *self.value_and_gradient(point), self.hessian(point))

    def _curvature(self, point: Floats) -> tuple[float, Floats]:
        """The Hessian is rate · that of the log-odds + outer · outerᵀ."""
        log_odds, slopes = self._log_odds.value_and_gradient(point)
        rate = self._copies * float(special.expit(log_odds))
        return rate, math.sqrt(rate * special.expit(-log_odds)) * slopes

    @property
    def _mean(self) -> float:
        return max(self.value / self.total_weight, _LEAST_MEAN_LOSS)

    @cached_property
    def _copies(self) -> float:
        """One for each row, or as many more as it takes to keep the log-odds convex."""
        decrement = self.gradient @ solve_semidefinite(self.expansion.hessian, self.gradient)
        # A sample's Hessian may lack a direction that the gradient has.
        fewest = min(float(decrement), self.total_weight) / math.expm1(self._mean)
        return max(self.total_weight, fewest)

    @cached_property
    def _log_odds(self) -> Quadratic:
        """The expansion, less the curvature that a row's loss has of itself, over its rate."""
        odds, own = math.expm1(self._mean), self.expansion
        rate = self._copies * odds / (1 + odds)
        bend = self.gradient / (self._copies * odds)
        constant = own.constant - self.value - self.offset**2 / (2 * self._copies * odds)
        return Quadratic(
            math.log(odds) + constant / rate,
            (own.linear + self.offset * bend) / rate,
            (own.hessian - np.outer(bend, self.gradient)) / rate,
        )


@dataclass(frozen=True)
class SufficientStatistics(EarlierRows):
    """All that an update needs of the rows that its parent learnt."""

    class_totals: Floats
    moments: Moments | None
    losses: list[EarlierLoss]
    """One, or for one-vs-rest one for each class; none for LDA."""
    approximation_error: float = 0
    """How much loss the updates so far may have cost, by trusting the quadratics too far."""
    signal_left: float = 1
    """The share of the earlier scores' spread that the updates so far have kept."""

    def on(self, encoder: Encoder) -> "SufficientStatistics":
        terms = encoder.term_map(self.encoder)
        return replace(
            self,
            encoder=encoder,
            moments=self.moments and self.moments.mapped(terms),
            losses=[loss.mapped(terms) for loss in self.losses],
        )

    def products(self) -> Floats:
        """Xᵀ·X under some positive row weights, which is enough to tell the terms' rank."""
        if moments := self.moments:
            return moments.scatter + (moments.means.T * moments.totals) @ moments.means
        width = self.encoder.width
        hessians = (loss.expansion.hessian for loss in self.losses)
        by_score = (own.reshape(2 * (len(own) // width, width)) for own in hessians)
        return sum((own.trace(axis1=0, axis2=2) for own in by_score), np.zeros((width, width)))
