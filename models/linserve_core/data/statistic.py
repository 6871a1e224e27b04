"""Named statistics: all that can be asked of rows which may lie elsewhere."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Generic, Protocol, Self, TypeVar, dataclass_transform


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Part = TypeVar("Part")
Total = TypeVar("Total", bound=Addable)


@dataclass_transform(frozen_default=True)
class Statistic(ABC, Generic[Part, Total]):
    """A question whose answers for a dataset's parts add up to the answer for the whole.

    Each subclass is made a frozen dataclass, of plain values. So what travels to the rows is its
    name and those values, and never code.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True)(cls)

    @abstractmethod
    def of(self, part: Part, /) -> Total: ...


def added(totals: Iterable[Total | None]) -> Total | None:
    """The sum of the totals, where None stands for no rows."""
    present = (total for total in totals if total is not None)
    first = next(present, None)
    return None if first is None else reduce(operator.add, present, first)
