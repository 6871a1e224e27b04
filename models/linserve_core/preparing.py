"""From labelled rows to what a solver sees: encode, resample, then weigh the classes."""

from dataclasses import replace

import numpy as np

from linserve_core.errors import Notice
from linserve_core.features.learning import encoder_notices, learn_encoder
from linserve_core.labels import label_text
from linserve_core.limits import MAX_COEFFICIENTS, MAX_TERMS, check_limit
from linserve_core.options import FitOptions
from linserve_core.sample import Sample
from linserve_core.smote import oversample
from linserve_core.solvers.blocks import Design

_ALREADY_BALANCED = Notice(
    code="already_balanced",
    message="SMOTE had already balanced the classes, so `class_weight` changed nothing.",
)


def prepare(sample: Sample, options: FitOptions) -> tuple[Design, list[Notice]]:
    # Learnt first, so that the scales and the average row are those of the real rows.
    encoder = learn_encoder(sample.features, sample.weights)
    remedy = "Leave some columns out with `ignore` or `features`."
    check_limit(len(encoder.terms), MAX_TERMS, "terms (numbers and levels)", remedy)
    n_coefficients = len(encoder.terms) * len(sample.labels.classes)
    check_limit(n_coefficients, MAX_COEFFICIENTS, "coefficients (terms × classes)", remedy)

    notices = encoder_notices(encoder)
    if options.resample:
        sample, of_smote = oversample(sample, encoder, options.seed or 0)
        notices += of_smote + [_ALREADY_BALANCED] * (options.class_weight == "balanced")
    if options.class_weight is not None:
        sample = _with_class_weights(sample, options)
    return Design(encoder, sample), notices


def _with_class_weights(sample: Sample, options: FitOptions) -> Sample:
    if isinstance(options.class_weight, dict):
        by_class = np.array([options.class_weight[label_text(c)] for c in sample.labels.classes])
    else:
        by_class = sample.class_totals.mean() / sample.class_totals
    weights = by_class[sample.labels.codes]
    return replace(sample, weights=weights if sample.weights is None else weights * sample.weights)
