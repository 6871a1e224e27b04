"""Solving with a Hessian: as a matrix, or through products with it."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from linserve_core.records import Floats

TINY = 1e-300

_MAX_CONJUGATE_GRADIENTS = 500


def solve_semidefinite(matrix: Floats, right: Floats) -> Floats:
    """Cholesky with the least damping that lets it through.

    A softmax Hessian is always singular, since adding one number to every score changes nothing,
    and any Hessian becomes so as the classes separate.
    """
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), TINY))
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


def conjugate_gradients(
    times: Callable[[Floats], Floats], diagonal: Floats, right: Floats, accuracy: float
) -> Floats:
    """To the relative `accuracy`, with the matrix's diagonal as the preconditioner."""
    diagonal = np.maximum(diagonal, TINY)
    solution, residual = np.zeros_like(right), right
    direction = residual / diagonal
    size = float(residual @ direction)
    enough = accuracy**2 * size
    for _ in range(_MAX_CONJUGATE_GRADIENTS):
        product = times(direction)
        curvature = float(direction @ product)
        if curvature <= 1e-14 * float(direction**2 @ diagonal):
            break
        solution += size / curvature * direction
        residual = residual - size / curvature * product
        preconditioned = residual / diagonal
        previous, size = size, float(residual @ preconditioned)
        if size <= enough:
            break
        direction = preconditioned + size / previous * direction
    return solution
