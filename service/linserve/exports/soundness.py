"""What holds for every artifact that training makes, checked for one that comes from outside.

The records check their own types and shapes. These are the rules that span them, without which
scoring could overflow, or a report mislead or fail.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from linserve.readers.limits import MAX_COLUMNS
from linserve.readers.numerals import UNITS
from linserve.readers.table import column_name
from linserve.registry.artifact import Artifact
from linserve_core.checks import Rule, add_up, are_distinct, are_shares, rises, within
from linserve_core.limits import MAX_CLASSES, MAX_COEFFICIENTS
from linserve_core.metrics.results import Metrics
from linserve_core.model import Model
from linserve_core.prediction.calibrator import Platt

# Times the largest standardised number, and then a calibration's slope, this is still finite.
_LARGEST_WEIGHT = 1e70


def first_fault(artifact: Artifact) -> str | None:
    """The rules come in an order in which each can rely on those before it."""
    return next((rule for holds, rule in _rules(artifact) if not holds), None)


def _rules(artifact: Artifact) -> Iterator[Rule]:
    yield from artifact.model.encoder.rules()
    yield from _of_model(artifact.model)
    yield from _of_layout(artifact)
    for metrics in filter(None, [artifact.metrics, artifact.metrics.batch]):
        yield from _of_metrics(metrics, artifact.model)
    yield 0 < artifact.n_rows < 2**63, "`n_rows` must be a count"
    if counts := artifact.threshold_counts:
        tally, effects = counts.tally, list(dict(counts.effects).values())
        yield (
            artifact.model.positive is not None
            and are_shares(tally.probabilities)
            and rises(tally.probabilities)
            and _are_counts([tally.positives, tally.negatives])
            and within(effects, 1 / _LARGEST_WEIGHT, _LARGEST_WEIGHT),
            "`threshold_counts` must count the rows of two classes by rising probability",
        )
    yield (
        _is_moderate([own.importance for own in artifact.importance or ()])
        and (not artifact.tests or None not in (artifact.model.fit.aic, artifact.model.fit.bic)),
        "`importance` must be of a size that a score can have, and `tests` need `aic` and `bic`",
    )
    if profile := artifact.profile:
        yield (
            0.5 < profile.n_rows < _LARGEST_WEIGHT
            and all(rises(h.edges) and add_up(h.shares) for h in profile.numbers + profile.scores),
            "`profile` must have rising edges, and shares that add up to 1",
        )


def _of_model(model: Model) -> Iterator[Rule]:
    classes = model.classes
    yield (
        2 <= len(classes) <= MAX_CLASSES
        and len(set(map(type, classes))) == 1
        and classes == sorted(set(classes))
        and (isinstance(classes[0], str) or all(abs(int(label)) < 2**63 for label in classes)),
        f"`classes` must be from 2 to {MAX_CLASSES} labels of one type, distinct and sorted",
    )
    yield (
        model.positive is None if len(classes) > 2 else type(model.positive) is type(classes[0]),
        "`positive` must be one of two classes, or else null",
    )
    yield (
        (model.encoder.is_listed.sum() - 1) * len(classes) <= MAX_COEFFICIENTS,
        f"a model has at most {MAX_COEFFICIENTS:,} coefficients",
    )
    link = "one_vs_rest" if model.kind == "logistic" else "softmax"
    yield model.link in ("sigmoid", link), "`link` must be that of the `kind`"
    yield _is_moderate(model.weights), "`weights` must be of a size that can be scored"
    yield (
        model.std_errors is None or within(model.std_errors, 0, np.inf),
        "`std_errors` can't be negative",
    )
    axes = model.discriminants
    yield (axes is not None) == (model.kind == "lda"), "LDA alone has `discriminants`"
    yield (
        axes is None
        or (
            len(axes.explained) < len(classes)
            and axes.weights.size == len(axes.explained) * model.weights.shape[1]
            and _is_moderate(axes.weights)
            and are_shares([*axes.explained, axes.shrinkage])
        ),
        "`discriminants` must have weights and a share for each",
    )
    for curve in model.calibrator.curves if model.calibrator else ():
        yield (
            curve.slope >= 0 and _is_moderate([curve.slope, curve.intercept])
            if isinstance(curve, Platt)
            else rises(curve.log_odds) and within(np.diff(curve.probabilities), 0, 1),
            "a calibration curve must rise",
        )
    yield _is_moderate(model.fit.loss_history), "`loss_history` must hold losses"


def _of_layout(artifact: Artifact) -> Iterator[Rule]:
    layout, encoder = artifact.layout, artifact.model.encoder
    names = [column.name for column in layout.columns]
    yield (
        len(names) <= MAX_COLUMNS
        and are_distinct(names)
        and sorted(names) == sorted(layout.sent_order)
        and layout.target not in names
        and layout.id_column in (None, *names)
        and all(name == column_name(name, 0) for name in names),
        "`layout` must name each column once, and the target apart from them",
    )
    types = {n.name: "number" if n.element is None else "vector" for n in encoder.numbers}
    types |= {c.name: "category" for c in encoder.categories}
    dates = [n.name for n in encoder.numbers if n.is_date]
    types |= dict.fromkeys(dates, "date") | dict.fromkeys(encoder.texts.columns, "text")
    plain = [n.name for n in encoder.numbers if n.element is None]
    yield plain[len(plain) - len(dates) :] == dates, "dates must follow the other numbers"
    yield (
        all(column.type == types.get(column.name, "ignored") for column in layout.columns),
        "each column's `type` must be the one that the encoder has for it",
    )
    yield (
        all(column.unit in (None, *UNITS[1:]) for column in layout.columns),
        "a column's `unit` must be a known currency, or %",
    )


def _of_metrics(metrics: Metrics, model: Model) -> Iterator[Rule]:
    size = len(model.classes)
    yield (
        # As text, since True is 1 to Python.
        repr([metrics.classes, [own.label for own in metrics.per_class], metrics.positive])
        == repr([model.classes, model.classes, model.positive])
        and metrics.threshold == model.threshold,
        "`metrics` must have the model's classes and threshold",
    )
    yield (
        [len(row) for row in metrics.confusion_matrix] == [size] * size
        and _are_counts(metrics.confusion_matrix)
        and _are_counts([own.support for own in metrics.per_class])
        and 0 < metrics.n_rows < 2**63,
        "`metrics` must count the rows of each class",
    )
    shares = [metrics.accuracy, metrics.baseline_accuracy]
    for own in (metrics, *metrics.per_class, metrics.averages.macro, metrics.averages.weighted):
        shares += filter(None, [own.precision, own.recall, own.f1, own.auc, own.average_precision])
    shares += [end for _, interval in metrics.intervals for end in interval or ()]
    yield are_shares(shares), "AUC, accuracy and the like must be from 0 to 1"
    for _, curves in metrics.curves:
        for curve in curves:
            lists = [value for _, value in curve if isinstance(value, list)]
            yield (
                curve.label in model.classes
                and len(set(map(len, lists))) == 1
                and _is_moderate([[value or 0 for value in values] for values in lists]),
                "a curve must be of one class, with lists of one length",
            )


def _is_moderate(values: ArrayLike) -> bool:
    return within(values, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)


def _are_counts(values: ArrayLike) -> bool:
    return within(values, 0, _LARGEST_WEIGHT) and float(np.sum(values)) > 1 / _LARGEST_WEIGHT
