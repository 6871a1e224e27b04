"""The fitted model as one SELECT, for a database to score a table by itself."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from linserve.exports.sql.dates import days_of
from linserve.exports.sql.dialects import DIALECTS
from linserve.exports.sql.levels import term_of
from linserve.exports.sql.numbers import number_of
from linserve.exports.sql.statement import check_size, statement
from linserve.exports.sql.values import (
    Sql,
    add,
    divide,
    either,
    equal,
    first_of,
    greatest,
    least,
    look_up,
    multiply,
    sql,
    subtract,
    where,
)
from linserve.registry.store import Stored
from linserve.requests import ExportChoices
from linserve.schema.target import probability_columns
from linserve_core.errors import LinserveError
from linserve_core.features.expression import Expression
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.model import Model
from linserve_core.prediction.calibrator import Isotonic, Platt

_MOST_WEIGHTS = 50_000
# PostgreSQL raises an error where a result would round to 0.
_LEAST_EXPONENT = -700.0
_ENTRY_BY_ENTRY: dict[str, Callable[..., Any]] = {
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "divide": divide,
    "floor": partial(sql, "FLOOR(_0)"),
    "least": least,
    "greatest": greatest,
    "is_blank": partial(sql, "_0 IS NULL"),
    "equal": equal,
    "or": either,
    "where": where,
}


def write(asked: tuple[Stored, ExportChoices], _: object) -> bytes:
    stored, options = asked
    model, layout = stored.artifact.model, stored.artifact.layout
    dialect, encoder = DIALECTS[options.dialect or "postgres"], model.encoder
    if encoder.vector_sizes:
        cause = "A model that reads vectors can't be written as SQL. Export it as ONNX."
        raise LinserveError("cannot_export", cause)
    expression = encoder.expression(model.weights)
    check_size(dialect, model.weights.size, _MOST_WEIGHTS, "weights")

    ids = [id_column] if (id_column := options.id_column or layout.id_column) else []
    cells = {name: Sql("NULL", ()) for name in [*ids, *layout.features]}
    columns, na_values = {own.name: own for own in layout.columns}, layout.reading.na_values or []
    numbers = [
        days_of(cells[own.name], columns[own.name], na_values)
        if own.is_date
        else number_of(cells[own.name], own, columns[own.name].unit, layout.reading)
        for own in encoder.numbers
    ]
    terms = [term_of(cells[own.name], own, na_values) for own in encoder.categories]
    probabilities = _probabilities(model, _scores(expression, numbers, terms))

    names = ["prediction", *probability_columns(model.classes)]
    is_unreadable = either(*(sql("ABS(_0) > _1", own, MAX_MAGNITUDE) for own in numbers))
    outputs = [(name, cells[name]) for name in ids] + [
        (name, sql("CASE WHEN _0 THEN NULL ELSE _1 END", is_unreadable, value))
        for name, value in zip(names, [_label(model, probabilities), *probabilities], strict=True)
    ]
    return statement(dialect, options.table or stored.identity.model, cells, outputs).encode()


def _scores(scores: Expression, numbers: Sequence[Sql], terms: Sequence[Sql | int]) -> list[Any]:
    @cache
    def lowered(expression: Expression) -> list[Any]:
        """A value or a constant for each of its columns."""
        operator, (first, *others) = expression.operator, expression.operands
        if operator == "numbers":
            return [numbers[index] for index in first]
        if operator == "look_up":
            return [_chosen(terms[first], own.tolist()) for own in others[0].T]
        if operator == "dot":
            values = lowered(first)
            return [
                add(*(multiply(values[index], float(own[index])) for index in np.flatnonzero(own)))
                for own in others[0].T
            ]
        operands = (
            np.array(lowered(o), object)
            if isinstance(o, Expression)
            else np.array(o, float, ndmin=1)
            for o in expression.operands
        )
        columns = (own.tolist() for own in np.broadcast_arrays(*operands))
        return list(map(_ENTRY_BY_ENTRY[operator], *columns))

    return lowered(scores)


def _chosen(term: Sql | int, values: list[float]) -> Any:
    if isinstance(term, int):
        return values[term]
    return look_up(term, {n: own for n, own in enumerate(values) if own != values[-1]}, values[-1])


def _probabilities(model: Model, scores: list[Any]) -> list[Any]:
    link = model.link
    if model.calibrator:
        if link != "sigmoid":
            scores = _log_odds(scores if link == "softmax" else list(map(_log_sigmoid, scores)))
        scores, link = list(map(_corrected, model.calibrator.curves, scores)), model.calibrator.link
    if link == "sigmoid":
        scores = [0.0, *scores]
    elif link == "one_vs_rest":
        scores = list(map(_log_sigmoid, scores))
    odds = _odds(scores)
    total = add(*odds)
    return [divide(own, total) for own in odds]


def _odds(logs: list[Any]) -> list[Sql]:
    """Each against the largest, so that none overflows."""
    top = greatest(*logs)
    return [_exp(subtract(own, top)) for own in logs]


def _exp(value: Any) -> Sql:
    return sql("EXP(_0)", greatest(value, _LEAST_EXPONENT))


def _log_sigmoid(score: Any) -> Sql:
    return sql("_0 - LN(1 + _1)", least(score, 0.0), _exp(sql("-ABS(_0)", score)))


def _log_odds(logs: list[Any]) -> list[Any]:
    """Of each class against the rest. For the likeliest, a subtraction would lose the rest."""
    top, odds, likeliest = greatest(*logs), _odds(logs), _likeliest(logs, range(len(logs)))
    are_top = [equal(likeliest, index) for index in range(len(logs))]
    others = [where(is_top, -MAX_MAGNITUDE, own) for is_top, own in zip(are_top, logs, strict=True)]
    below_top, total = sql("_0 + LN(_1)", greatest(*others), add(*_odds(others))), add(*odds)
    rest = "CASE WHEN _0 THEN _1 ELSE _2 + LN(_3 - _4) END"
    return [
        subtract(own, sql(rest, is_top, below_top, top, total, own_odds))
        for own, own_odds, is_top in zip(logs, odds, are_top, strict=True)
    ]


def _corrected(curve: Platt | Isotonic, log_odds: Any) -> Any:
    if isinstance(curve, Platt):
        return add(multiply(log_odds, curve.slope), curve.intercept)
    knots, heights = curve.log_odds.tolist(), curve.probabilities.tolist()
    slopes = (np.diff(heights) / np.diff(knots)).tolist()
    # A level piece is a constant, so that it meets a threshold or a tie exactly.
    lines = [
        add(multiply(subtract(log_odds, knot), slope), height)
        for knot, height, slope in zip(knots, heights, slopes, strict=False)
    ]
    are_below = (sql("_0 < _1", log_odds, knot) for knot in knots)
    probability = first_of(zip(are_below, [heights[0], *lines], strict=True), heights[-1])
    return sql("LN(_0 / (1 - _0))", probability)


def _likeliest(values: list[Any], labels: Sequence[Any]) -> Any:
    top = greatest(*values)
    are_top = (equal(own, top) for own in values)
    return first_of(zip(are_top, labels[:-1], strict=False), labels[-1])


def _label(model: Model, probabilities: list[Any]) -> Any:
    if (positive := model.positive_index) is None:
        return _likeliest(probabilities, model.classes)
    is_positive = sql("_0 >= _1", probabilities[positive], model.threshold)
    return where(is_positive, model.classes[positive], model.classes[1 - positive])
