"""A stored version, described in full."""

import math
from typing import Any

from linserve.readers.table import Reading
from linserve.registry.entries import Identity, Promotion
from linserve.registry.store import Stored
from linserve.schema.date_columns import iso_text
from linserve.schema.layout import Column, ColumnType, Layout
from linserve.use_cases.like import choices
from linserve_core.analysis.coefficients import Coefficient, Directions, coefficients, directions
from linserve_core.analysis.findings import ColumnTest, Importance
from linserve_core.errors import Notice
from linserve_core.features.encoder import Encoder
from linserve_core.metrics.results import VersionMetrics
from linserve_core.model import FitSummary
from linserve_core.options import Kind
from linserve_core.records import Label, Record


class Input(Record):
    """What a caller sends in one feature column."""

    name: str
    """The column's name."""
    type: ColumnType
    """A number, a category, a vector, a date or text."""
    typical: float | str | None
    """About a number's training median, or a category's commonest level; null is a blank, or
    for a vector or text."""
    levels: list[str] | None = None
    """A category's levels that have a coefficient of their own, apart from the blank."""
    size: int | None = None
    """How many numbers a vector has."""
    unit: str | None = None
    """The currency or percent sign that a number had. 12% is sent as "12%" or as 0.12."""


class Version(Identity):
    """One training's result. It never changes."""

    parent: int | None
    """The version that this is an update of; null if it is none."""
    kind: Kind
    """The kind of classifier."""
    n_rows: int
    """How many rows it was fitted on, those of its parents included."""
    classes: list[Label]
    """The classes, sorted."""
    positive: Label | None
    """The class to detect; null with three or more classes."""
    threshold: float | None
    """The least probability predicted as positive; null with three or more classes."""
    warnings: list[Notice]
    """What to know before trusting this version."""
    promotion: Promotion | None
    """Why it did or didn't go live: with `if_better`, or if it was held back or broke callers."""
    target: str | None
    """The column that held the labels; null if they were sent as `labels`."""
    id_column: str | None
    """The column that is echoed as `ids` beside the scores."""
    input: Reading
    """How the training rows were read."""
    options: dict[str, Any]
    """The options that applied, defaults included."""
    choices: dict[str, Any]
    """Those of them that `like` would carry over: the ones that are not defaults."""
    columns: list[Column]
    """Every column but the target. Bare lists hold those that aren't `ignored`, in this order."""
    inputs: list[Input]
    """The feature columns, in order, with what a form needs to ask for them."""
    coefficients: list[Coefficient]
    """The model, in the columns' own units. Curves, surfaces and words are in its `effects`."""
    importance: list[Importance] | None
    """How much each column moves the score, the largest first. Null for a version from before
    linserve measured it, and for its updates."""
    tests: list[ColumnTest] | None
    """A likelihood-ratio test for each column and named interaction. Null when `fit.aic` is."""
    discriminants: Directions | None
    """LDA's Fisher discriminants; null for the other kinds."""
    fit: FitSummary
    """How the solver fared."""
    metrics: VersionMetrics
    """The metrics measured at training, and for an update, on every batch since."""


def describe(stored: Stored) -> Version:
    """The answer to a training, and to showing a version."""
    artifact = stored.artifact
    model, layout = artifact.model, artifact.layout
    ranks = {column: rank for rank, column in enumerate(layout.features)}
    return Version(
        **dict(stored.identity),
        parent=artifact.parent,
        kind=model.kind,
        n_rows=artifact.n_rows,
        classes=model.classes,
        positive=model.positive,
        threshold=model.threshold,
        warnings=_of_promotion(stored) + artifact.warnings,
        promotion=stored.promotion,
        target=layout.target,
        id_column=layout.id_column,
        input=layout.reading,
        options=artifact.options,
        choices=choices(artifact),
        columns=layout.columns,
        inputs=_inputs(model.encoder, layout),
        coefficients=coefficients(model, layout.features),
        importance=artifact.importance,
        tests=artifact.tests
        and sorted(artifact.tests, key=lambda own: ranks.get(own.column, len(ranks))),
        discriminants=directions(model, layout.features),
        fit=model.fit,
        metrics=artifact.metrics,
    )


def _inputs(encoder: Encoder, layout: Layout) -> list[Input]:
    units = {column.name: column.unit for column in layout.columns}
    inputs = {
        n.name: Input(
            name=n.name, type="number", typical=_rounded(n.centre, n.scale), unit=units[n.name]
        )
        for n in encoder.numbers
        if n.element is None
    }
    for n in filter(lambda n: n.is_date, encoder.numbers):
        inputs[n.name] = Input(name=n.name, type="date", typical=iso_text(math.floor(n.centre)))
    inputs |= {name: Input(name=name, type="text", typical=None) for name in encoder.texts.columns}
    for name, size in encoder.vector_sizes.items():
        inputs[name] = Input(name=name, type="vector", typical=None, size=size)
    for c in encoder.categories:
        commonest = max(zip(c.shares, c.levels, strict=False), default=(0, ""))[1]
        levels = list(filter(None, c.levels))
        inputs[c.name] = Input(
            name=c.name, type="category", typical=commonest or None, levels=levels
        )
    return [inputs[name] for name in layout.features]


def _rounded(value: float, scale: float) -> float:
    """To about a thousandth of the column's spread, or of itself if that is less."""
    unit = min(scale, abs(value))
    return round(value, 3 - math.floor(math.log10(unit))) if unit else value


def _of_promotion(stored: Stored) -> list[Notice]:
    promotion = stored.promotion
    if stored.breaks is not None:
        return list(stored.breaks)
    if promotion is None:
        return []
    if not promotion.promoted:
        return [Notice(code="not_promoted", message=promotion.reason)] * (not stored.identity.live)
    branched = [Notice(code="branched", message=promotion.reason)] if stored.artifact.parent else []
    return promotion.breaks + branched
