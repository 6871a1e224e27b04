"""Solving with a Hessian: as a matrix, or through products with it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from linserve_core.records import Floats

TINY = 1e-300

_MAX_CONJUGATE_GRADIENTS = 500
_LEAST_CURVATURE = 1e-9


def solve_semidefinite(matrix: Floats, right: Floats) -> Floats:
    if not len(matrix):
        return right
    factor, scale = _factorise(matrix)
    return lapack.dpotrs(factor, np.asarray_chkfinite(right * scale))[0] * scale


def invert_semidefinite(matrix: Floats) -> Floats:
    if not len(matrix):
        return matrix
    factor, scale = _factorise(matrix)
    inverse: Floats = lapack.dpotrs(factor, np.diag(scale).T, overwrite_b=True)[0]
    inverse *= scale[:, None]
    return inverse


class BlockInverse:
    """Solves with one small matrix for each score, or with the diagonal of one."""

    def __init__(self, matrices: Floats) -> None:
        if matrices.ndim == 2:
            self.inverses: Any = 1 / (matrices + _LEAST_CURVATURE)
        else:
            diagonals = matrices.diagonal(axis1=1, axis2=2)[:, :, None]
            damping = np.eye(matrices.shape[1]) * (_LEAST_CURVATURE + 1e-12 * diagonals)
            self.inverses = np.linalg.inv(matrices + damping)

    def __call__(self, right: Floats) -> Floats:
        """Terms × scores, from the same."""
        if self.inverses.ndim == 2:
            return right * self.inverses.T
        return (self.inverses @ right.T[:, :, None])[:, :, 0].T


def _factorise(matrix: Floats) -> tuple[Floats, Floats]:
    """Cholesky, on a unit diagonal, with the least damping that lets it through.

    A softmax Hessian is always singular, since adding one number to every score changes nothing,
    and any Hessian becomes so as the classes separate.
    """
    scale, damping = 1 / np.sqrt(np.maximum(matrix.diagonal(), TINY)), 1e-14
    while True:
        scaled = matrix * scale
        scaled *= scale[:, None]
        scaled.flat[:: len(scaled) + 1] += damping
        # Transposed, it is in the order that LAPACK can work on in place.
        factor, failed = lapack.dpotrf(np.asarray_chkfinite(scaled).T, overwrite_a=True)
        if not failed:
            return factor, scale
        damping *= 10


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    roughly_solve: Callable[[Floats], Floats],
    right: Floats,
    accuracy: float,
) -> Floats:
    """To the relative `accuracy`, with `roughly_solve` as the preconditioner."""
    solution, residual = np.zeros_like(right), right
    direction = roughly_solve(residual)
    size = float(residual @ direction)
    enough, length = accuracy**2 * size, size
    for _ in range(_MAX_CONJUGATE_GRADIENTS):
        product = times(direction)
        curvature = float(direction @ product)
        if curvature <= 1e-14 * length:
            break
        solution += size / curvature * direction
        residual = residual - size / curvature * product
        preconditioned = roughly_solve(residual)
        previous, size = size, float(residual @ preconditioned)
        if size <= enough:
            break
        direction = preconditioned + size / previous * direction
        # The direction's squared length under the preconditioner.
        length = size + (size / previous) ** 2 * length
    return solution
