"""All the rows that a model's line was judged on before it learnt them, as updates add to them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from linserve_core.metrics.outcomes import Outcomes

_MOST_ROWS, _MOST_PROBABILITIES = 100_000, 1_000_000


@dataclass(frozen=True)
class Evidence:
    """The outcomes that a version's metrics rest on."""

    outcomes: Outcomes
    n_rows: int
    """How many rows they stand for, which is more than they are once they have been subsampled."""

    def including(self, batch: Outcomes) -> Self:
        """With a batch too. Its rows are spread over the folds, to count in AUC as any do."""
        earlier, sizes = self.outcomes, self.outcomes.fold_sizes
        if earlier.groups is not None:
            batch = replace(batch, groups=int(earlier.groups.max()) + 1 + np.arange(len(batch)))
        both = Outcomes.joined([earlier, batch])
        if sizes:
            dealt = (self.n_rows + np.arange(len(batch))) % len(sizes)
            folds = np.append(np.repeat(np.arange(len(sizes)), sizes), dealt)
            both = both.select(np.argsort(folds, kind="stable"), np.bincount(folds).tolist())
        return type(self)(both, self.n_rows + len(batch))

    def subsampled(self) -> Self:
        """Small enough to store. A rare class stays whole, and the rest keep their total weight."""
        outcomes, n_classes = self.outcomes, len(self.outcomes.classes)
        most = min(_MOST_ROWS, _MOST_PROBABILITIES // n_classes)
        if len(outcomes) <= most:
            return self
        classes, weights = outcomes.actual, outcomes.weights
        totals, counts = np.bincount(classes, weights).astype(np.float64), np.bincount(classes)
        # By weight, so that rows which already stand for others are not drawn from again and again.
        chances = np.minimum(weights * most / n_classes / totals[classes], 1)
        chances[counts[classes] <= most / n_classes] = 1
        # Drawn at even steps along the classes, so that none is lost by chance.
        order = np.random.default_rng(self.n_rows).permutation(len(outcomes))
        order = order[np.argsort(classes[order], kind="stable")]
        is_kept = np.empty(len(outcomes), dtype=bool)
        is_kept[order] = np.diff(np.floor(chances[order].cumsum() + 0.5), prepend=0) > 0
        kept = replace(outcomes, given_weights=weights / chances).take(is_kept)
        return type(self)(kept.with_class_totals(totals), self.n_rows)
