"""Training rows as a solver sees them: the design matrix, known only by sums over it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from linserve_core.data.columns import CELLS_PER_BLOCK
from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats, Indices
from linserve_core.solvers.blocks import Block, Blocks, BlockSum, block_rows
from linserve_core.solvers.subsample import subsample
from linserve_core.solvers.sufficient_statistics import SufficientStatistics

_SAME_SPREAD = 0.1


@dataclass(frozen=True)
class _Encoded(Statistic[MemoryDataset, Floats]):
    encoder: Encoder
    is_unscaled: bool
    statistic: BlockSum

    def of(self, part: MemoryDataset) -> Floats:
        return self.statistic.of_blocks(Blocks(self.encoder, part, self.is_unscaled))


class Design:
    """A dataset as its encoder's terms.

    Its counts include those of any `earlier` rows. Its sums are over its own rows alone.
    """

    def __init__(
        self, encoder: Encoder, rows: Dataset, earlier: SufficientStatistics | None = None
    ) -> None:
        self.encoder, self.rows, self.earlier = encoder, rows, earlier
        self.class_totals = rows.class_totals + (earlier.class_totals if earlier else 0)
        self.total_weight = float(self.class_totals.sum())
        self.n_rows = len(rows) + (earlier.n_rows if earlier else 0)
        self.width = encoder.width
        is_large = len(rows) > len(rows.sample) or len(block_rows(rows.sample)) > 1
        self.is_unscaled = is_large and encoder.numbers.can_stay_unscaled(
            rows.sample.features.numbers
        )
        held = rows.in_memory
        self._held = None if held is None else Blocks(encoder, held, self.is_unscaled)

    def sum(self, statistic: BlockSum) -> Floats:
        if self._held:
            return statistic.of_blocks(self._held)
        return self.rows.aggregate(_Encoded(self.encoder, self.is_unscaled, statistic))

    def batches(self, order: Indices, size: int) -> Iterator[Block]:
        """Rows in memory, in this order, `size` at a time."""
        assert self._held
        at_once = size * max(CELLS_PER_BLOCK // (size * self.width), 1)
        for start in range(0, len(order), at_once):
            yield from self._held.of(order[start : start + at_once]).split(size)

    def subsampled(self, share: float) -> "Design":
        return Design(self.encoder, subsample(self.rows, self.encoder, share))

    def shows_every_spread(self) -> bool:
        """Whether these rows spread each number as the encoder's did. A sample won't, if a
        column's spread comes from a few far rows."""
        scales = self.rows.column_totals().numbers.spreads.scales
        return all(
            math.isclose(here, there.scale, rel_tol=_SAME_SPREAD)
            for here, there in zip(scales, self.encoder.numbers, strict=True)
        )

    @property
    def is_bare_matrix(self) -> bool:
        """Whether the blocks hold unscaled numbers, and no other terms or weights."""
        return self.is_unscaled and len(self.encoder.kinds) == 1 and not self.rows.is_weighted
