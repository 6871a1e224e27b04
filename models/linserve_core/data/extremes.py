"""The ends of a number column, and which of the values there lie far from the rest."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from linserve_core.data.labels import label_text
from linserve_core.records import Floats, Indices, Mask

_KEPT_AT_EACH_END = 1_024
_MOST_FAR, _VALUES_IN_TAIL = 1_000, 20
_FEWEST_OTHERS = 8
_MOST_CODES, _MOST_SHARE_CODED = 8, 0.3
_MOST_CAPPED, _MOST_SHARE_CAPPED = 3, 0.05
# How many times the span of the rest a value must stretch the column, and the most that is asked.
LEAST_STRETCH, _LEAST_STRETCH_OF_CODE, _SURE_STRETCH = 4, 2, 300
# A tail like the column's own leaves such a gap with a chance of about exp(−this).
_SURPRISE = 10
_ROUNDING = 1e-9
_USUAL_CODES = re.compile(
    r"-?(9+[6-9]|9{3,}\.9+|7{3,}|8{3,}|255|3276[78]|65535|214748364[78]|4294967295)"
)


@dataclass(frozen=True)
class Extremes:
    """A column's least and greatest distinct values. Those of two sets of rows add up."""

    values: Floats
    counts: Floats
    total: float
    """The count of all its values, those in between too."""

    @classmethod
    def of(cls, values: Floats, counts: Floats | None, total: float | None = None) -> Self:
        values = np.ascontiguousarray(values)
        is_kept = ~np.isnan(values)
        total = total or float(np.count_nonzero(is_kept) if counts is None else counts @ is_kept)
        # The ends of a few rows lie within those of all, so what is between them needn't be sorted.
        few = np.unique(values[:: math.isqrt(len(values) // (2 * _KEPT_AT_EACH_END)) + 1])
        if len(few := few[~np.isnan(few)]) > 2 * _KEPT_AT_EACH_END:
            is_kept = (values <= few[_KEPT_AT_EACH_END]) | (values >= few[-_KEPT_AT_EACH_END])
        if counts is None:
            distinct, repeats = np.unique(values.compress(is_kept), return_counts=True)
        else:
            distinct, codes = np.unique(values[is_kept], return_inverse=True)
            repeats = np.bincount(codes, counts[is_kept])
        between = slice(_KEPT_AT_EACH_END, -_KEPT_AT_EACH_END)
        return cls(
            np.delete(distinct, between), np.delete(repeats, between).astype(np.float64), total
        )

    def __add__(self, other: Self) -> Self:
        values, counts = np.append(self.values, other.values), np.append(self.counts, other.counts)
        return self.of(values, counts, self.total + other.total)

    def far(self, inner: tuple[float, float] | None = None, tail: float | None = None) -> Mask:
        """Which of the values a wide gap parts from the rest.

        Values are peeled off from the outside in, and the span of those left shrinks. In a tail of
        index ξ, the logarithm of the k-th shrinkage is exponential with mean ξ / k (Rényi, 1953),
        so the next few estimate ξ as Hill (1975) does, and a heavy tail needs a wider gap.

        Of rows that are gone, `inner` is their range and `tail` their ξ.
        """
        is_far = np.zeros(len(self.values), dtype=bool)
        if len(self.values) < 3:
            return is_far
        order = self._outermost_first(inner)
        inwards = self.values[order]
        spans = (np.maximum.accumulate(inwards[::-1]) - np.minimum.accumulate(inwards[::-1]))[::-1]
        stretches = -np.diff(np.log(spans[:-1]))
        most = _MOST_FAR
        if inner:
            most = min(most, int(((inwards < inner[0]) | (inwards > inner[1])).sum()))
        for last in np.flatnonzero(stretches[:most] >= np.log(_LEAST_STRETCH_OF_CODE))[::-1]:
            peeled, rest = order[: last + 1], order[last + 1 :]
            within = stretches[last + 1 :][: min(_VALUES_IN_TAIL, len(rest) // 3)]
            own_tail = np.mean(within * np.arange(1, len(within) + 1)) if len(within) else 1
            least = self._least_stretch(peeled, rest, tail or float(own_tail))
            is_spread = spans[last + 1] > _ROUNDING * abs(inwards[-1])
            if stretches[last] >= least and is_spread and self._are_few(peeled, rest):
                is_far[peeled] = True
                break
        return is_far

    def codes(self, is_far: Mask) -> Mask:
        """The far values that repeat, unless so many do that they are amounts in another unit."""
        is_repeated: Mask = is_far & (self.counts > 1)
        return is_repeated & bool(is_repeated.sum() <= _MOST_CODES)

    def _outermost_first(self, inner: tuple[float, float] | None) -> Indices:
        middle = np.arange((len(self.values) - 1) // 2, len(self.values) // 2 + 1)
        if inner:
            centre = inner[0] / 2 + inner[1] / 2
        elif len(self.values) == 2 * _KEPT_AT_EACH_END:
            centre = self.values[middle].mean()
        else:
            centre = self.values[middle[self.counts[middle].argmax()]]
        return np.argsort(-np.abs(self.values - centre), kind="stable")

    def _look_like_codes(self, peeled: Indices, rest: Indices) -> Mask:
        texts = map(label_text, self.values[peeled].tolist())
        is_usual = np.array([bool(_USUAL_CODES.fullmatch(text)) for text in texts])
        return is_usual | self._are_only_negatives(peeled, rest)

    def _are_only_negatives(self, peeled: Indices, rest: Indices) -> Mask:
        return (self.values[peeled] < 0) & bool(self.values[rest].min() >= 0)

    def _least_stretch(self, peeled: Indices, rest: Indices, tail: float) -> float:
        """As a logarithm. Several rows out there, or the look of a code, are evidence too."""
        is_code, n_rows = self._look_like_codes(peeled, rest)[-1], self.counts[peeled].sum()
        least = _LEAST_STRETCH_OF_CODE if is_code and n_rows > 1 else LEAST_STRETCH
        by_tail = _SURPRISE * tail / (3 if is_code else min(n_rows, 3))
        # No tail repeats 999999 among varied amounts, or reaches below 0 from above it.
        is_varied = len(rest) >= _VALUES_IN_TAIL and self.counts[rest].max() < self.total / 2
        if (is_code and n_rows > 2 and is_varied) or self._are_only_negatives(peeled, rest)[-1]:
            by_tail = 0
        return float(np.clip(by_tail, np.log(least), np.log(_SURE_STRETCH)))

    def _are_few(self, peeled: Indices, rest: Indices) -> bool:
        """Or else they are a second population, or the rest too few to say what is usual."""
        counts = self.counts[peeled]
        is_code = self.codes(np.isin(np.arange(len(self.values)), peeled))[peeled]
        unexplained = counts[is_code & ~self._look_like_codes(peeled, rest)].sum()
        return bool(
            self.total - counts.sum() - self.counts[rest].max() >= _FEWEST_OTHERS
            and unexplained <= _MOST_SHARE_CODED * self.total
            and counts[~is_code].sum() <= max(_MOST_CAPPED, _MOST_SHARE_CAPPED * self.total)
        )
