"""Curves that turn a model's log-odds into probabilities that can be taken at their word."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from linserve_core.prediction import links
from linserve_core.records import Array, Floats, Record


class Platt(Record):
    """A straight line in the log-odds."""

    method: Literal["platt"] = "platt"
    slope: float
    intercept: float

    @property
    def is_flat(self) -> bool:
        return self.slope == 0

    def corrected(self, log_odds: Floats) -> Floats:
        return self.slope * log_odds + self.intercept


class Isotonic(Record):
    """Probabilities joined by straight lines, and level beyond both ends."""

    method: Literal["isotonic"] = "isotonic"
    log_odds: Array
    probabilities: Array

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        is_paired = self.log_odds.shape == self.probabilities.shape == (self.log_odds.size or 1,)
        if not (is_paired and 0 < self.probabilities.min() <= self.probabilities.max() < 1):
            raise ValueError("not a calibration curve")
        return self

    @property
    def is_flat(self) -> bool:
        return bool(self.probabilities[0] == self.probabilities[-1])

    def corrected(self, log_odds: Floats) -> Floats:
        probabilities = np.interp(log_odds, self.log_odds, self.probabilities)
        return np.log(probabilities) - np.log1p(-probabilities)


class Calibrator(Record):
    """Corrects each class's probability by its own curve."""

    curves: list[Platt | Isotonic]
    """One for the second of two classes, or else one for each class."""

    @property
    def link(self) -> links.Link:
        return "sigmoid" if len(self.curves) == 1 else "one_vs_rest"

    def probabilities(self, class_log_odds: Floats) -> Floats:
        own = class_log_odds[:, -len(self.curves) :].T
        corrected = [curve.corrected(odds) for curve, odds in zip(self.curves, own, strict=True)]
        return links.probabilities(np.column_stack(corrected), self.link)
