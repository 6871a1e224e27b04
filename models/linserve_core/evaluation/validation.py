"""Judging the whole pipeline on rows that it has not seen."""

import numpy as np

from linserve_core.errors import Notice
from linserve_core.evaluation.metrics import measure
from linserve_core.evaluation.report import Metrics
from linserve_core.evaluation.splits import fold_rows, holdout_rows, possible_folds
from linserve_core.features.columns import Features
from linserve_core.fitting import run_pipeline
from linserve_core.labels import Labels
from linserve_core.model import Model
from linserve_core.options import EvaluationOptions, FitOptions
from linserve_core.records import Floats, Indices

_TOO_FEW_TO_SPLIT = Notice(
    code="few_examples",
    message="Setting rows aside needs two classes with at least two rows each, so these metrics "
    "describe the training rows and flatter the model.",
)
_FOLD_NOT_CONVERGED = Notice(
    code="not_converged",
    message="With some rows set aside, the classes separated or the fit didn't converge, so log "
    "loss and Brier score may be overstated. Raising `l2` prevents this.",
)


def validate(
    model: Model, features: Features, labels: Labels, options: FitOptions, split: EvaluationOptions
) -> Metrics:
    """Metrics for `model`, which was fitted on all these rows with these resolved options."""
    seed = split.seed or 0
    if split.folds == 0 or not possible_folds(labels, 2):
        notices = [] if split.folds == 0 else [_TOO_FEW_TO_SPLIT]
        return measure(model, model.predict_proba(features), labels.codes, "training", notices)

    notices = []
    if split.holdout is not None:
        held_out = [holdout_rows(labels, split.holdout, seed)]
    else:
        n_folds = possible_folds(labels, split.folds or 0)
        held_out = fold_rows(labels, n_folds, seed)
        if n_folds != split.folds:
            message = f"The classes are too small for {split.folds} folds, so {n_folds} were used."
            notices.append(Notice(code="few_examples", message=message))

    actual = labels.codes[np.concatenate(held_out)]
    probabilities = np.zeros((len(actual), len(labels.classes)))
    sizes = [len(rows) for rows in held_out]
    parts = np.split(probabilities, np.cumsum(sizes)[:-1])
    converged = [
        _score_unseen(features, labels, options, rows, out=part)
        for rows, part in zip(held_out, parts, strict=True)
    ]
    if model.fit.converged and not all(converged):
        notices.append(_FOLD_NOT_CONVERGED)
    if split.holdout is not None:
        return measure(model, probabilities, actual, "holdout", notices)
    return measure(model, probabilities, actual, "cross_validation", notices, sizes)


def _score_unseen(
    features: Features, labels: Labels, options: FitOptions, rows: Indices, out: Floats
) -> bool:
    """Fits without `rows`, writes their probabilities, and tells whether the fit converged."""
    rest = np.delete(np.arange(len(labels)), rows)
    # A class whose only row is set aside is unknown to this fit, and keeps probability 0.
    present, codes = np.unique(labels.codes[rest], return_inverse=True)
    known = Labels([labels.classes[place] for place in present], codes)
    model = run_pipeline(features.take(rest), known, options)
    out[:, present] = model.predict_proba(features.take(rows))
    return model.fit.converged
