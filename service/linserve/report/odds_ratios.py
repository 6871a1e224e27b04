"""Odds ratios for a step that suits each number, since one more dollar of income shows nothing."""

import math
from dataclasses import dataclass

import numpy as np

from linserve_core.analysis.coefficients import Coefficient
from linserve_core.features.encoder import Encoder
from linserve_core.records import Interval, finite_or_none


@dataclass(frozen=True)
class OddsRatio:
    coefficient: Coefficient
    step: float
    ratio: float | None
    interval: Interval | None


def steps_of(encoder: Encoder) -> dict[str, float]:
    """By term: the power of ten that is nearest to its standard deviation."""
    steps = {
        n.term_name: 10.0 ** round(math.log10(n.scale))
        for n in encoder.numbers
        if n.scale and not n.is_binary
    }
    of_pairs = {
        own.contribution: math.prod(steps.get(axis.column, 1) for axis in own.axes)
        for own in encoder.products
    }
    return steps | {term.name: of_pairs[term.column] for term in encoder.products.terms}


@np.errstate(over="ignore")
def odds_ratio(coefficient: Coefficient, step: float) -> OddsRatio:
    logs = [np.nan if coefficient.estimate is None else coefficient.estimate]
    ratio, *ends = np.exp(step * np.array([*logs, *(coefficient.interval or ())])).tolist()
    interval = ends if ends and math.isfinite(ends[1]) else None
    return OddsRatio(coefficient, step, finite_or_none(ratio), interval)
