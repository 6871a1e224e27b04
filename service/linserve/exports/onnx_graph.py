"""A small builder of ONNX graphs."""

from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
# Old enough for runtimes from 2021 on.
_OPSETS, _IR_VERSION = {"": 13, ML_DOMAIN: 2}, 7


class Node(str):
    """The name of a tensor in the graph."""


class Graph:
    def __init__(self, reserved: Collection[str]) -> None:
        self._names = (Node(f"t{n}") for n in count() if f"t{n}" not in reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, type: int, width: int) -> Node:
        self._inputs.append(helper.make_tensor_value_info(name, type, ["N", width]))
        return Node(name)

    def output(self, name: str, node: Node, type: int, *shape: int) -> None:
        self._nodes.append(helper.make_node("Identity", [node], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, type, ["N", *shape]))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> Node:
        """An operand that isn't a node becomes a constant."""
        name, inputs = next(self._names), list(map(self._as_node, operands))
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def model(self, name: str) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            producer_name="linserve",
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
        )

    def _as_node(self, operand: Any) -> Node:
        if isinstance(operand, Node):
            return operand
        name = next(self._names)
        self._constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name
