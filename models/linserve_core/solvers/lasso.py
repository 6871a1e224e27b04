"""Minimising under an l1 penalty, so that a weight which should be 0 is exactly that."""

import numpy as np
import scipy

from linserve_core.records import Floats
from linserve_core.solvers.linear_systems import TINY, solve_semidefinite
from linserve_core.solvers.objective import Objective
from linserve_core.solvers.solution import Minimum

_MOVES_PER_WEIGHT = 20
_FEWEST_ENTERING = 10
_STOPS = (0, 0.25, 0.5, 1)
_ROUNDING = 1e-10
_MAX_ITERATIONS = 5_000
_NEGLIGIBLE_GAIN = 1e-9


def lasso_step(hessian: Floats, gradient: Floats, l1: Floats, point: Floats) -> Floats:
    """The step that minimises the quadratic model at `point`, plus the penalty.

    An active-set method (Lee, Battle, Raina and Ng, Efficient sparse coding algorithms, 2006).
    With the signs fixed the problem is a linear system, so correlated columns don't slow it as
    they do coordinate descent.
    """

    def model(weights: Floats) -> float:
        step = weights - point
        return float(step @ (gradient + hessian @ step / 2) + l1 @ np.abs(weights))

    is_penalised = l1 > 0
    spread = np.sqrt(np.maximum(hessian.diagonal(), TINY))
    weights, signs = point.copy(), np.sign(point)
    is_best_for_signs = False
    for _ in range(_MOVES_PER_WEIGHT * len(point)):
        slope = gradient + hessian @ (weights - point)
        if is_best_for_signs:
            violation = (np.abs(slope) - l1 * (1 + _ROUNDING)) / spread
            entering = np.flatnonzero(
                is_penalised & (signs == 0) & (violation > _ROUNDING * spread)
            )
            if not len(entering):
                break
            room = max(np.count_nonzero(signs) // 2, _FEWEST_ENTERING)
            entering = entering[np.argsort(-violation[entering])[:room]]
            signs[entering] = -np.sign(slope[entering])

        active = np.flatnonzero((signs != 0) | ~is_penalised)
        move = np.zeros_like(point)
        move[active] = solve_semidefinite(hessian[active][:, active], -(slope + l1 * signs)[active])
        crosses = is_penalised & (signs * (weights + move) < 0)
        is_best_for_signs = not crosses.any()
        if is_best_for_signs:
            weights += move
        elif (wrong_way := crosses & (weights == 0)).any():
            signs[wrong_way] = 0
        else:
            # Stopping at the first zero always gains. Going past several often gains more.
            lengths = np.full(len(point), np.inf)
            lengths[crosses] = -weights[crosses] / move[crosses]
            ordered = np.sort(lengths[crosses])
            stops = ordered[sorted({int(share * (len(ordered) - 1)) for share in _STOPS})]
            trials = (np.where(lengths <= stop, 0, weights + stop * move) for stop in stops)
            weights = min(trials, key=model)
            signs = np.sign(weights)
    return weights - point


def minimise_without_hessian(objective: Objective, start: Floats, good_enough: float) -> Minimum:
    """L-BFGS-B, on each weight as the difference of two parts that are bounded at zero."""
    value, _ = objective.value_and_gradient(start)
    # On this scale the objective is about 1, and so is its curvature in each weight.
    curvatures = objective.hessian_diagonal(objective.start)
    scale = np.sqrt(value / np.maximum(curvatures, TINY))

    def as_point(parts: Floats) -> Floats:
        above, below = parts.reshape(2, -1)
        return (above - below) * scale

    def value_and_gradient(parts: Floats) -> tuple[float, Floats]:
        point = as_point(parts)
        total, slope = objective.value_and_gradient(point)
        total += objective.l1 @ (parts.reshape(2, -1).sum(axis=0) * scale - np.abs(point))
        slopes = np.array([objective.l1 + slope, objective.l1 - slope]) * scale
        return total / value, slopes.ravel() / value

    def record(intermediate_result: "scipy.optimize.OptimizeResult") -> None:
        values.append(float(intermediate_result.fun * value))

    values = [value]
    result = scipy.optimize.minimize(
        value_and_gradient,
        np.maximum([start / scale, -start / scale], 0).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=scipy.optimize.Bounds(0, np.inf),
        callback=record,
        options={"maxiter": _MAX_ITERATIONS, "ftol": max(good_enough**2, 1e-15), "gtol": 1e-9},
    )
    point = as_point(result.x)
    gradient = objective.value_and_gradient(point)[1]
    downhill = np.where(result.x > 0, result.jac, np.minimum(result.jac, 0))
    return Minimum(point, gradient, bool(downhill @ downhill <= _NEGLIGIBLE_GAIN), values)
