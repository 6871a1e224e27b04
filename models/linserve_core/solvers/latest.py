"""Remembering the last result of a costly function of the weights."""

from collections.abc import Callable
from typing import Generic, TypeVar

import numpy as np

from linserve_core.records import Floats

Result = TypeVar("Result")

# A row's curvature changes by at most about this share when its score moves by as much.
_REACH = 0.1


class LastResult(Generic[Result]):
    """One result, with the weights that gave it as its `key`. Neither may be changed in place."""

    def __init__(self) -> None:
        self._kept: tuple[Floats, Result] | None = None

    @property
    def key(self) -> Floats | None:
        return None if self._kept is None else self._kept[0]

    def at(self, weights: Floats, compute: Callable[[], Result]) -> Result:
        if self._kept is None or not self._still_holds(weights, *self._kept):
            self._kept = weights, compute()
        return self._kept[1]

    def _still_holds(self, weights: Floats, before: Floats, result: Result) -> bool:
        return np.array_equal(weights, before)


class RecentHessian(LastResult[Floats]):
    """A Hessian, which serves until a weight or a typical row's score has moved far."""

    def _still_holds(self, weights: Floats, before: Floats, result: Floats) -> bool:
        move = weights - before
        is_near = move @ result @ move <= _REACH**2 * result.diagonal().max()
        return bool(is_near and np.abs(move).max() <= _REACH)
