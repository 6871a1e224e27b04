"""A score as a small tree of operations, from which each export format writes its own code."""

from typing import Any, Literal

Operator = Literal[
    # Of a model's columns, by index: rows × those numbers, and rows × the scores in a table.
    "numbers",
    "look_up",
    # Rows × terms, by an array of terms × scores.
    "dot",
    # Entry by entry. A constant is a number, or an array with one for each column.
    "add",  # Of any number of operands.
    "subtract",
    "multiply",
    "divide",
    "floor",
    "least",
    "greatest",
    "is_blank",
    "equal",
    "or",
    "where",
]


class Expression:
    """A value for each row and some columns. One that is used twice is worked out once."""

    def __init__(self, operator: Operator, *operands: Any) -> None:
        self.operator, self.operands = operator, operands

    def __sub__(self, other: Any) -> "Expression":
        return Expression("subtract", self, other)

    def __mul__(self, other: Any) -> "Expression":
        return Expression("multiply", self, other)

    def __matmul__(self, weights: Any) -> "Expression":
        return Expression("dot", self, weights)

    def clip(self, low: Any, high: Any) -> "Expression":
        return Expression("least", Expression("greatest", self, low), high)

    def where(self, if_true: Any, if_false: Any) -> "Expression":
        return Expression("where", self, if_true, if_false)
