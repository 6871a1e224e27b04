"""Limited-memory BFGS (Nocedal and Wright, ch. 7), for far more weights than a Hessian can hold."""

from collections import deque
from collections.abc import Callable

import numpy as np

from linserve_core.records import Floats
from linserve_core.solvers.objective import Objective
from linserve_core.solvers.solution import Minimum

_MEMORY, _MOST_STEPS, _MOST_HALVINGS = 6, 300, 30
_SUFFICIENT_DECREASE = 1e-4


class History:
    """The latest moves, each with the change in the gradient that it brought."""

    def __init__(self, size: int) -> None:
        self._steps = deque[tuple[Floats, Floats, float]](maxlen=size)

    def add(self, move: Floats, change: Floats) -> float | None:
        """The curvature along the move. One that isn't positive is not kept, and gives None."""
        if not (curvature := float(move @ change)) > 0:
            return None
        self._steps.append((move, change, curvature))
        return curvature

    def step(self, gradient: Floats, solve: Callable[[Floats], Floats], scale: float = 1) -> Floats:
        """Algorithm 7.4. `solve`, times `scale`, is the first guess at the Hessian's inverse."""
        step, shares = -gradient, []
        for move, change, curvature in reversed(self._steps):
            shares.append(move @ step / curvature)
            step -= shares[-1] * change
        step = scale * solve(step)
        for (move, change, curvature), share in zip(self._steps, reversed(shares), strict=True):
            step += (share - change @ step / curvature) * move
        return step


@np.errstate(over="ignore", invalid="ignore")
def minimise_lbfgs(
    objective: Objective, point: Floats, precondition: Callable[[Floats], Floats], tolerance: float
) -> Minimum:
    """Stops when two steps together gain less than `tolerance`, as a share of the value.

    `precondition` solves with something like the Hessian, for terms × scores.
    """
    value, gradient = objective.value_and_gradient(point)
    values, history, scale = [value], History(_MEMORY), 1.0

    def solve(vector: Floats) -> Floats:
        return objective.as_vector(precondition(objective.as_weights(vector)))

    while len(values) <= _MOST_STEPS:
        step = history.step(gradient, solve, scale)
        for _ in range(_MOST_HALVINGS):
            trial_value, trial_gradient = objective.value_and_gradient(trial := point + step)
            if trial_value <= value + _SUFFICIENT_DECREASE * (slope := gradient @ step):
                break
            # To the least of a parabola through what is known.
            step *= np.clip(np.nan_to_num(-slope / (trial_value - value - slope) / 2), 0.1, 0.5)
        else:
            return Minimum(point, gradient, True, values)
        if curvature := history.add(step, change := trial_gradient - gradient):
            scale = curvature / float(change @ solve(change))
        point, value, gradient = trial, trial_value, trial_gradient
        values.append(value)
        if len(values) > 2 and values[-3] - value <= tolerance * abs(value):
            return Minimum(point, gradient, True, values)
    return Minimum(point, gradient, False, values)
