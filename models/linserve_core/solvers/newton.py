"""Newton's method with a line search (Nocedal and Wright, Numerical Optimization, ch. 3 and 7)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from linserve_core.records import Floats
from linserve_core.solvers.objective import Objective

_MAX_ITERATIONS = 200
_MAX_HALVINGS = 60
_MAX_CONJUGATE_GRADIENTS = 500
_SUFFICIENT_DECREASE = 1e-4
_TOLERANCE = 1e-11
_TINY = 1e-300


@dataclass(frozen=True)
class Minimum:
    point: Floats
    gradient: Floats
    converged: bool
    values: list[float]
    """The objective at the start, and after each iteration."""


def minimise(objective: Objective) -> Minimum:
    """Stops when the Newton decrement is negligible.

    The decrement is twice what a step can still gain. Unlike the length of the gradient, it
    doesn't depend on how the columns are scaled or correlated.
    """
    point = objective.start
    value, gradient = objective.value_and_gradient(point)
    values = [value]
    converged, remaining = False, 1.0
    while not converged and len(values) <= _MAX_ITERATIONS:
        step = newton_step(objective, point, gradient, accuracy=min(0.1, remaining**0.25))
        decrement = abs(float(gradient @ step))
        remaining = decrement / max(value, 1)
        converged = remaining <= _TOLERANCE
        # The last step doubles the correct digits, though its gain may be lost in rounding.
        slack = _TOLERANCE * max(value, 1) if converged else 0
        for length in 0.5 ** np.arange(_MAX_HALVINGS):
            trial = point + length * step
            trial_value, trial_gradient = objective.value_and_gradient(trial)
            if trial_value <= value - _SUFFICIENT_DECREASE * length * decrement + slack:
                break
        else:
            break
        point, value, gradient = trial, trial_value, trial_gradient
        values.append(value)
    return Minimum(point, gradient, converged, values)


def newton_step(objective: Objective, point: Floats, gradient: Floats, accuracy: float) -> Floats:
    """Solves Hessian · step = −gradient; for a wide problem, to the relative `accuracy`."""
    if objective.is_wide:
        return _conjugate_gradients(objective, point, gradient, accuracy)
    return solve_semidefinite(objective.hessian(point), -gradient)


def solve_semidefinite(matrix: Floats, right: Floats) -> Floats:
    """Cholesky with the least damping that lets it through.

    A softmax Hessian is always singular, since adding one number to every score changes nothing,
    and any Hessian becomes so as the classes separate.
    """
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), _TINY))
    scaled = matrix * scale * scale[:, None]
    damping = 1e-14
    while True:
        try:
            factor = linalg.cho_factor(scaled + damping * np.eye(len(matrix)))
        except linalg.LinAlgError:
            damping *= 10
        else:
            solution: Floats = (linalg.cho_solve(factor, (right.T * scale).T).T * scale).T
            return solution


def _conjugate_gradients(
    objective: Objective, point: Floats, gradient: Floats, accuracy: float
) -> Floats:
    """Needs only products with the Hessian, and its diagonal as the preconditioner."""
    diagonal = np.maximum(objective.hessian_diagonal(point), _TINY)
    step, residual = np.zeros_like(point), -gradient
    direction = residual / diagonal
    size = float(residual @ direction)
    enough = accuracy**2 * size
    for _ in range(_MAX_CONJUGATE_GRADIENTS):
        product = objective.hessian_times(point, direction)
        curvature = float(direction @ product)
        if curvature <= 1e-14 * float(direction**2 @ diagonal):
            break
        step += size / curvature * direction
        residual = residual - size / curvature * product
        preconditioned = residual / diagonal
        previous, size = size, float(residual @ preconditioned)
        if size <= enough:
            break
        direction = preconditioned + size / previous * direction
    return step
