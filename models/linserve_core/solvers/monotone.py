"""Holding effects to one direction, by a stiff penalty on each step that goes the other way.

A column's straight part, its curve and each of its surfaces are all held, so their sum is too,
whatever the other columns are. The penalty is that of Bollaerts, Eilers and van Mechelen (2006).
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats, Indices

_STIFFNESS, _MOST_ROUNDS = 1e5, 25


class Monotonicity:
    """`signs` has 1 for a column that must never lower the score, and −1 for never raise it."""

    def __init__(self, encoder: Encoder, signs: Mapping[str, int]) -> None:
        terms = enumerate(encoder.terms)
        self._slopes = {
            i: signs[t.column] for i, t in terms if t.role == "amount" and t.column in signs
        }
        self._runs = list(_runs(encoder, signs))
        identity = sparse.eye_array(encoder.width, format="csr")
        steps = [sign * identity[[term]] for term, sign in self._slopes.items()]
        steps += [identity[run[1:].ravel()] - identity[run[:-1].ravel()] for run in self._runs]
        self._steps = sparse.vstack(steps, format="csr")

    def fit(self, solve: Callable[[Any], Floats], total_weight: float) -> Floats:
        """`solve` gives one score's weights under a further penalty, or under none."""
        weights = solve(None)
        tried, is_held = set[bytes](), self._steps @ weights < 0
        while is_held.any() and is_held.tobytes() not in tried and len(tried) < _MOST_ROUNDS:
            tried.add(is_held.tobytes())
            held = self._steps[is_held]
            weights = solve(_STIFFNESS * total_weight * (held.T @ held))
            is_held = self._steps @ weights < 0
        return self._exactly(weights)

    def _exactly(self, weights: Floats) -> Floats:
        """Without the little that the penalty leaves of a wrong step."""
        weights = weights.copy()
        for term, sign in self._slopes.items():
            weights[term] = sign * max(sign * weights[term], 0)
        for run in self._runs:
            from_below = np.maximum.accumulate(weights[run])
            weights[run] = (from_below + np.minimum.accumulate(weights[run[::-1]])[::-1]) / 2
        return weights


def _runs(encoder: Encoder, signs: Mapping[str, int]) -> Iterator[Indices]:
    """Each curve's or surface's terms, laid out so that their weights must rise down the rows."""
    nodes = np.flatnonzero(encoder.has_role("node"))[None]
    for grid, (terms,) in zip(encoder.smooths, encoder.smooths.split(nodes), strict=False):
        for side, axis in enumerate(grid.axes):
            if axis.column in signs:
                yield terms.swapaxes(0, side)[:: signs[axis.column]]
