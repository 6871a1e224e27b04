"""Why a row scored as it did: each column's part in its distance from the average training row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.features.grids import Grid
from linserve_core.features.smooth import Smooths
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


def contributions(
    model: Model, features: Features, explained: Indices, column_order: Sequence[str] = ()
) -> Contributions:
    """Explains the score of one class for each row: the one whose index is in `explained`."""
    encoder, weights = model.encoder, _of_each_class(model)
    columns = list(dict.fromkeys([*column_order, *contributors(encoder)]))
    indices = {column: index for index, column in enumerate(columns)}
    # Starting from 0 turns the −0.0 of a dropped column into 0.0.
    values, coded = np.zeros((len(features), len(columns))), encoder.categories.coder(features)
    margins = list(_margins(encoder, weights))
    for rows in features.row_blocks():
        block = coded(rows)
        for kind, own in encoder.split(weights):
            parts = kind.contributions(block, own, explained[rows])
            values[rows, [indices[column] for column in kind.columns]] += parts
        for pair, margin, own in margins:
            part = margin.contributions(block, own, explained[rows])[:, 0]
            values[rows, indices[margin.columns[0]]] += part
            values[rows, indices[pair]] -= part
    return Contributions(columns, (weights @ encoder.means)[explained], values)


def contributors(encoder: Encoder) -> list[str]:
    """The columns, and the pairs."""
    return list(dict.fromkeys(column for kind in encoder.kinds for column in kind.columns))


def strongest_words(
    model: Model, features: Features, explained: Indices
) -> dict[str, list[list[tuple[str, float]]]]:
    """For each text column and row, the words that add most to the score or take most from it."""
    encoder, weights = model.encoder, _of_each_class(model)
    words, of_texts = {}, encoder.texts.split(encoder.weights_of(encoder.texts, weights))
    for text, column, own in zip(encoder.texts, features.texts, of_texts, strict=False):
        pairs = zip(explained.tolist(), column.codes.tolist(), strict=True)
        found = (text.word_scores(own[score], column.levels[code]) for score, code in pairs)
        words[text.name] = [
            nlargest(_MOST_WORDS, row.items(), lambda w: abs(w[1])) for row in found
        ]
    return words


def _margins(encoder: Encoder, weights: Floats) -> Iterator[tuple[str, Smooths, Floats]]:
    """What each product gives through one column alone, with the other at its mean.

    That is the column's own effect. Left in the pair, it would depend on where the other's 0 lies.
    """
    products = encoder.products
    for pair, own in zip(
        products, products.split(encoder.weights_of(products, weights)), strict=True
    ):
        first, second = pair.node_means(encoder.categories)
        for axis, means, summed in zip(
            pair.axes, (first, second), (own @ second, first @ own), strict=True
        ):
            yield pair.contribution, Smooths([Grid(axes=[axis], means=means)]), summed / pair.scale


def _of_each_class(model: Model) -> Floats:
    return np.vstack([-model.weights, model.weights]) if model.link == "sigmoid" else model.weights
