"""Named statistics: all that can be asked of rows which may lie elsewhere."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce
from typing import Generic, Protocol, Self, TypeVar


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Part = TypeVar("Part")
Total = TypeVar("Total", bound=Addable)


class Statistic(ABC, Generic[Part, Total]):
    """A question whose answers for a dataset's parts add up to the answer for the whole.

    Each is a dataclass of plain values, so what travels to the rows is its name and those values,
    and never code.
    """

    @abstractmethod
    def of(self, part: Part) -> Total: ...


def added(totals: Iterable[Total | None]) -> Total | None:
    """The sum of the totals, where None stands for no rows."""
    present = (total for total in totals if total is not None)
    first = next(present, None)
    return None if first is None else reduce(operator.add, present, first)
