"""The fitted model as an ONNX graph, in double precision throughout."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import orjson
from onnx import TensorProto, helper

from linserve.exports.onnx_graph import OLDEST_OPSET, Graph, Node
from linserve.exports.onnx_levels import LEVELS_OPSET, Lookup, look_up
from linserve.registry.store import Stored
from linserve.requests import ExportChoices
from linserve.schema.na_values import na_numbers
from linserve_core.features.expression import Expression
from linserve_core.model import Model
from linserve_core.prediction.calibrator import Isotonic, Platt

_OUTPUTS = ("label", "probabilities", "unmatched")
_OPERATORS = {
    "dot": "MatMul",
    "add": "Sum",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "floor": "Floor",
    "least": "Min",
    "greatest": "Max",
    "is_blank": "IsNaN",
    "equal": "Equal",
    "or": "Or",
    "where": "Where",
}
_LABEL_TYPES = {str: TensorProto.STRING, int: TensorProto.INT64, bool: TensorProto.BOOL}


def write(asked: tuple[Stored, ExportChoices], _: object) -> bytes:
    stored = asked[0]
    model, columns = stored.artifact.model, stored.artifact.layout.features
    expression, names = model.encoder.expression(model.weights), _input_names(columns)
    categories = {category.name: category for category in model.encoder.categories}
    graph = Graph(set(names.values()), LEVELS_OPSET if categories else OLDEST_OPSET)
    inputs = {
        column: graph.input(
            name,
            TensorProto.STRING if column in categories else TensorProto.DOUBLE,
            model.encoder.vector_sizes.get(column, 1),
        )
        for column, name in names.items()
    }
    na_values = stored.artifact.layout.reading.na_values or []
    lookups = {n: look_up(graph, own, inputs[n], na_values) for n, own in categories.items()}
    for number in model.encoder.numbers:
        for code in na_numbers(na_values) if number.element is None else ():
            own = inputs[number.name]
            inputs[number.name] = graph("Where", graph("Equal", own, code), np.nan, own)
    probabilities = _probabilities(graph, model, _scores(graph, model, expression, inputs, lookups))
    labels = _labels(graph, model, probabilities)
    graph.output("label", labels, _LABEL_TYPES[type(model.classes[0])])
    graph.output("probabilities", probabilities, TensorProto.DOUBLE, len(model.classes))
    unmatched = _unmatched(graph, columns, lookups, labels)
    graph.output("unmatched", unmatched, TensorProto.BOOL, len(columns))

    file = graph.model(stored.identity.model)
    file.model_version = stored.identity.version
    about = {"classes": model.classes, "columns": columns, "threshold": model.threshold}
    helper.set_model_props(file, {key: orjson.dumps(own).decode() for key, own in about.items()})
    return bytes(file.SerializeToString())


def _input_names(columns: Sequence[str]) -> dict[str, str]:
    """An input can't have an output's name."""
    names = {}
    for column in columns:
        name = column
        while name in _OUTPUTS or (name != column and name in columns):
            name += "_"
        names[column] = name
    return names


def _scores(
    graph: Graph,
    model: Model,
    scores: Expression,
    inputs: dict[str, Node],
    lookups: dict[str, Lookup],
) -> Node:
    encoder = model.encoder
    columns = [inputs[name] for name in encoder.numbers.spans]
    numbers = graph("Concat", *columns, axis=1) if columns else None

    @cache
    def lowered(expression: Expression) -> Node:
        if expression.operator == "numbers":
            return graph("Gather", numbers, *expression.operands, axis=1)
        if expression.operator == "look_up":
            category, table = expression.operands
            return graph("Gather", table, lookups[encoder.categories[category].name].term, axis=0)
        operands = (
            lowered(o) if isinstance(o, Expression) else np.asarray(o, np.float64)
            for o in expression.operands
        )
        return graph(_OPERATORS[expression.operator], *operands)

    return lowered(scores)


def _unmatched(
    graph: Graph, columns: Sequence[str], lookups: dict[str, Lookup], labels: Node
) -> Node:
    """Rows × inputs. Numbers have a place too, so that it lines up and is never 0 wide."""
    never = graph("Expand", False, graph("Shape", graph("Unsqueeze", labels, [1])))
    flags = {name: graph("Unsqueeze", own.is_unmatched, [1]) for name, own in lookups.items()}
    return graph("Concat", *(flags.get(column, never) for column in columns), axis=1)


def _probabilities(graph: Graph, model: Model, scores: Node) -> Node:
    link = model.link
    if model.calibrator:
        corrected = [
            _corrected(graph, curve, log_odds)
            for curve, log_odds in zip(
                model.calibrator.curves, _log_odds(graph, model, scores), strict=True
            )
        ]
        scores, link = graph("Concat", *corrected, axis=1), model.calibrator.link
    if link == "sigmoid":
        scores = graph("Concat", graph("Mul", scores, 0.0), scores, axis=1)
    elif link == "one_vs_rest":
        scores = _log_sigmoid(graph, scores)
    return graph("Softmax", scores, axis=1)


def _log_sigmoid(graph: Graph, scores: Node) -> Node:
    odds = graph("Exp", graph("Neg", graph("Abs", scores)))
    return graph("Sub", graph("Min", scores, 0.0), graph("Log", graph("Add", odds, 1.0)))


def _log_odds(graph: Graph, model: Model, scores: Node) -> list[Node]:
    """Of each score's class against the rest."""
    if model.link == "sigmoid":
        return [scores]
    logs = scores if model.link == "softmax" else _log_sigmoid(graph, scores)
    indices, each = np.arange(len(model.classes)), []
    for index in indices:
        others = graph("Gather", logs, np.delete(indices, index), axis=1)
        rest = graph.log_sum_exp(others, axis=1)
        each.append(graph("Sub", graph("Gather", logs, [index], axis=1), rest))
    return each


def _corrected(graph: Graph, curve: Platt | Isotonic, log_odds: Node) -> Node:
    if isinstance(curve, Platt):
        return graph("Add", graph("Mul", log_odds, curve.slope), curve.intercept)
    knots, heights = curve.log_odds, curve.probabilities
    within = graph("Clip", log_odds, knots[0], knots[-1])
    passed = graph("Cast", graph("GreaterOrEqual", within, knots), to=TensorProto.INT64)
    piece = graph("Sub", graph("ReduceSum", passed, [1]), 1)
    slopes = np.append(np.diff(heights) / np.diff(knots), 0)
    along = graph("Sub", within, graph("Gather", knots, piece))
    rise = graph("Mul", along, graph("Gather", slopes, piece))
    probability = graph("Add", graph("Gather", heights, piece), rise)
    return graph("Log", graph("Div", probability, graph("Sub", 1.0, probability)))


def _labels(graph: Graph, model: Model, probabilities: Node) -> Node:
    classes = model.classes
    if model.positive_index is None:
        index = graph("ArgMax", probabilities, axis=1, keepdims=0)
    else:
        classes = classes if model.positive_index else classes[::-1]
        positive = graph("Gather", probabilities, model.positive_index, axis=1)
        is_positive = graph("GreaterOrEqual", positive, model.threshold)
        index = graph("Cast", is_positive, to=TensorProto.INT64)
    is_text = isinstance(classes[0], str)
    return graph("Gather", np.array(classes, object) if is_text else classes, index)
