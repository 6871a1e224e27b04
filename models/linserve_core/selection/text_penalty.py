"""Choosing the penalty on n-grams: the least loss on rows that are set aside, from strong to weak.

There are far more n-grams than rows, where the marginal likelihood would need the full Hessian.
"""

from dataclasses import replace

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.options import FitOptions
from linserve_core.solvers.derivatives import LossValue
from linserve_core.solvers.design import Design
from linserve_core.solvers.lbfgs import minimise_lbfgs
from linserve_core.solvers.losses import plain_loss
from linserve_core.solvers.objective import Objective, Penalty
from linserve_core.solvers.structure import Structure

_PATH, _UNTUNED = [300, 20, 3, 1, 0.3, 0.1, 0.03], 0.3
_MOST_ROWS, _MOST_SCORES = 5_000, 300_000
_FEWEST_OF_CLASS = 20
_GOOD_ENOUGH = 2e-2


def with_text(structure: Structure, rows: Dataset, options: FitOptions) -> Structure:
    """The structure of the other columns, with the n-grams as one more effect."""
    n_ngrams, n_scores = len(structure.encoder.texts.terms), structure.start.shape[1]
    mean_weight = rows.class_totals.sum() / len(rows)
    # Rows have a length of 1, so the n-grams' curvatures differ too little to be worth knowing.
    curvature = np.full((n_scores, n_ngrams), mean_weight / len(rows.classes))

    def at(strength: float) -> Structure:
        return replace(
            structure,
            penalties=[*structure.penalties, np.full(n_ngrams, strength * mean_weight)],
            curvatures=[*structure.curvatures, curvature],
            start=start,
        )

    start, sample = np.pad(structure.start, [(0, n_ngrams), (0, 0)]), rows.sample
    share = min(_MOST_ROWS, _MOST_SCORES / n_scores) / len(sample)
    counts = sample.labels.counts[sample.labels.codes]
    sample = sample.subset(sample.drawn(np.maximum(share, _FEWEST_OF_CLASS / counts)))
    fold = next(iter(sample.tuning_splits(options.seed or 0)), None)
    if fold is None or not n_ngrams or not sample.labels.counts.all():
        return at(_UNTUNED)
    # A class must not be missing from the fit, or its intercept would run away.
    is_missing = sample.subset(fold[0]).labels.counts[sample.labels.codes] == 0
    known = Design(structure.encoder, sample.subset(np.append(fold[0], np.flatnonzero(is_missing))))
    held = Design(structure.encoder, sample.subset(fold[1]))
    loss, free = plain_loss(len(rows.classes)), structure.encoder.varying_terms()
    best, least = at(_UNTUNED), np.inf
    for strength in _PATH:
        tried = at(strength)
        objective = Objective(known, loss, Penalty(matrix=(matrix := tried.penalty)), free)
        precondition = tried.preconditioner(matrix, slice(None))
        point = minimise_lbfgs(
            objective, objective.as_vector(start), precondition, _GOOD_ENOUGH
        ).point
        if (value := float(held.sum(LossValue(loss, objective.as_weights(point))))) > least:
            break
        start = objective.as_weights(point)
        best, least = at(strength), value
    return best
