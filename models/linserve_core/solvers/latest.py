"""Remembering the last result of a costly function of the weights."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from linserve_core.records import Floats

Result = TypeVar("Result")


class Latest(Generic[Result]):
    """One result, which stands until some weight has moved by more than `reach`."""

    def __init__(self, reach: float = 0) -> None:
        self._reach = reach
        self._kept: tuple[Floats, Result] | None = None

    def at(self, weights: Floats, compute: Callable[[], Result]) -> Result:
        """Neither the weights nor the result may be changed in place afterwards."""
        if self._kept is None or not np.abs(weights - self._kept[0]).max() <= self._reach:
            self._kept = weights, compute()
        return self._kept[1]
