"""A cheap test of whether curves and pairs would do clearly better than a plain fit."""

import math
from itertools import combinations

import numpy as np

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.independence import worth
from linserve_core.errors import Notice, Remedy, quote_some
from linserve_core.model import Model
from linserve_core.options import FitOptions
from linserve_core.parallel import one_blas_thread
from linserve_core.selection.knots import column_axes
from linserve_core.selection.screening import Screen

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES = 200, 10_000, 200, 20
_NODES, _MOST_AXES_PAIRED, _MOST_NAMED = 10, 10, 3
# In nats, and as a share of the plain fit's loss.
_CLEAR_EVIDENCE, _CLEAR_SHARE = 20, 0.015


@one_blas_thread
def suggest_flexible(model: Model, sample: MemoryDataset, options: FitOptions) -> list[Notice]:
    """For a plain regression, if its errors follow a column or a pair of them."""
    encoder = model.encoder
    is_plain = not (options.flexible or options.l1 or options.firth or options.learning_rate)
    # Rebalancing leaves errors that say nothing of the columns.
    is_plain &= not options.distorts_probabilities
    is_cheap = sample.features.width <= _MOST_COLUMNS and len(model.classes) <= _MOST_CLASSES
    if (
        model.kind == "lda"
        or encoder.texts
        or not (is_plain and is_cheap)
        or len(sample) < _FEWEST_ROWS
    ):
        return []
    rows = sample.subset(sample.drawn(np.full(len(sample), _MOST_ROWS / len(sample))))
    weights = worth(rows).of_rows[:, None]
    probabilities = model.predict_proba(rows.features)
    is_actual = rows.labels.codes[:, None] == np.arange(len(model.classes))
    scored = slice(1, None) if len(model.classes) == 2 else slice(None)
    slopes = (weights * (probabilities - is_actual))[:, scored]
    curvatures = (weights * probabilities * (1 - probabilities))[:, scored]

    axes = column_axes(encoder, rows.features, _NODES)
    screen = Screen(axes, encoder.coded(rows.features))
    found = screen.test([(index,) for index in range(len(axes))], slopes, curvatures)
    paired = sorted(own.axes[0] for own in found[:_MOST_AXES_PAIRED])
    found += screen.test(list(combinations(paired, 2)), slopes, curvatures)
    # Only the strongest few are added up, since the others may tell of the same thing.
    best = [
        own
        for own in sorted(found, reverse=True)[:_MOST_NAMED]
        if own.evidence > math.log(len(found))
    ]
    loss = -weights[:, 0] @ np.log(np.maximum(probabilities[is_actual], 1e-15))
    if sum(own.evidence for own in best) < max(_CLEAR_EVIDENCE, _CLEAR_SHARE * loss):
        return []
    names = [" × ".join(axes[index].name for index in own.axes) for own in best]
    message = f"Straight lines miss a clear part of the effect of {quote_some(names)}."
    remedy = Remedy(goal="learn curves and pairs", option="flexible", value=True)
    return [Notice(code="flexible_would_help", message=message).offering(remedy)]
