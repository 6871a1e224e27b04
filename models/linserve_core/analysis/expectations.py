"""What in the rows to score is unlike anything in training, and so may be a caller's slip."""

import math

import numpy as np

from linserve_core.data.columns import BLANK_LEVEL
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats

# Chance gives so many blanks less than one time in 10,000.
_SURPRISE = math.log(10_000)
_LEAST_RISE, _LEAST_USUAL = 0.25, 0.005


class Expectations:
    """The ranges and shares of blanks that one model's columns had in training."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._names = [number.name for number in encoder.numbers]
        ranges = np.reshape([number.plausible_range for number in encoder.numbers], (-1, 2))
        # Each is shaped as one row, which numpy then compares with them in half the time.
        self._lows, self._highs = np.ascontiguousarray(ranges.T[:, None])
        self._never_blank = {number.name for number in encoder.numbers if not number.blank_share}
        self.blank_shares = {n.name: n.blank_share for n in encoder.numbers} | {
            c.name: c.shares[c.indices[BLANK_LEVEL]] if BLANK_LEVEL in c.indices else 0
            for c in encoder.categories
        }

    def are_all_in_range(self, numbers: Floats) -> bool:
        """A blank is in no range."""
        # For one row, a search of the bytes takes a fraction of the time of `all`.
        return False not in (numbers >= self._lows).tobytes() + (numbers <= self._highs).tobytes()

    def out_of_range(self, numbers: Floats) -> dict[str, int]:
        """For each column that has any, how many of its values lie far beyond those learnt."""
        is_out = (numbers < self._lows) | (numbers > self._highs)
        if not is_out.any():
            return {}
        is_out[self._encoder.numbers.sentinel_cells(numbers)] = False
        counts = is_out.sum(axis=0)
        return {self._names[index]: int(counts[index]) for index in np.flatnonzero(counts)}

    def too_blank(self, blanks: dict[str, int], n_rows: int) -> list[str]:
        """The columns with far more blanks than in training, and numbers that had none there."""
        return [
            name
            for name, count in blanks.items()
            if name in self._never_blank
            or _is_surprising(count / n_rows, self.blank_shares[name], n_rows)
        ]


def _is_surprising(share: float, usual: float, n_rows: int) -> bool:
    usual = max(usual, _LEAST_USUAL)
    if share <= usual + _LEAST_RISE * (1 - usual):
        return False
    # Chernoff's bound on the binomial tail.
    divergence = share * math.log(share / usual)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - usual))
    return n_rows * divergence > _SURPRISE
