"""Losses as functions of each row's scores, with their derivatives. No linear algebra here."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from linserve_core.links import log_sigmoid, log_softmax
from linserve_core.records import Floats, Indices


@dataclass(frozen=True)
class Curvature:
    """Each row's second derivatives in its scores: diag(own) − shared · sharedᵀ."""

    own: Floats
    shared: Floats

    def diagonal(self) -> Floats:
        return self.own - self.shared**2

    def entry(self, first: int, second: int) -> Floats:
        coupling = -self.shared[:, first] * self.shared[:, second]
        return coupling + self.own[:, first] if first == second else coupling

    def times(self, changes: Floats) -> Floats:
        result: Floats = self.own * changes - self.shared * np.vecdot(self.shared, changes)[:, None]
        return result


class Loss(Protocol):
    def start(self, class_counts: Indices) -> Floats:
        """The best intercept for each score, when nothing else is known."""

    def value_and_slope(self, scores: Floats, classes: Indices) -> tuple[float, Floats]:
        """The loss summed over the rows, and its derivative in each score."""

    def curvature(self, scores: Floats) -> Curvature: ...


@dataclass(frozen=True)
class BinomialLoss:
    """One score: the log-odds of the class `target` against all the others."""

    target: int

    def start(self, class_counts: Indices) -> Floats:
        hits = class_counts[self.target]
        return np.array([np.log(hits / (class_counts.sum() - hits))])

    def value_and_slope(self, scores: Floats, classes: Indices) -> tuple[float, Floats]:
        sign = np.where(classes == self.target, 1.0, -1.0)[:, None]
        log_right = log_sigmoid(sign * scores)
        # expm1 keeps the slope exact where the row is all but certain.
        return -float(log_right.sum()), sign * np.expm1(log_right)

    def curvature(self, scores: Floats) -> Curvature:
        odds = np.exp(-np.abs(scores))
        return Curvature(odds / (1 + odds) ** 2, np.zeros_like(scores))


class SoftmaxLoss:
    """One score per class."""

    def start(self, class_counts: Indices) -> Floats:
        logs: Floats = np.log(class_counts)
        logs -= logs.mean()
        return logs

    def value_and_slope(self, scores: Floats, classes: Indices) -> tuple[float, Floats]:
        logs = log_softmax(scores)
        actual = np.arange(len(scores)), classes
        slope = np.exp(logs)
        slope[actual] = np.expm1(logs[actual])
        return -float(logs[actual].sum()), slope

    def curvature(self, scores: Floats) -> Curvature:
        probabilities = np.exp(log_softmax(scores))
        return Curvature(probabilities, probabilities)
