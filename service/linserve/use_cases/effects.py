"""A version's curves, pairs and words, as points to plot."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from linserve.registry.store import Stored
from linserve.schema.date_columns import iso_text
from linserve_core.features.axes import Axis, Cycle
from linserve_core.features.encoder import Encoder
from linserve_core.features.ngrams import WORD
from linserve_core.features.product import Product
from linserve_core.model import Model
from linserve_core.records import OPTIONAL, Floats, Label, Record

_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_STRONGEST_WORDS, _WORDS_TRIED, _POINTS_OF_PRODUCT = 15, 10_000, 9


class EffectAxis(Record):
    """What an effect is drawn against."""

    column: str
    """The column."""
    part: Cycle | None = OPTIONAL
    """For a date, unless this is its trend: the weekday, the day of the year, or the hour."""
    values: list[float] | list[str]
    """Numbers, dates, levels or weekdays. Between numbers or dates, the effect is straight."""
    shares: list[float] | None
    """The share of the training rows at about each value. Null for a textbook product."""


class WordEffect(Record):
    """One word's part in a score."""

    word: str
    """In lower case."""
    contribution: float
    """How far it moves the score."""


class Effect(Record):
    """How one column, or one pair, moves one class's score."""

    name: str
    """Such as `age`, `joined (weekday)` or `age × sex`."""
    type: Literal["curve", "pair", "text"]
    """A curve has one axis and a pair two. Text has `words`."""
    label: Label = Field(alias="class")
    """The class whose score it adds to. A two-class model lists the positive class only."""
    axes: list[EffectAxis]
    """None for text."""
    values: list[float] | list[list[float]]
    """The change in the score from the average row's, at each value of the axis. For a pair, a row
    for each value of the first axis, and it comes on top of the two columns' own effects."""
    words: list[WordEffect] | None = OPTIONAL
    """Those that alone raise the score most, and those that lower it most, from high to low."""


class Effects(Record):
    """What a version's coefficients don't show."""

    model: str
    """The model's name."""
    version: int
    """The version."""
    effects: list[Effect]
    """Its curves, then its pairs and its texts. It is empty for a plain fit."""


def effects(stored: Stored) -> Effects:
    """For the route, and for the report to draw."""
    model = stored.artifact.model
    weights = -model.weights if model.positive_index == 0 else model.weights
    labels = model.reported_classes
    found = [*_of_grids(model.encoder, weights, labels), *_of_texts(model, weights, labels)]
    found.sort(key=lambda effect: effect.type)
    return Effects(model=stored.identity.model, version=stored.identity.version, effects=found)


def _of_grids(encoder: Encoder, weights: Floats, labels: list[Label]) -> Iterator[Effect]:
    for kind in (encoder.smooths, encoder.products):
        for grid, own in zip(kind, kind.split(encoder.weights_of(kind, weights)), strict=False):
            shares = np.reshape(grid.means, grid.shape)
            averages = (own * shares).reshape(len(own), -1).sum(axis=1)
            if isinstance(grid, Product):
                axes, bases = zip(*(_of_product(encoder, axis) for axis in grid.axes), strict=True)
                # As in explanations, what it gives through one column alone is that column's.
                first, second = grid.node_means(encoder.categories)
                heights = (bases[0] - first) @ own @ (bases[1] - second).T / grid.scale
                averages = averages - first @ own @ second / grid.scale
            else:
                pairs = zip(grid.axes, grid.margins, strict=True)
                axes = tuple(
                    _axis(encoder, axis, axis.knots, margin.tolist()) for axis, margin in pairs
                )
                heights = own + _straight_part(encoder, weights, grid.axes)
            for label, height, average in zip(labels, heights, averages, strict=True):
                yield Effect(
                    name=grid.name,
                    type="pair" if axes[1:] else "curve",
                    label=label,
                    axes=list(axes),
                    values=(height - average).tolist(),
                )


def _straight_part(encoder: Encoder, weights: Floats, axes: list[Axis]) -> Floats | float:
    """What a number's own coefficient adds to its curve."""
    if axes[1:] or axes[0].cycle:
        return 0
    number, term = encoder.numbers[axes[0].index], 1 + axes[0].index
    knots = np.clip(axes[0].knots, *number.ends) if number.capped else np.array(axes[0].knots)
    return weights[:, [term]] * (knots - number.mean) * encoder.multipliers[term]


def _of_product(encoder: Encoder, axis: Axis) -> tuple[EffectAxis, Floats]:
    """Values to draw it at, with the reference level too, and each one's weight on each node."""
    if axis.levels:
        names = encoder.categories[axis.index].term_names
        drawn = EffectAxis(column=axis.column, values=names, shares=None)
        return drawn, np.eye(len(names))[:, axis.terms]
    number = encoder.numbers[axis.index]
    n_points = 2 if number.is_binary else _POINTS_OF_PRODUCT
    values = np.linspace(*number.ends, n_points).clip(*axis.range or ())
    return _axis(encoder, axis, values.tolist(), None), values[:, None]


def _axis(
    encoder: Encoder, axis: Axis, numbers: list[float], shares: list[float] | None
) -> EffectAxis:
    names = axis.levels
    if axis.cycle == "weekday":
        names = [_WEEKDAYS[int(day) % 7] for day in numbers]
    elif not (names or axis.cycle) and encoder.numbers[axis.index].is_date:
        names = list(map(iso_text, numbers))
    return EffectAxis(column=axis.column, part=axis.cycle, values=names or numbers, shares=shares)


def _of_texts(model: Model, weights: Floats, labels: list[Label]) -> Iterator[Effect]:
    texts = model.encoder.texts
    for text, own in zip(
        texts, texts.split(model.encoder.weights_of(texts, weights)), strict=False
    ):
        commonest = (text.ngrams[index] for index in np.argsort(text.rarities, kind="stable"))
        words = [ngram[1:] for ngram in commonest if ngram[0] == WORD and " " not in ngram]
        scores = text.scores(own.T.copy(), words := words[:_WORDS_TRIED])
        for label, of_class in zip(labels, scores.T, strict=True):
            order = np.argsort(-of_class, kind="stable").tolist()
            ends = dict.fromkeys(order[:_STRONGEST_WORDS] + order[-_STRONGEST_WORDS:])
            strongest = [WordEffect(word=words[i], contribution=of_class[i]) for i in ends]
            yield Effect(
                name=text.name, type="text", label=label, axes=[], values=[], words=strongest
            )
