"""Scalar SQL as a graph of values, in which constants are folded and nothing stands twice."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

_LONGEST_CHAIN = 20


@dataclass(eq=False)
class Sql:
    """A value for each row. Operands are other values or constants, and never enter the template.

    The template is SQL with `_0`, `_1`, … for them, or the name of one in `dialects.py`. Any value
    may be worked out for every row, so what could raise an error must share its guard's template.
    """

    template: str
    operands: Sequence[Any]
    is_column: bool = False
    """Whether it must be a column of its own, even if it is written only once."""


_made: WeakValueDictionary[object, Sql] = WeakValueDictionary()


def sql(template: str, *operands: Any) -> Sql:
    """The same object for the same work, so that the statement can do it once."""
    key = template, operands, tuple(map(type, operands))
    return _made.setdefault(key, Sql(template, operands))


def chain(operator: str, values: Sequence[Any]) -> Any:
    """Joined by an operator, or by a function of many. In groups, since engines limit depth."""
    if len(values) > _LONGEST_CHAIN:
        starts = range(0, len(values), _LONGEST_CHAIN)
        return chain(operator, [chain(operator, values[at : at + _LONGEST_CHAIN]) for at in starts])
    slots = [f"_{index}" for index in range(len(values))]
    template = f"{operator}{', '.join(slots)})" if "(" in operator else f" {operator} ".join(slots)
    return sql(template, *values) if values[1:] else values[0]


def add(*values: Any) -> Any:
    terms = [own for own in values if isinstance(own, Sql)]
    constant = math.fsum(own for own in values if not isinstance(own, Sql))
    return chain("+", [*terms, constant] if constant or not terms else terms)


def subtract(value: Any, other: Any) -> Any:
    return sql("_0 - _1", value, other) if isinstance(other, Sql) else add(value, -other)


def multiply(value: Any, other: Any) -> Any:
    if 0 in (value, other):
        return 0.0
    if isinstance(value, Sql) and isinstance(other, Sql):
        # Most of a grid's nodes weigh nothing, and their sums need not be worked out.
        return sql("CASE WHEN _1 = 0 THEN 0 ELSE _0 * _1 END", value, other)
    return value if other == 1 else other if value == 1 else sql("_0 * _1", value, other)


def divide(value: Any, other: Any) -> Any:
    return value if other == 1 else sql("_0 / _1", value, other)


def least(*values: Any) -> Any:
    return chain("LEAST(", [own for own in values if own != math.inf])


def greatest(*values: Any) -> Any:
    return chain("GREATEST(", [own for own in values if own != -math.inf])


def equal(value: Any, other: Any) -> Any:
    """Nothing equals NaN, which SQL can't write."""
    return other == other and sql("_0 = _1", value, other)


def either(*conditions: Any) -> Any:
    return chain("OR", [own for own in conditions if own is not False] or [False])


def where(condition: Any, if_true: Any, if_false: Any = None) -> Any:
    return first_of([(condition, if_true)], if_false)


def first_of(branches: Iterable[tuple[Any, Any]], default: Any, subject: Sql | None = None) -> Any:
    """A CASE: the result of the first condition that holds, or that equals `subject`."""
    kept = [own for own in branches if own[0] is not False]
    if all(result == default for _, result in kept):
        return default
    whens = " ".join(f"WHEN _{2 * n + 2} THEN _{2 * n + 3}" for n in range(len(kept)))
    template = f"CASE {'_0' * bool(subject)} {whens} ELSE _1 END"
    return sql(template, subject, default, *(part for own in kept for part in own))


def look_up(key: Sql, table: Mapping[Any, Any], default: Any) -> Any:
    key.is_column = True  # DuckDB would work it out again for each branch.
    return first_of(table.items(), default, key)
