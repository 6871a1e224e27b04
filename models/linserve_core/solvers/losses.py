"""Losses as functions of each row's scores, with their derivatives. No linear algebra here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from linserve_core.prediction import links
from linserve_core.records import Floats, Indices

# Where focal loss bends the wrong way, this share of the ordinary curvature stands in for it.
_LEAST_CURVATURE = 0.05
_TINY = 1e-150


@dataclass(frozen=True)
class Curvature:
    """Each row's second derivatives in its scores: diag(own) + Σ factor · vector · vectorᵀ."""

    own: Floats
    outer: tuple[tuple[Floats, Floats], ...] = ()
    """Pairs of a factor for each row, and a vector for each row."""

    def scaled(self, by: Floats) -> "Curvature":
        outer = tuple((factor * by, vector) for factor, vector in self.outer)
        return Curvature(self.own * by[:, None], outer)

    @cached_property
    def diagonal(self) -> Floats:
        return sum((factor[:, None] * vector**2 for factor, vector in self.outer), self.own)

    def entries(self, first: int | Indices, second: int | Indices) -> Floats:
        """For one pair of scores, or with a column for each of several."""
        own = self.own.T[first].T * (first == second)
        return sum(((f * vector.T[first] * vector.T[second]).T for f, vector in self.outer), own)

    def times(self, changes: Floats) -> Floats:
        product = self.own * changes
        for factor, vector in self.outer:
            # Unlike `vecdot`, as quick when the arrays are laid out score after score.
            product += vector * (factor * np.einsum("ij,ij->i", vector, changes))[:, None]
        return product


class Loss(ABC):
    """What a row costs, given its scores and its class."""

    @abstractmethod
    def start(self, class_totals: Floats) -> Floats:
        """An intercept for each score: the best one for log loss, when nothing else is known."""

    @abstractmethod
    def values_and_slopes(self, scores: Floats, classes: Indices) -> tuple[Floats, Floats]:
        """Each row's loss, and its derivative in each score."""

    @abstractmethod
    def curvature(self, scores: Floats, classes: Indices) -> Curvature:
        """Never negative, so that a Newton step goes downhill."""

    def targets(self, classes: Indices, n_classes: int) -> NDArray[Any]:
        """The classes as `slopes` takes them."""
        return classes

    def slopes(self, scores: Floats, targets: NDArray[Any]) -> Floats:
        """For a mini-batch, where each call to numpy costs more than its arithmetic."""
        return self.values_and_slopes(scores, targets)[1]


@dataclass(frozen=True)
class BinomialLoss(Loss):
    """One score: the log-odds of the class `target` against all the others."""

    target: int

    def start(self, class_totals: Floats) -> Floats:
        others = np.delete(class_totals, self.target).sum()
        return np.array([np.log(class_totals[self.target] / others)])

    def values_and_slopes(self, scores: Floats, classes: Indices) -> tuple[Floats, Floats]:
        # Written with no branch and no difference of near numbers: quick, and exact at any score.
        away = 1 - 2.0 * (classes == self.target)
        margin = away * scores[:, 0]
        odds = np.exp(-np.abs(margin))
        wrong = np.maximum(odds, margin > 0) / (1 + odds)
        return np.maximum(margin, 0) + np.log1p(odds), (away * wrong)[:, None]

    def curvature(self, scores: Floats, classes: Indices) -> Curvature:
        odds = np.exp(-np.abs(scores))
        return Curvature(odds / (1 + odds) ** 2)

    def targets(self, classes: Indices, n_classes: int) -> Floats:
        return (classes == self.target).astype(np.float64)[:, None]

    def slopes(self, scores: Floats, targets: Floats) -> Floats:
        return expit(scores) - targets


@dataclass(frozen=True)
class SoftmaxLoss(Loss):
    """One score per class."""

    def start(self, class_totals: Floats) -> Floats:
        logs: Floats = np.log(class_totals)
        logs -= logs.mean()
        return logs

    def values_and_slopes(self, scores: Floats, classes: Indices) -> tuple[Floats, Floats]:
        actual = np.arange(len(scores)), classes
        slope = scores - scores.max(axis=1, keepdims=True)
        own = slope[actual]
        totals = np.exp(slope, out=slope).sum(axis=1)
        slope /= totals[:, None]
        # Minus the others' sum, which stays exact where the row is all but certain.
        slope[actual] = 0
        slope[actual] = -slope.sum(axis=1)
        return np.log(totals) - own, slope

    def curvature(self, scores: Floats, classes: Indices) -> Curvature:
        probabilities = links.probabilities(scores, "softmax")
        return Curvature(probabilities, ((np.full(len(scores), -1.0), probabilities),))

    def targets(self, classes: Indices, n_classes: int) -> Floats:
        return np.eye(n_classes)[classes]

    def slopes(self, scores: Floats, targets: Floats) -> Floats:
        return links.probabilities(scores, "softmax") - targets


@dataclass(frozen=True)
class FocalLoss(Loss):
    """(1 − p)^γ · ℓ, where ℓ = −ln p is the log loss of the row's own class (Lin et al., 2017)."""

    log_loss: Loss
    gamma: float

    def start(self, class_totals: Floats) -> Floats:
        return self.log_loss.start(class_totals) / (1 + self.gamma)

    def values_and_slopes(self, scores: Floats, classes: Indices) -> tuple[Floats, Floats]:
        losses, slopes = self.log_loss.values_and_slopes(scores, classes)
        focus, odds, losses = self._parts(losses)
        rate = focus * (1 + self.gamma * losses * odds)
        return focus * losses, rate[:, None] * slopes

    def curvature(self, scores: Floats, classes: Indices) -> Curvature:
        """Exact, except for the badly misjudged rows that make this loss non-convex."""
        losses, slopes = self.log_loss.values_and_slopes(scores, classes)
        focus, odds, losses = self._parts(losses)
        # The first and second derivatives in ℓ.
        rate = focus * (1 + self.gamma * losses * odds)
        bend = focus * self.gamma * odds * (2 + losses * ((self.gamma - 1) * odds - 1))
        # At −rate · odds the curvature along the slope would be 0.
        bend = np.maximum(bend, (_LEAST_CURVATURE - 1) * rate * odds)
        ordinary = self.log_loss.curvature(scores, classes).scaled(rate)
        return Curvature(ordinary.own, (*ordinary.outer, (bend, slopes)))

    def _parts(self, losses: Floats) -> tuple[Floats, Floats, Floats]:
        """(1 − p)^γ, p / (1 − p), and ℓ kept from 0."""
        losses = np.maximum(losses, _TINY)
        doubt = -np.expm1(-losses)
        return doubt**self.gamma, np.exp(-losses) / doubt, losses


def plain_loss(n_classes: int) -> Loss:
    """The log loss of one fit to all the classes: with one score for two, or else by softmax."""
    return BinomialLoss(1) if n_classes == 2 else SoftmaxLoss()
