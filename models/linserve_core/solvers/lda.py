"""Linear discriminant analysis: normal classes that share one covariance."""

from typing import Literal

import numpy as np
from scipy import linalg

from linserve_core.errors import LinserveError, Notice, Remedy
from linserve_core.model import Discriminants
from linserve_core.prediction.links import plain_link
from linserve_core.records import Floats, Mask
from linserve_core.solvers import rank
from linserve_core.solvers.blocks import Block, BlockSum
from linserve_core.solvers.derivatives import LossValue
from linserve_core.solvers.design import Design
from linserve_core.solvers.losses import plain_loss
from linserve_core.solvers.moments import moments
from linserve_core.solvers.solution import Solution

# Enough to make a singular covariance invertible, and too little to matter elsewhere.
_LEAST_SHRINKAGE = 1e-6
# Ledoit-Wolf gives 0 for classes of two rows, where it has nothing to go on.
_LEAST_SHRINKAGE_WHEN_WIDE = 0.01
# The terms have a variance of about 1 at most, so less than this within the classes is rounding.
_NO_VARIANCE = 1e-24
_NO_VARIANCE_LEFT = 1e-13

_SEPARATION = Notice(
    code="separation",
    message="Some combination of the columns differs between the classes and never within one. It "
    "was given a very small variance, so it decides the class and the probabilities are "
    "overconfident. Check that it is not the label in disguise.",
)


def fit_lda(
    design: Design, shrinkage: float | Literal["auto"], priors: Floats | None, *, standardize: bool
) -> Solution:
    """Fits LDA in closed form. `priors` default to the classes' shares of the rows."""
    rank.check_full_matrix(design, "LDA")
    counts, total = design.class_totals, design.total_weight
    priors = counts / total if priors is None else priors / priors.sum()
    degrees_of_freedom = design.n_rows - len(counts)

    free = design.encoder.varying_terms()
    n_terms = int(free.sum()) - 1
    n_unpenalised = int(design.encoder.unpenalised_terms().sum()) - 1
    too_wide = not shrinkage and n_unpenalised > degrees_of_freedom
    if too_wide and design.earlier:
        raise LinserveError(
            "cannot_update",
            f"Even with this batch, {design.n_rows:,} rows are too few for {n_terms:,} terms, and "
            "a shrinkage can't be estimated without the old rows. Train with one above 0.",
        )
    unshrunk = not shrinkage and not too_wide
    free, notices = (
        rank.estimable_terms(design) if unshrunk else (free, rank.redundant_numbers(design))
    )
    free[0] = False

    own = moments(design)
    means, scatter = own.means, own.scatter[np.ix_(free, free)]
    sizes = design.encoder.penalty_sizes(standardize)
    if shrinkage == "auto" or too_wide:
        shrinkage = _ledoit_wolf(design, means, scatter * sizes[free] * sizes[free, None], sizes)
    if too_wide:
        shrinkage = max(shrinkage, _LEAST_SHRINKAGE_WHEN_WIDE)
        notices.append(_too_wide(n_terms, design.n_rows, shrinkage))
    observations = _observations(design)
    covariance = scatter * (observations / total / max(observations - len(counts), 1))
    covariance = _shrunk(covariance, shrinkage, sizes[free])
    factor = _cholesky(covariance)
    if factor is None:
        shrinkage = max(shrinkage, _LEAST_SHRINKAGE)
        floored = _shrunk(covariance, _LEAST_SHRINKAGE, np.ones(len(covariance)), floor=True)
        factor = linalg.cholesky(floored, lower=True)
        notices.append(_SEPARATION)

    centre = priors @ means[:, free]
    # In these coordinates the shared covariance is the identity.
    whitened = linalg.solve_triangular(factor, (means[:, free] - centre).T, lower=True).T
    weights = _as_weights(whitened, factor, centre, free)
    weights[:, 0] += np.log(priors) - np.vecdot(whitened, whitened) / 2
    axes, explained = _fisher_axes(whitened, priors)
    weights = weights[1:] - weights[0] if len(counts) == 2 else weights - weights.mean(axis=0)
    loss = plain_loss(len(counts))
    return Solution(
        weights=weights,
        link=plain_link(len(counts)),
        log_likelihood=-float(design.sum(LossValue(loss, weights.T))),
        notices=notices,
        drops_first_levels=unshrunk,
        moments=own,
        discriminants=Discriminants(
            weights=_as_weights(axes, factor, centre, free),
            explained=explained.tolist(),
            shrinkage=shrinkage,
        ),
    )


def _observations(design: Design) -> float:
    """Weights count copies of their rows, but small ones don't make the rows any fewer."""
    return max(design.total_weight, design.n_rows)


class FourthPowers(BlockSum):
    """Of the rows' distances from their class's mean."""

    means: Floats
    is_dense: Mask
    sizes: Floats

    def of_block(self, block: Block) -> Floats:
        centred = block.matrix.centred(self.means * self.is_dense, block.classes)
        scales = self.sizes**2
        # Still to be subtracted, from the terms that stay sparse.
        left = self.means * ~self.is_dense
        shared = centred.times((left * scales).T)[np.arange(len(block)), block.classes]
        squares = centred.squared().times(scales[:, None])[:, 0] - 2 * shared
        squares += (left**2 @ scales)[block.classes]
        return np.array(block.weighted(squares) @ squares)


def _ledoit_wolf(design: Design, means: Floats, scatter: Floats, sizes: Floats) -> float:
    """The intensity of Ledoit and Wolf (2004), for the rows centred on their class's mean."""
    fourth_powers = float(design.sum(FourthPowers(means, design.encoder.is_dense, sizes)))
    sample = scatter / design.total_weight
    squared_norm = np.vdot(sample, sample)
    distance_to_target = squared_norm - np.trace(sample) ** 2 / max(len(sample), 1)
    noise = (fourth_powers / design.total_weight - squared_norm) / _observations(design)
    return float(np.clip(noise / distance_to_target, 0, 1)) if distance_to_target > 0 else 0.0


def _shrunk(covariance: Floats, shrinkage: float, sizes: Floats, *, floor: bool = False) -> Floats:
    target = float(covariance.diagonal() @ sizes**2) / max(len(covariance), 1)
    if floor:
        target = max(target, _LEAST_SHRINKAGE)
    shrunk = (1 - shrinkage) * covariance
    shrunk[np.diag_indices_from(shrunk)] += shrinkage * target / sizes**2
    return shrunk


def _cholesky(covariance: Floats) -> Floats | None:
    """The lower factor, or None if the covariance is singular to within rounding."""
    try:
        factor: Floats = linalg.cholesky(covariance, lower=True)
    except linalg.LinAlgError:
        return None
    least = np.maximum(_NO_VARIANCE_LEFT * covariance.diagonal(), _NO_VARIANCE)
    return factor if (factor.diagonal() ** 2 > least).all() else None


def _as_weights(whitened: Floats, factor: Floats, centre: Floats, free: Mask) -> Floats:
    """Directions in whitened coordinates, as weights on the terms that give the centre 0."""
    weights = np.zeros((len(whitened), len(free)))
    weights[:, free] = linalg.solve_triangular(factor, whitened.T, lower=True, trans="T").T
    weights[:, 0] = -weights[:, free] @ centre
    return weights


def _fisher_axes(whitened: Floats, priors: Floats) -> tuple[Floats, Floats]:
    """The principal axes of the class means, and each one's share of the variance between them."""
    _, spread, axes = np.linalg.svd(np.sqrt(priors)[:, None] * whitened, full_matrices=False)
    variances, axes = spread[: len(priors) - 1] ** 2, axes[: len(priors) - 1]
    # An axis has no sign of its own; this one puts the last class on the positive side.
    axes *= np.where(axes @ whitened[-1] < 0, -1, 1)[:, None]
    return axes, variances / (variances.sum() or 1)


def _too_wide(n_terms: int, n_rows: int, shrinkage: float) -> Notice:
    return Notice(
        code="shrinkage_applied",
        message=f"{n_rows:,} rows are too few to estimate the covariance of {n_terms:,} terms, so "
        f"LDA used a Ledoit-Wolf shrinkage of {shrinkage:.3g}.",
    ).offering(Remedy(goal="choose another", option="shrinkage"))
