"""A few of the training rows, placed for a plot."""

from typing import Self

import numpy as np
from pydantic import model_validator

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.model import Model
from linserve_core.records import OPTIONAL_LIST, Array, Indices, Record

MOST_POINTS = 1_000
# The rest are shared evenly among the classes, so that a rare one can be seen.
_SHARE_BY_SIZE = 0.8


class Points(Record):
    """Rows as the report plots them."""

    classes: list[int]
    """Each point's index among the model's classes."""

    is_held_out: list[bool] = OPTIONAL_LIST
    """With `holdout`, whether each was set aside for the metrics."""

    columns: Array | None = None
    """For a model of two columns, their values: the numbers, then each level's term."""

    projections: Array | None = None
    """For LDA, the first two discriminants, or the only one."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        for array in (self.columns, self.projections):
            if array is not None and (array.ndim != 2 or len(array) != len(self.classes)):
                raise ValueError("the points' parts don't agree")
        if len(self.is_held_out) not in (0, len(self.classes)):
            raise ValueError("the points' parts don't agree")
        return self


def sample_points(
    model: Model, dataset: MemoryDataset, held_out: MemoryDataset | None = None
) -> Points | None:
    """Draws the rows to plot, from both sets. None unless there is a plane to draw them on."""
    encoder = model.encoder
    has_two_columns = len(encoder.columns) == 2 and not (
        encoder.vector_sizes or encoder.texts or dataset.features.dates
    )
    has_discriminants = bool(model.discriminants and model.discriminants.explained)
    if not (has_two_columns or has_discriminants):
        return None
    n_fitted, dataset = len(dataset), MemoryDataset.joined([dataset, *filter(None, [held_out])])
    candidates = np.arange(len(dataset))
    if has_two_columns:
        candidates = np.flatnonzero(~np.isnan(dataset.features.amounts().numbers).any(axis=1))
    if not len(candidates):
        return None
    rows = candidates[_drawn(dataset.labels.codes[candidates])]
    features = dataset.features.take(rows)
    columns = np.hstack([features.numbers, encoder.coded(features).levels])
    return Points(
        classes=dataset.labels.codes[rows].tolist(),
        is_held_out=(rows >= n_fitted).tolist() if held_out else [],
        columns=columns if has_two_columns else None,
        projections=model.transform(features)[:, :2] if has_discriminants else None,
    )


def _drawn(classes: Indices) -> Indices:
    """In random order, so that no class is drawn over another and the rows' order isn't kept."""
    random, counts = np.random.RandomState(0), np.bincount(classes)
    shares = _SHARE_BY_SIZE * counts / len(classes) + (1 - _SHARE_BY_SIZE) / len(counts)
    quotas = counts if len(classes) <= MOST_POINTS else (MOST_POINTS * shares).astype(int)
    kept = [
        random.permutation(np.flatnonzero(classes == index))[:quota]
        for index, quota in enumerate(quotas)
    ]
    return random.permutation(np.concatenate(kept))
