"""Training rows as a solver sees them: the design matrix, known only by sums over it."""

import math

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import label_text
from linserve_core.data.smote import oversample
from linserve_core.data.statistic import Statistic
from linserve_core.errors import Notice
from linserve_core.features.encoder import Encoder
from linserve_core.limits import MAX_COEFFICIENTS, MAX_TERMS, check_limit
from linserve_core.options import FitOptions
from linserve_core.records import Floats, Indices
from linserve_core.solvers.blocks import Block, Blocks, block_rows
from linserve_core.solvers.subsample import subsample
from linserve_core.solvers.sufficient_statistics import SufficientStatistics

_SAME_SPREAD = 0.1
_ALREADY_BALANCED = Notice(
    code="already_balanced",
    message="SMOTE had already balanced the classes, so `class_weight` changed nothing.",
)


class Encoded(Statistic[MemoryDataset, Floats]):
    """A statistic of the terms that an encoder makes of the rows."""

    encoder: Encoder
    is_unscaled: bool
    statistic: Statistic[Blocks, Floats]

    def of(self, part: MemoryDataset) -> Floats:
        return self.statistic.of(Blocks(self.encoder, part, self.is_unscaled))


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
        numbers = rows.sample.features.numbers
        self.is_unscaled = is_large and encoder.numbers.can_stay_unscaled(numbers)
        in_memory = rows.in_memory
        self._blocks = (
            None
            if in_memory is None
            else Blocks(encoder, in_memory, self.is_unscaled, is_reused=True)
        )
        self._samples: dict[float, Design] = {}

    def sum(self, statistic: Statistic[Blocks, Floats]) -> Floats:
        if self._blocks:
            return statistic.of(self._blocks)
        return self.rows.aggregate(Encoded(self.encoder, self.is_unscaled, statistic))

    def take(self, rows: Indices) -> Block:
        """Of rows in memory."""
        assert self._blocks
        return self._blocks.take(rows)

    def subsampled(self, share: float) -> "Design":
        if share not in self._samples:
            self._samples[share] = Design(self.encoder, subsample(self.rows, self.encoder, share))
        return self._samples[share]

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


def prepare(
    encoder: Encoder,
    rows: Dataset,
    options: FitOptions,
    earlier: SufficientStatistics | None = None,
) -> tuple[Design, list[Notice]]:
    """The rows as a design, rebalanced if asked. The encoder is that of the real rows."""
    n_listed = int(encoder.is_listed.sum()) - 1
    remedy = "Leave some columns out with `ignore` or `features`."
    check_limit(n_listed, MAX_TERMS, "terms (numbers and levels)", remedy)
    n_coefficients = n_listed * len(rows.classes)
    check_limit(n_coefficients, MAX_COEFFICIENTS, "coefficients (terms × classes)", remedy)

    notices = encoder.notices()
    if options.resample:
        assert rows.in_memory
        rows, of_smote = oversample(rows.in_memory, encoder.numbers.encoded, options.seed or 0)
        notices += of_smote + [_ALREADY_BALANCED] * (options.class_weight == "balanced")
    if isinstance(options.class_weight, dict):
        by_class = [options.class_weight[label_text(label)] for label in rows.classes]
        rows = rows.with_class_weights(np.array(by_class))
    elif options.class_weight:
        rows = rows.with_class_weights(rows.class_totals.mean() / rows.class_totals)
    return Design(encoder, rows, earlier and earlier.on(encoder)), notices
