"""A sample of many rows that stands for them all."""

from dataclasses import replace

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.features.encoder import Encoder

_ROWS_KEPT_OF_EACH = 200
_CELLS_FROM_PARTITIONS = 3_000_000


def subsample(rows: Dataset, encoder: Encoder, share: float) -> MemoryDataset:
    """Rare classes, rare levels and heavy rows are likelier to stay, and are weighted to match."""
    totals, n_rows, of_each = rows.class_totals, len(rows), float(_ROWS_KEPT_OF_EACH)
    if not isinstance(rows, MemoryDataset):
        most = _CELLS_FROM_PARTITIONS / (
            len(encoder.numbers) + len(encoder.categories) + len(totals)
        )
        share = min(share, most / n_rows)
        of_each = min(of_each, most / (encoder.level_starts[-1] + len(totals)))
    # Half the places go evenly to the rows, and half evenly to the classes.
    by_class = share * n_rows * (1 / totals.sum() + 1 / len(totals) / totals) / 2
    by_class = np.maximum(by_class, of_each / totals)
    by_term = [of_each / n_rows / np.append(c.shares, 1) for c in encoder.categories]

    def of_part(part: MemoryDataset) -> list[MemoryDataset]:
        rates = by_class[part.labels.codes]
        if part.weights is not None:
            rates *= part.weights
        for encoding, column, own in zip(
            encoder.categories, part.features.categories, by_term, strict=True
        ):
            if own.max() > share:
                np.maximum(rates, own[encoding.lookup(column)][column.codes], out=rates)
        drawn = part.drawn(rates)
        kept = part.subset(drawn)
        return [replace(kept, weights=kept.weights_or_ones / np.minimum(rates[drawn], 1))]

    return MemoryDataset.joined(rows.aggregate(of_part))
