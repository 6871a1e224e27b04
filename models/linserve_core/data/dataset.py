"""What the pipeline asks of training rows, whether they are in memory or in partitions."""

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.splits import Result, Splits
from linserve_core.data.statistic import Statistic, Total
from linserve_core.data.totals import ColumnTotals
from linserve_core.records import Floats, Indices, Label


class Dataset(Protocol):
    """Labelled rows, which answer named statistics and split themselves into folds."""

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
        """Whether the weights count observations, as standard errors assume."""

    @property
    def is_private(self) -> bool:
        """Whether only sums may be known of the rows, so that `sample` has none."""

    @property
    def sample(self) -> MemoryDataset:
        """Rows to look at: all of them, or as many as memory allows, drawn at random."""

    @property
    def in_memory(self) -> MemoryDataset | None:
        """Every row, for what no statistic can serve. None if the rows lie elsewhere."""

    def column_totals(self) -> ColumnTotals: ...

    def aggregate(self, statistic: Statistic[MemoryDataset, Total]) -> Total:
        """Its sum over the parts. Each has all of `classes`, though maybe no row of some."""

    def with_class_weights(self, by_class: Floats) -> "Dataset": ...

    def mapped(self, change: Callable[[MemoryDataset], MemoryDataset]) -> Self:
        """With the same change to every part, which must keep its rows and classes."""

    def splits(self, n_folds: int, share: float | None, seed: int) -> Splits:
        """For the metrics: a holdout of that `share`, or else up to `n_folds` folds."""

    def tuning_splits(self, seed: int) -> Splits: ...

    def map_folds(self, work: Callable[[Indices, Indices], Result], splits: Splits) -> list[Result]:
        """Does the work for each fold: in turn, or where every statistic costs a wait, together."""

    def take(self, units: Indices, /) -> "Dataset":
        """To fit: without the classes that only the other units have."""

    def subset(self, units: Indices, /) -> "Dataset":
        """To judge by: with all of `classes`."""

    def scoring_rates(self, splits: Splits | None) -> Floats | None:
        """If too many rows are set aside to score them all, each class's chance of being scored."""


AnyDataset = TypeVar("AnyDataset", bound=Dataset)
