"""Newton's method with a line search (Nocedal and Wright, Numerical Optimization, ch. 3 and 7).

Under an l1 penalty each step minimises the quadratic model plus that penalty (Lee, Sun and
Saunders, Proximal Newton-type methods, 2014).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from linserve_core.records import Floats
from linserve_core.solvers.bfgs import refine
from linserve_core.solvers.lasso import lasso_step, minimise_without_hessian
from linserve_core.solvers.linear_systems import conjugate_gradients, solve_semidefinite
from linserve_core.solvers.objective import Objective
from linserve_core.solvers.sampling import sampled
from linserve_core.solvers.solution import SHORT_STEP, Minimum

_MAX_ITERATIONS = 200
_MAX_HALVINGS = 60
_SUFFICIENT_DECREASE = 1e-4
_TOLERANCE = 1e-11
# With a Hessian that is only approximate, the digits come at a steady rate and don't double.
_STEADY_TOLERANCE = 1e-15
_QUADRATIC_FALL = 1e-3
_GOOD_ENOUGH_START = 3e-3
_WILDEST_START = 50


# A step that overflows is turned down by the line search.
@np.errstate(over="ignore", invalid="ignore")
def minimise(
    objective: Objective,
    start: Floats | None = None,
    good_enough: float = 0,
    most_steps: int | None = None,
) -> Minimum:
    """Finds the objective's minimum.

    Stops when the Newton decrement is negligible, or `good_enough` as a share of the value.

    The decrement is twice what a step can still gain. Unlike the length of the gradient, it
    doesn't depend on how the columns are scaled or correlated.
    """
    point = objective.start if start is None else start
    if objective.is_wide and objective.l1.any():
        return minimise_without_hessian(objective, point, good_enough)
    near = _get_near(objective, start, good_enough)
    if near is None:
        value, gradient = objective.value_and_gradient(point)
        values = [value]
    elif near.converged:
        return near
    else:
        point, values = near.point, near.values
        value, gradient = objective.value_and_gradient(point)
    # Separated classes take the value to 0, so the scale has a floor: one row's loss at the start.
    least_scale = abs(values[0]) / objective.design.n_rows
    remaining, is_done = 1.0, False
    while not is_done and len(values) <= (most_steps or _MAX_ITERATIONS):
        step = newton_step(objective, point, gradient, accuracy=min(0.1, remaining**0.25))
        decrement = abs(gradient @ step + objective.l1 @ (np.abs(point + step) - np.abs(point)))
        scale = max(abs(value), least_scale)
        previous, remaining = remaining, float(decrement) / scale
        is_steady = not objective.has_exact_hessian and remaining > _QUADRATIC_FALL * previous
        is_done = remaining <= max(_STEADY_TOLERANCE if is_steady else _TOLERANCE, good_enough)
        if good_enough and remaining <= good_enough and np.abs(step).max() <= SHORT_STEP:
            # So short a step needs no pass to check it.
            return Minimum(point + step, gradient, False, [*values, value - decrement / 2])
        # The last steps add correct digits, though their gain may be lost in rounding.
        slack = _TOLERANCE * scale if remaining <= _TOLERANCE else 0
        for length in 0.5 ** np.arange(_MAX_HALVINGS):
            trial = point + length * step
            trial_value, trial_gradient = objective.value_and_gradient(trial)
            if trial_value <= value - _SUFFICIENT_DECREASE * length * decrement + slack:
                break
        else:
            break
        point, value, gradient = trial, trial_value, trial_gradient
        values.append(value)
    return Minimum(point, gradient, remaining <= _TOLERANCE, values)


def _get_near(objective: Objective, start: Floats | None, good_enough: float) -> Minimum | None:
    sample = sampled(objective)
    if sample is None:
        return None
    if start is None:
        start = minimise(sample, good_enough=_GOOD_ENOUGH_START).point
        # A sample can separate where all the rows don't, and then its fit is no start at all.
        if np.abs(start).max() > _WILDEST_START:
            return None
    near = refine(objective, sample, start, good_enough or _TOLERANCE, settle=not good_enough)
    # Only the exact Hessian can tell a minimum from separation, or settle a few far rows' scores.
    is_final = good_enough or (objective.is_penalised and sample.design.shows_every_spread())
    return near if is_final else replace(near, converged=False)


def newton_step(objective: Objective, point: Floats, gradient: Floats, accuracy: float) -> Floats:
    """Solves Hessian · step = −gradient; for a wide problem, to the relative `accuracy`."""
    if objective.is_wide:
        times = partial(objective.hessian_times, point)
        return conjugate_gradients(times, objective.preconditioner(point), -gradient, accuracy)
    if objective.l1.any():
        return lasso_step(objective.hessian(point), gradient, objective.l1, point)
    return solve_semidefinite(objective.hessian(point), -gradient)
