"""Why a row scored as it did: each column's part in its distance from the average training row."""

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.model import Model
from linserve_core.records import Floats, Indices

_MOST_WORDS = 10


@dataclass(frozen=True)
class Contributions:
    """Some rows' scores, split into a baseline and a part for each column."""

    columns: list[str]
    baselines: Floats
    """For each row, the average training row's score."""
    values: Floats
    """Rows × columns. With the baseline, a row's add up to its score."""
    words: dict[str, list[list[tuple[str, float]]]]
    """For each text column and row, the words that add most to the score or take most from it."""


def contributions(
    model: Model, features: Features, explained: Indices, column_order: Sequence[str] = ()
) -> Contributions:
    """Explains the score of one class for each row: the one whose index is in `explained`."""
    encoder = model.encoder
    is_binary = model.link == "sigmoid"
    weights = np.vstack([-model.weights, model.weights]) if is_binary else model.weights
    own_order = (column for kind in encoder.kinds for column in kind.columns)
    columns = list(dict.fromkeys([*column_order, *own_order]))
    indices = {column: index for index, column in enumerate(columns)}
    # Starting from 0 turns the −0.0 of a dropped column into 0.0.
    values, coded = np.zeros((len(features), len(columns))), encoder.categories.coder(features)
    for rows in features.row_blocks():
        block = coded(rows)
        for kind, own in encoder.split(weights):
            parts = kind.contributions(block, own, explained[rows])
            values[rows, [indices[column] for column in kind.columns]] += parts
    words, of_texts = {}, encoder.texts.split(encoder.weights_of(encoder.texts, weights))
    for text, column, own in zip(encoder.texts, features.texts, of_texts, strict=False):
        pairs = zip(explained.tolist(), column.codes.tolist(), strict=True)
        found = (text.word_scores(own[score], column.levels[code]) for score, code in pairs)
        words[text.name] = [
            nlargest(_MOST_WORDS, row.items(), lambda w: abs(w[1])) for row in found
        ]
    return Contributions(columns, (weights @ encoder.means)[explained], values, words)
