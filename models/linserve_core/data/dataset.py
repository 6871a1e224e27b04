"""What the pipeline asks of training rows, whether they are in memory or in partitions."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import TYPE_CHECKING, Protocol, Self, TypeVar

from linserve_core.records import Floats, Label

if TYPE_CHECKING:
    from linserve_core.data.in_memory import MemoryDataset
    from linserve_core.data.totals import ColumnTotals


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Total = TypeVar("Total", bound=Addable)


def added(totals: Iterable[Total | None]) -> Total | None:
    """None stands for no rows."""
    present = (total for total in totals if total is not None)
    first = next(present, None)
    return None if first is None else reduce(operator.add, present, first)


class Dataset(Protocol):
    def __len__(self) -> int: ...

    @property
    def classes(self) -> list[Label]: ...

    @property
    def class_totals(self) -> Floats:
        """Each class's weight."""

    @property
    def is_weighted(self) -> bool: ...

    @property
    def is_counted(self) -> bool:
        """Whether the weights count independent observations, as standard errors assume."""

    @property
    def sample(self) -> "MemoryDataset":
        """Rows to look at: all of them, or as many as memory allows, drawn at random."""

    def column_totals(self) -> "ColumnTotals": ...

    def aggregate(self, of_part: Callable[["MemoryDataset"], Total]) -> Total:
        """Every part has all of `classes`, though it may have no row of some."""

    def with_class_weights(self, by_class: Floats) -> "Dataset": ...

    def mapped(self, change: Callable[["MemoryDataset"], "MemoryDataset"]) -> Self:
        """With the same change to every part, which must keep its rows and classes."""
