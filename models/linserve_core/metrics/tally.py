"""How many rows of each of two classes got each probability, which settles every threshold."""

from functools import cache
from typing import Self

import numpy as np
from pydantic import model_validator

from linserve_core.records import Array, Floats, Mask, Record

_MOST_KEPT_EXACT = 10_000


class Tally(Record):
    """The weight of positive and of negative rows at each probability."""

    probabilities: Array
    """Distinct, and rising."""
    positives: Array
    negatives: Array
    is_rounded: bool = False

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        shapes = {self.probabilities.shape, self.positives.shape, self.negatives.shape}
        if shapes != {(self.probabilities.size,)}:
            raise ValueError("the tally's parts don't agree")
        return self

    @classmethod
    def exact(cls, probabilities: Floats, is_positive: Mask, weights: Floats) -> Self:
        distinct, codes = np.unique(probabilities, return_inverse=True)
        return cls(
            probabilities=distinct,
            positives=np.bincount(codes, weights * is_positive),
            negatives=np.bincount(codes, weights * ~is_positive),
        )

    def compacted(self) -> "Tally":
        """Small enough to store, and still exact at every threshold of three digits."""
        if len(self.probabilities) <= _MOST_KEPT_EXACT:
            return self
        below = np.searchsorted(_round_numbers(), self.probabilities, side="right") - 1
        indices, codes = np.unique(below, return_inverse=True)
        return Tally(
            probabilities=_round_numbers()[indices],
            positives=np.bincount(codes, self.positives),
            negatives=np.bincount(codes, self.negatives),
            is_rounded=True,
        )

    def nearest_threshold(self, wanted: float) -> float:
        """One at which the counts are exact."""
        if not self.is_rounded:
            return wanted
        return float(_round_numbers()[np.abs(_round_numbers() - wanted).argmin()])

    def confusion(self, threshold: float) -> Floats:
        """Actual × predicted, the negative class first."""
        cut = int(np.searchsorted(self.probabilities, threshold))
        rows = self.negatives, self.positives
        return np.array([[row[:cut].sum(), row[cut:].sum()] for row in rows])


@cache
def _round_numbers() -> Floats:
    """0, 1, and those of three significant digits from 0.000001, exactly as a user types them."""
    typed = (f"{digits}e{power}" for power in range(-8, -2) for digits in range(100, 1000))
    return np.array([0, *map(float, typed), 1])
