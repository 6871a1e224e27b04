"""Tests of a record's figures, for a model that comes from outside."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

Rule = tuple[bool, str]
"""Whether something holds, and what to say if it doesn't."""

_ROUNDING = 1e-6


def within(values: ArrayLike, low: float, high: float) -> bool:
    array = np.asarray(values, dtype=np.float64)
    return bool(((array >= low) & (array <= high)).all())


def are_shares(values: ArrayLike) -> bool:
    return within(values, 0, 1 + _ROUNDING)


def add_up(shares: ArrayLike) -> bool:
    return are_shares(shares) and abs(float(np.sum(shares)) - 1) < _ROUNDING


def rises(values: ArrayLike) -> bool:
    array = np.asarray(values)
    return bool((array[1:] > array[:-1]).all())


def are_distinct(values: Sequence[Hashable]) -> bool:
    return len(set(values)) == len(values)
