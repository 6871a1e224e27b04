"""A small builder of ONNX graphs."""

from collections.abc import Collection
from itertools import count, islice
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"
# Old enough for runtimes from 2021 on.
OLDEST_OPSET, _ML_OPSET = 13, 2


class Node(str):
    """The name of a tensor in the graph."""


class Graph:
    def __init__(self, reserved: Collection[str], opset: int) -> None:
        self._opset = opset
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
        return self.several(1, operator, *operands, **attributes)[0]

    def several(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[Node]:
        """An operator's first `count` outputs."""
        names, inputs = list(islice(self._names, count)), list(map(self._as_node, operands))
        self._nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def log_sum_exp(self, node: Node, axis: int) -> Node:
        """Opset 18 made the axes an operand."""
        if self._opset < 18:
            return self("ReduceLogSumExp", node, axes=[axis])
        return self("ReduceLogSumExp", node, [axis])

    def model(self, name: str) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", self._opset), helper.make_opsetid(ML_DOMAIN, _ML_OPSET)]
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            producer_name="linserve",
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
        )

    def _as_node(self, operand: Any) -> Node:
        if isinstance(operand, Node):
            return operand
        name = next(self._names)
        self._constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name
