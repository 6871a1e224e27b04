"""A sample of many rows that stands for them all."""

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats

_ROWS_KEPT_OF_EACH = 200
_CELLS_FROM_PARTITIONS = 3_000_000


def subsample(rows: Dataset, encoder: Encoder, share: float) -> MemoryDataset:
    """Draws about this share of the rows into memory.

    Rare classes, rare levels and heavy rows are likelier to stay, and are weighted to match.
    """
    totals, n_rows, of_each = rows.class_totals, len(rows), float(_ROWS_KEPT_OF_EACH)
    if rows.in_memory is None:
        width = len(encoder.numbers) + len(encoder.categories) + len(totals)
        most = _CELLS_FROM_PARTITIONS / width
        share = min(share, most / n_rows)
        of_each = min(of_each, most / (len(encoder.categories.terms) + len(totals)))
    # Half the places go evenly to the rows, and half evenly to the classes.
    by_class = share * n_rows * (1 / totals.sum() + 1 / len(totals) / totals) / 2
    by_class = np.maximum(by_class, of_each / totals)
    parts = rows.aggregate(_Subsample(encoder, by_class, of_each / n_rows, share))
    return MemoryDataset.joined(parts)


class _Subsample(Statistic[MemoryDataset, list[MemoryDataset]]):
    encoder: Encoder
    by_class: Floats
    """A row's chance of staying, for each unit of its weight."""
    share_for_each_level: float
    share: float

    def of(self, part: MemoryDataset) -> list[MemoryDataset]:
        rates = self.by_class[part.labels.codes]
        if part.weights is not None:
            rates *= part.weights
        for encoding, column in zip(self.encoder.categories, part.features.categories, strict=True):
            by_level = self.share_for_each_level / np.append(encoding.shares, 1)
            if by_level.max() > self.share:
                np.maximum(rates, by_level[encoding.lookup(column)][column.codes], out=rates)
        return [part.subsample(rates)]
