"""A sample of many rows that stands for them all."""

from dataclasses import replace

import numpy as np

from linserve_core.sample import Sample

_ROWS_KEPT_OF_EACH = 200


def thin(sample: Sample, share: float) -> Sample:
    """Rare classes, rare levels and heavy rows are likelier to stay, and are weighted to match."""
    codes, totals = sample.labels.codes, sample.class_totals
    # Half the places go evenly to the rows, and half evenly to the classes.
    by_class = share * len(sample) * (1 / totals.sum() + 1 / len(totals) / totals) / 2
    rates = np.maximum(by_class, _ROWS_KEPT_OF_EACH / totals)[codes]
    if sample.weights is not None:
        rates *= sample.weights
    for column in sample.features.categories:
        by_level = _ROWS_KEPT_OF_EACH / np.maximum(np.bincount(column.codes), 1)
        if by_level.max() > share:
            np.maximum(rates, by_level[column.codes], out=rates)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(sample)) < rates)
    kept = sample.take(rows)
    weights = 1 if kept.weights is None else kept.weights
    return replace(kept, weights=weights / np.minimum(rates[rows], 1))
