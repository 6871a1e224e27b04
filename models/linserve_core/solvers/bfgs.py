"""Getting near the minimum of many rows in a few passes over them.

A sample of the rows gives a start and a rough Hessian. BFGS then corrects that Hessian as it goes,
from gradients that are exact, over all the rows. So what the sample gets wrong costs passes, and
never accuracy.
"""

import numpy as np

from linserve_core.records import Floats
from linserve_core.solvers.linear_systems import invert_semidefinite
from linserve_core.solvers.objective import Objective
from linserve_core.solvers.solution import SHORT_STEP, Minimum

_MOST_STEPS = 30
_MOST_SLOW_STEPS = 3
_SLOW_FALL = 0.5
_LENGTHS = (1, 0.5, 0.1)
# A rare level's weight hardly moves the objective, so the weights must settle too.
_SETTLED = 3e-6
_LEAST_LEFT = 1e-3
_ROUNDING = 1e-14


def refine(
    objective: Objective, sample: Objective, point: Floats, tolerance: float, *, settle: bool
) -> Minimum:
    """Takes BFGS steps on all the rows, starting from the `sample`'s Hessian.

    Gives up, unconverged, as soon as it is no longer quicker than Newton's method.
    """
    inverse = invert_semidefinite(sample.hessian(point))
    value, gradient = objective.value_and_gradient(point)
    values, previous, slow_steps = [value], np.inf, 0
    while len(values) <= _MOST_STEPS and slow_steps < _MOST_SLOW_STEPS:
        step = -inverse @ gradient
        decrement = abs(float(gradient @ step))
        # Each step leaves about the same share of what was left before it.
        share_left = min(decrement / previous, 1) if previous < np.inf else 1
        longest = _SETTLED / max(share_left, _LEAST_LEFT) ** 0.5 if settle else SHORT_STEP
        if decrement * share_left <= tolerance * value and np.abs(step).max() <= longest:
            # So short a step needs no pass to check it.
            return Minimum(point + step, gradient, True, [*values, value - decrement / 2])
        slow_steps += decrement > _SLOW_FALL * previous
        for length in _LENGTHS:
            trial_value, trial_gradient = objective.value_and_gradient(point + length * step)
            if trial_value <= value * (1 + _ROUNDING):
                break
        else:
            break
        inverse = _updated(inverse, length * step, trial_gradient - gradient)
        point, previous = point + length * step, decrement
        value, gradient = trial_value, trial_gradient
        values.append(value)
    return Minimum(point, gradient, False, values)


def _updated(inverse: Floats, move: Floats, change: Floats) -> Floats:
    """BFGS (Nocedal and Wright, equation 6.17)."""
    curvature = float(move @ change)
    if curvature <= 0:
        return inverse
    mapped = inverse @ change
    half = (1 + change @ mapped / curvature) / 2 * move - mapped
    inverse += np.column_stack([move, half / curvature]) @ np.vstack([half / curvature, move])
    return inverse
