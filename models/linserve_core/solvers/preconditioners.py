"""Cheap stand-ins for a Hessian's inverse, which keep conjugate gradients to a few steps."""

from collections.abc import Callable

import numpy as np

from linserve_core.records import Floats
from linserve_core.solvers.linear_systems import TINY, invert_semidefinite

Preconditioner = Callable[[Floats], Floats]


def pooled_blocks(sums: Floats, mean_block: Floats, l2: Floats) -> Preconditioner:
    """Solves with each score's own block of the Hessian, roughly, by one inverse for them all.

    A score's curvature lies about a centre of its own, near its class. As in LDA, the spread about
    those centres is pooled. `sums` is scores × terms, of the rows weighted by their curvature.
    """
    totals = np.maximum(sums[:, :1], TINY)
    centres = sums[:, 1:] / totals
    pooled = mean_block[1:, 1:] - centres.T @ sums[:, 1:] / len(sums)
    spreads = np.maximum(pooled.diagonal(), 0)
    np.fill_diagonal(pooled, diagonal := spreads + l2[1:])
    inverse = invert_semidefinite(pooled)
    # A rare class has less curvature than the mean, but the same penalty.
    scales = np.sqrt(diagonal / (spreads * totals / totals.mean() + l2[1:]))

    def solve(residual: Floats) -> Floats:
        of_intercepts, of_slopes = np.hsplit(residual.reshape(sums.shape), [1])
        slopes = ((of_slopes - of_intercepts * centres) * scales) @ inverse * scales
        intercepts = of_intercepts / totals - np.vecdot(slopes, centres)[:, None]
        return np.hstack([intercepts, slopes]).ravel()

    return solve
