"""What can be said of a maximum-likelihood fit: whether it exists, and how sure it is."""

import numpy as np

from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, BlockSum
from linserve_core.solvers.derivatives import AtWeights
from linserve_core.solvers.linear_systems import invert_semidefinite
from linserve_core.solvers.newton import newton_step
from linserve_core.solvers.objective import Objective
from linserve_core.solvers.solution import Minimum

# At a true minimum the next Newton step is next to nothing. Where the classes separate, it goes on
# raising some row's score by about 1, for ever.
_RUNAWAY_STEP = 0.1
_RUNAWAY_SHARE = 1e-3
_STILL_GROWING = 1.05


class Gains(AtWeights, BlockSum):
    """What a Newton step gains on all the rows, and on those that it moves far."""

    step: Floats

    def of_block(self, block: Block) -> Floats:
        moves = block.matrix.times(self.step)
        gains = np.vecdot(moves, self.curvature(block).times(moves))
        return np.array([gains.sum(), gains[np.abs(moves).max(axis=1) > _RUNAWAY_STEP].sum()])


def runs_away(objective: Objective, minimum: Minimum) -> bool:
    """Whether the classes separate, so that the minimum found is only where the solver stopped."""
    step = objective.as_weights(newton_step(objective, minimum.point, minimum.gradient, 1e-3))
    if step.shape[1] > 1:
        step -= step.mean(axis=1, keepdims=True)
    weights = objective.as_weights(minimum.point)
    gain, gain_of_runaways = objective.design.sum(Gains(objective.loss, weights, step))
    # A row that is far out moves a long way at any step, but has nothing to gain from it.
    return bool(gain_of_runaways > _RUNAWAY_SHARE * abs(gain))


def separated_terms(likelihood: Objective, minimum: Minimum) -> Mask:
    """Scores × terms: those with no finite estimate, in a fit that `runs_away`.

    Their standard errors grow with every step, while the others' have settled.
    """
    step = newton_step(likelihood, minimum.point, minimum.gradient, 1e-3)
    before, now = (
        std_errors(likelihood, covariance(likelihood, minimum.point - back * step))
        for back in (2, 0)
    )
    return now > _STILL_GROWING * before


def covariance(likelihood: Objective, point: Floats) -> Floats:
    """The inverse of the information. Softmax's last class is held at 0, to give it one."""
    size = int(likelihood.free.sum())
    n_estimated = max(len(point) - size, size)
    inverse = invert_semidefinite(likelihood.hessian(point)[:n_estimated, :n_estimated])
    return np.pad(inverse, (0, len(point) - n_estimated))


def std_errors(likelihood: Objective, covariance: Floats) -> Floats:
    """Scores × terms: Wald errors in the columns' own units; 0 for a term not estimated."""
    encoder, free = likelihood.design.encoder, likelihood.free
    size = int(free.sum())
    n_scores = len(covariance) // size
    # These give softmax's coefficients as they are reported, adding up to 0 over the classes.
    contrasts = np.eye(n_scores) - (1 / n_scores if n_scores > 1 else 0)
    by_score = covariance.reshape(n_scores, size, n_scores, size)
    covariances = np.einsum("ka,aibj,kb->kij", contrasts, by_score, contrasts, optimize=True)

    errors = np.zeros((n_scores, len(free)))
    errors[:, free] = np.sqrt(np.abs(covariances.diagonal(axis1=1, axis2=2)))
    errors *= encoder.multipliers
    zeros = encoder.at_zero[free]
    errors[:, 0] = np.sqrt(np.abs(covariances @ zeros @ zeros))
    return errors
