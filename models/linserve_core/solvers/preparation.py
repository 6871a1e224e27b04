"""From labelled rows to what a solver sees: encode, resample, then weigh the classes."""

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.labels import label_text
from linserve_core.data.smote import oversample
from linserve_core.errors import Notice
from linserve_core.features.encoder import Encoder
from linserve_core.limits import MAX_COEFFICIENTS, MAX_TERMS, check_limit
from linserve_core.options import FitOptions
from linserve_core.solvers.design import Design
from linserve_core.solvers.sufficient_statistics import SufficientStatistics

_ALREADY_BALANCED = Notice(
    code="already_balanced",
    message="SMOTE had already balanced the classes, so `class_weight` changed nothing.",
)


def prepare(
    rows: Dataset, options: FitOptions, earlier: SufficientStatistics | None = None
) -> tuple[Design, list[Notice]]:
    """Learns an encoder from the rows, and gives them as a design, rebalanced if asked."""
    # Learnt first, so that the scales and the average row are those of the real rows.
    encoder = earlier.encoder_with(rows) if earlier else Encoder.learn(rows, options)
    remedy = "Leave some columns out with `ignore` or `features`."
    check_limit(encoder.width - 1, MAX_TERMS, "terms (numbers and levels)", remedy)
    n_coefficients = (encoder.width - 1) * len(rows.classes)
    check_limit(n_coefficients, MAX_COEFFICIENTS, "coefficients (terms × classes)", remedy)

    notices = encoder.notices()
    if options.resample:
        assert rows.in_memory
        rows, of_smote = oversample(rows.in_memory, encoder.numbers.encoded, options.seed or 0)
        notices += of_smote + [_ALREADY_BALANCED] * (options.class_weight == "balanced")
    if isinstance(options.class_weight, dict):
        by_class = [options.class_weight[label_text(label)] for label in rows.classes]
        rows = rows.with_class_weights(np.array(by_class))
    elif options.class_weight:
        rows = rows.with_class_weights(rows.class_totals.mean() / rows.class_totals)
    return Design(encoder, rows, earlier and earlier.on(encoder)), notices
