"""Why a row scored as it did: each column's part in its distance from the average training row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.model import Model
from linserve_core.prediction.scorer import level_weights
from linserve_core.records import Floats, Indices


@dataclass(frozen=True)
class Contributions:
    columns: list[str]
    baselines: Floats
    """For each row, the average training row's score."""
    values: Floats
    """Rows × columns. With the baseline, a row's add up to its score."""

    def in_order(self, columns: Sequence[str]) -> "Contributions":
        indices = {name: index for index, name in enumerate(self.columns)}
        values = self.values[:, [indices[name] for name in columns]]
        return Contributions(list(columns), self.baselines, values)


def contributions(model: Model, features: Features, explained: Indices) -> Contributions:
    """`explained` is, for each row, the place of the class whose score is wanted."""
    encoder = model.encoder
    weights = (
        np.vstack([-model.weights, model.weights]) if model.link == "sigmoid" else model.weights
    )
    average = _average_row(encoder)
    count, width = len(encoder.numbers), 1 + encoder.dense_width
    starts = [span.start for span in encoder.number_spans.values()]
    values = np.empty((len(features), len(encoder.columns)))
    for rows in features.row_blocks():
        parts = encoder.bounded_terms(features.numbers[rows]) - average[:width]
        parts *= weights[explained[rows], :width]
        for term, (number, _) in enumerate(encoder.flags, 1 + count):
            parts[:, 1 + number] += parts[:, term]
        if starts:
            values[rows, : len(starts)] = np.add.reduceat(parts[:, 1 : 1 + count], starts, axis=1)
    levels = encoder.coded(features).levels
    for index, table in enumerate(level_weights(encoder, weights)):
        from_average = table - table[:, -1:]
        values[:, len(starts) + index] = from_average[explained, levels[:, index]]
    # Adding 0 turns the −0.0 of a dropped column into 0.0.
    return Contributions(encoder.columns, (weights @ average)[explained], values + 0.0)


def _average_row(encoder: Encoder) -> Floats:
    blanks = [number.blank_share for number in encoder.numbers if number.has_blanks]
    sentinels = [own.share for number in encoder.numbers for own in number.sentinels]
    levels = [share for category in encoder.categories for share in category.shares]
    return np.concatenate([[1], encoder.standardised_means, blanks, sentinels, levels])
