"""Likelihood-ratio tests: of a fit against itself without each column, or against a smaller fit."""

from itertools import islice
from typing import Any

import numpy as np
from scipy import linalg, special

from linserve_core.analysis.findings import ColumnTest, LikelihoodRatio
from linserve_core.data.columns import row_blocks
from linserve_core.features.encoder import Encoder
from linserve_core.parallel import one_blas_thread
from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Blocks
from linserve_core.solvers.constrained import Constraint, least_losses
from linserve_core.solvers.design import Design
from linserve_core.solvers.inference import covariance
from linserve_core.solvers.linear_systems import invert_semidefinite, solve_semidefinite
from linserve_core.solvers.losses import plain_loss
from linserve_core.solvers.newton import minimise
from linserve_core.solvers.objective import Objective, Penalty
from linserve_core.solvers.rank import TermProducts, estimable_terms
from linserve_core.solvers.solution import Fit

_MOST_REFITS = 10
_ROUNDING = 1e-6


@one_blas_thread
def column_tests(fit: Fit) -> list[ColumnTest] | None:
    """As R's `drop1`, but a column takes its interactions with it. None where they aren't valid."""
    model, design = fit.model, fit.design
    if model.fit.aic is None or model.fit.log_likelihood is None or design is None:
        return None
    free, least = estimable_terms(design)[0], -model.fit.log_likelihood
    n_scores = len(model.weights)
    loss = plain_loss(len(model.classes))
    likelihood = Objective(design, loss, Penalty(), free)
    # As in the covariance, softmax's last class is at 0.
    point = likelihood.as_vector((model.weights - model.weights[-1] * (n_scores > 1)).T)
    dropped, copies = _terms_of_columns(design.encoder), _as_free_terms(design, free)
    constraints = {name: _without(own, free, copies, n_scores) for name, own in dropped.items()}
    tested = [name for name, own in constraints.items() if len(own.matrix)]
    spread = covariance(likelihood, point)
    found = least_losses(likelihood, point, spread, least, [constraints[name] for name in tested])
    # Where the classes nearly separate, the full fit's curvature can be no guide.
    for index in islice(np.flatnonzero(np.isnan(found)), _MOST_REFITS):
        kept = estimable_terms(design, ~dropped[tested[index]])[0]
        minimum = minimise(Objective(design, loss, Penalty(), kept))
        found[index] = minimum.values[-1] if minimum.converged else np.nan
    gains = dict(zip(tested, (found - least).tolist(), strict=True))
    return [
        ColumnTest(column=name, **_figures(gains.get(name, 0), len(own.matrix)))
        for name, own in constraints.items()
    ]


@one_blas_thread
def nested_test(smaller: Fit, larger: Fit) -> LikelihoodRatio | None:
    """Of two fits to the same rows in memory. None unless the larger can give any score of the
    smaller's, and more."""
    small, large = smaller.model.fit, larger.model.fit
    if small.aic is None or large.aic is None or not (smaller.design and larger.design):
        return None
    gain = (large.log_likelihood or 0) - (small.log_likelihood or 0)
    free = estimable_terms(larger.design)[0]
    n_terms = free.sum() - estimable_terms(smaller.design)[0].sum()
    df = int(n_terms) * (len(larger.class_totals) - 1)
    is_nested = df > 0 and _is_within(smaller.design, larger.design, free)
    return LikelihoodRatio(**_figures(gain, df)) if is_nested else None


def _figures(gain: float, df: int) -> dict[str, Any]:
    statistic = None if np.isnan(gain) else max(2 * gain, 0)
    p_value = float(special.chdtrc(df, statistic)) if df and statistic is not None else None
    return {"statistic": statistic, "df": df, "p_value": p_value}


def _terms_of_columns(encoder: Encoder) -> dict[str, Mask]:
    owners = np.array([term.column for term in encoder.terms], dtype=object)
    pairs = {own.contribution: [axis.column for axis in own.axes] for own in encoder.products}
    return {
        name: np.isin(owners, [name, *(pair for pair, both in pairs.items() if name in both)])
        for name in [*encoder.columns, *pairs]
    }


def _as_free_terms(design: Design, free: Mask) -> Floats:
    """Terms × terms: each that was held at 0 for being collinear, as a sum of the free ones."""
    is_copy = design.encoder.unpenalised_terms() & ~free
    copies = np.zeros((design.width, design.width))
    if is_copy.any():
        products = design.sum(TermProducts(np.ones(design.width, dtype=bool)))[free]
        copies[np.ix_(free, is_copy)] = (
            invert_semidefinite(products[:, free]) @ products[:, is_copy]
        )
    return np.where(np.abs(copies) > _ROUNDING, copies, 0)


def _without(dropped: Mask, free: Mask, copies: Floats, n_scores: int) -> Constraint:
    """The dropped terms' weights are 0, but for what other columns' copies of them can give."""
    stand_ins = copies[np.ix_(dropped & free, ~dropped)]
    stand_ins = stand_ins[:, stand_ins.any(axis=0)]
    matrix = (
        linalg.null_space(stand_ins.T, _ROUNDING).T if stand_ins.size else np.eye(len(stand_ins))
    )
    n_estimated = max(n_scores - 1, 1)
    indices = np.flatnonzero(np.tile(dropped[free], n_estimated))
    return Constraint(indices, np.kron(np.eye(n_estimated), matrix))


def _is_within(smaller: Design, larger: Design, free: Mask) -> bool:
    """Whether a random score of the smaller design is one of the larger's `free` terms too."""

    def matrices(design: Design) -> Any:
        blocks = Blocks(design.encoder, design.rows.sample)
        return (blocks.take(run).matrix for run in runs)

    runs = row_blocks(larger.n_rows, larger.width)
    weights = np.random.default_rng(0).normal(size=(smaller.width, 1))
    scores = [matrix.times(weights) for matrix in matrices(smaller)]
    pulls: Any = sum(
        m.transposed_times(own) for m, own in zip(matrices(larger), scores, strict=True)
    )
    nearest = np.zeros((larger.width, 1))
    nearest[free, 0] = solve_semidefinite(larger.sum(TermProducts(free)), pulls[free, 0])
    gaps = (m.times(nearest) - own for m, own in zip(matrices(larger), scores, strict=True))
    return all(np.abs(gap).max() < _ROUNDING**0.5 for gap in gaps)
