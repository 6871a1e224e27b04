"""Putting the report together. It runs in a process of its own, since drawing takes a second."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from linserve.registry.store import Stored
from linserve.report import TRAFFIC_PLACE, thresholds
from linserve.report.curves import largest_classes, loss_chart, metric_charts
from linserve.report.drawing import COLOURS
from linserve.report.effects import effect_chart
from linserve.report.odds_ratios import odds_ratio, steps_of
from linserve.report.planes import plane_charts
from linserve.report.shapes import shape_charts
from linserve.report.templates import TEMPLATES
from linserve.report.verdict import reading_coefficients, verdict
from linserve.requests import ReportOptions
from linserve.use_cases.describe import Version, describe
from linserve.use_cases.effects import effects
from linserve.use_cases.thresholds import Pricing
from linserve_core.analysis.coefficients import Coefficient
from linserve_core.analysis.points import Points
from linserve_core.defaults import refuse_many_classes
from linserve_core.features.encoder import Encoder
from linserve_core.records import Label

_CLASSES_IN_MATRIX = 20
_CLASSES_WITH_EFFECTS, _CLASSES_WITH_TABLES = 4, 20
_MOST_COEFFICIENTS = 400
_KINDS = {"logistic": "Logistic regression", "softmax": "Softmax regression", "lda": "LDA"}


@dataclass(frozen=True)
class _OfClass:
    label: Label
    coefficients: list[Coefficient]
    """The intercept first."""


def render(request: tuple[Stored, bytes | None, ReportOptions], _: object) -> str:
    """All but the section on live traffic, so that it never changes."""
    stored, stored_points, options = request
    artifact, version = stored.artifact, describe(stored)
    model, metrics = artifact.model, artifact.metrics
    points = None
    with suppress(ValueError):  # Damaged points cost one plot, not the report.
        points = Points.model_validate_json(stored_points or "")
    coloured = largest_classes(metrics, len(COLOURS))
    by_class = _coefficients(version, model.encoder)
    largest = [
        effect_chart(model.encoder, own.label, own.coefficients[1:])
        for own in by_class[:_CLASSES_WITH_EFFECTS]
    ]
    steps = steps_of(model.encoder)
    labels = [own.label for own in by_class[:_CLASSES_WITH_EFFECTS]]
    shapes, n_undrawn = shape_charts(effects(stored).effects, labels)
    return TEMPLATES.get_template("page.html").render(
        version=version,
        metrics=metrics,
        traffic_place=TRAFFIC_PLACE,
        kind=_KINDS[version.kind],
        verdict=verdict(version),
        in_matrix=largest_classes(metrics, _CLASSES_IN_MATRIX),
        n_coloured=len(coloured),
        metric_charts=metric_charts(metrics),
        effect_charts=list(filter(None, largest)),
        shape_charts=shapes,
        n_undrawn=n_undrawn,
        curved={
            axis.column for grid in model.encoder.smooths if not grid.axes[1:] for axis in grid.axes
        },
        texts={text.name: len(text.ngrams) for text in model.encoder.texts},
        by_class=by_class,
        references={model.encoder.terms[levels.start].name for levels in model.encoder.factors},
        odds_ratio=lambda own: odds_ratio(own, steps.get(own.term, 1)),
        most_per_class=_MOST_COEFFICIENTS // len(by_class),
        numbers={number.name: number for number in reversed(model.encoder.numbers)},
        categories={category.name: category for category in model.encoder.categories},
        vectors=model.encoder.vector_sizes,
        reading=reading_coefficients(version, model),
        loss_chart=loss_chart(version.fit),
        plane_charts=plane_charts(model, points, coloured, version) if points else [],
        **_costs(stored, options),
    )


def _coefficients(version: Version, encoder: Encoder) -> list[_OfClass]:
    """The largest classes first. A vector's elements mean nothing singly, and are left out."""
    elements = {number.term_name for number in encoder.numbers if number.element is not None}
    supports = {figures.label: figures.support for figures in version.metrics.per_class}
    by_class = [
        _OfClass(label, [c for c in own if c.term not in elements])
        for label, own in groupby(version.coefficients, lambda c: c.label)
    ]
    return sorted(by_class, key=lambda own: -supports[own.label])[:_CLASSES_WITH_TABLES]


def _costs(stored: Stored, options: ReportOptions) -> dict[str, Any]:
    artifact = stored.artifact
    given = options.model_dump(include={"cost_fp", "cost_fn"}, exclude_none=True)
    if given and artifact.model.threshold is None:
        refuse_many_classes(min(given), len(artifact.model.classes))
    pricing = Pricing.of(artifact, options)
    return {
        "pricing": pricing,
        "is_tuned": isinstance(artifact.options.get("threshold"), str | dict),
        "cost_chart": pricing and thresholds.cost_chart(pricing),
    }
