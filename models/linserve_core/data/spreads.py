"""Where each number column lies and how far it spreads, whatever its size and offset."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from linserve_core.data.columns import Features, check_magnitudes, row_blocks
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.parallel import in_lanes
from linserve_core.records import Floats, Indices, Mask

# Values this close, such as 0.3 and 0.1 + 0.2, differ by rounding alone.
_ROUNDING = 4 * np.finfo(np.float64).eps
_ROWS_FOR_MEDIAN = 1_000
_ROWS_ABREAST = 32
_LEAST_LEFT = 1e-3
_MOST_DIGITS = 200


@dataclass(frozen=True)
class Spreads:
    """Each number's mean, deviation and ends. Those of two sets of rows add up."""

    weight: float
    centres: Floats
    """About the medians."""
    means: Floats
    scales: Floats
    """Standard deviations, once the blanks have taken the mean."""
    blank_shares: Floats
    lows: Floats
    highs: Floats
    """NaN where a column is all blank."""
    peaks: Floats | None = None
    """Each block's least and greatest values, which sample the tails. Sums drop them."""

    @classmethod
    def of(cls, features: Features, weights: Floats | None) -> Self:
        means, scales, is_sure, peaks = _in_one_pass(features, weights)
        lows, highs = np.fmin.reduce(peaks), np.fmax.reduce(peaks)
        blank_shares = np.zeros_like(means)
        if len(unsure := np.flatnonzero(~is_sure)):
            means[unsure], scales[unsure], blank_shares[unsure] = _moments(
                features, unsure, weights, lows[unsure], highs[unsure]
            )
        sample = features.numbers[:: len(features) // _ROWS_FOR_MEDIAN + 1]
        centres = np.median(np.where(np.isnan(sample), means, sample), axis=0)
        weight = len(features) if weights is None else float(weights.sum())
        return cls(weight, centres, means, scales, blank_shares, lows, highs, peaks)

    def __add__(self, other: Self) -> Self:
        weight = self.weight + other.weight
        own, theirs = (s.weight * (1 - s.blank_shares) / weight for s in (self, other))
        share = theirs / np.where(theirs, own + theirs, 1)
        gaps = other.means - self.means
        means = np.where(own, self.means + gaps * share, other.means)
        # No square is formed, since one could overflow.
        within = np.hypot(*(s.scales * np.sqrt(s.weight / weight) for s in (self, other)))
        scales = np.hypot(within, gaps * np.sqrt(own * share))
        is_rounding = np.abs(gaps) <= np.maximum(_ROUNDING * np.abs(means), 1 / MAX_MAGNITUDE)
        scales[(within == 0) & is_rounding] = 0
        blanks = (self.weight * self.blank_shares + other.weight * other.blank_shares) / weight
        centres = np.where(own >= theirs, self.centres, other.centres)
        ends = np.fmin(self.lows, other.lows), np.fmax(self.highs, other.highs)
        return type(self)(weight, centres, means, scales, np.where(own + theirs, blanks, 1), *ends)


@np.errstate(all="ignore")
def _in_one_pass(features: Features, weights: Floats | None) -> tuple[Floats, Floats, Mask, Floats]:
    """Means and deviations from plain sums, where those are accurate, and each block's ends."""

    def of_block(rows: slice) -> list[Floats]:
        numbers = features.numbers[rows]
        weighted = numbers if weights is None else numbers * weights[rows, None]
        # Rows are laid side by side, since numpy is slow down a narrow matrix.
        abreast = math.gcd(len(numbers), _ROWS_ABREAST) if numbers.flags.c_contiguous else 1
        width = numbers.shape[1]
        numbers, weighted = (
            own.reshape(len(own) // abreast, abreast * width) for own in (numbers, weighted)
        )
        by_column = [
            (np.add, np.ones(len(numbers)) @ weighted),
            (np.add, np.einsum("ij,ij->j", weighted, numbers)),
            (np.fmin, np.fmin.reduce(numbers)),
            (np.fmax, np.fmax.reduce(numbers)),
        ]
        return [across.reduce(own.reshape(abreast, width)) for across, own in by_column]

    blocks = row_blocks(len(features), features.width, in_multiples_of=_ROWS_ABREAST)
    lanes = in_lanes(lambda some: list(map(of_block, some)), blocks)
    totals, all_squares, lows, highs = np.stack(list(chain.from_iterable(lanes)), axis=1)
    total, squares = totals.sum(axis=0), all_squares.sum(axis=0)
    count = len(features) if weights is None else weights.sum()
    means, variances = total / count, squares / count - (total / count) ** 2
    is_sure = (variances > _LEAST_LEFT * means**2) & (np.abs(np.log10(variances)) < _MOST_DIGITS)
    return means, np.sqrt(variances), is_sure, np.vstack([lows, highs])


def _moments(
    features: Features, columns: Indices, weights: Floats | None, low: Floats, high: Floats
) -> tuple[Floats, Floats, Floats]:
    """Means, deviations and shares of blanks, whatever the columns' offsets and sizes."""
    check_magnitudes(np.array([low, high]))
    low, high = np.nan_to_num(low), np.nan_to_num(high)
    varies = high - low > np.maximum(_ROUNDING * np.maximum(-low, high), 1 / MAX_MAGNITUDE)
    span = np.where(varies, high - low, np.inf)

    # Summed on a scale of 0 to 1, where squares neither overflow nor cancel against an offset.
    blanks, filled, total, squares = np.zeros((4, len(low)))
    for rows in features.row_blocks():
        unit = (features.numbers[rows, columns] - low) / span
        own = np.ones(len(unit)) if weights is None else weights[rows]
        blank = np.isnan(unit)
        if blank.any():
            blanks += own @ blank
            filled += own @ ~blank
            unit[blank] = 0
        else:
            filled += own.sum()
        total += own @ unit
        squares += own @ np.square(unit, out=unit)
    mean = total / np.where(filled, filled, 1)
    deviation = np.sqrt(np.maximum(squares - total * mean, 0) / (filled + blanks))

    span[~varies] = 0
    return low + span * mean, span * deviation, blanks / (blanks + filled)
