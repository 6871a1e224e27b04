"""A softmax Hessian, closely, without a block of terms × terms for every pair of classes.

The block for classes k and l is −Σ pₖ·pₗ·x·xᵀ: the second moments of the rows x, each weighted by
how much the model is in doubt between the two. A class's own block is minus the sum of its others.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linserve_core.records import Floats, Indices
from linserve_core.solvers.linear_systems import TINY

_PAIRS_PER_CLASS = 2


@dataclass(frozen=True)
class ClassPairs:
    """The blocks of each class, and of the pairs that are most often mistaken for each other.

    Any other pair keeps only its rows' weight and mean, and takes its covariance from its two
    classes. Like softmax's own Hessian, it is convex, and ignores what all classes' weights share.
    """

    intercept_rows: Floats
    """Of every pair's block, in the order of `np.triu_indices`."""
    pairs: Indices
    """Blocks × 2: the classes of each block that is kept."""
    blocks: Floats

    def __matmul__(self, weights: Floats) -> Floats:
        return self.whole @ weights

    @cached_property
    def whole(self) -> Floats:
        """The Hessian written out, class after class."""
        n_classes, width = int(self.pairs.max()) + 1, self.blocks.shape[1]
        (first, second), upper = self.pairs.T, np.triu_indices(n_classes, 1)
        sums = np.zeros((n_classes, n_classes, width))
        sums[upper] = sums[upper[::-1]] = -self.intercept_rows
        sums[first, second] = sums[second, first] = 0
        totals = sums[:, :, 0]
        means = sums / np.maximum(totals, TINY)[:, :, None]

        hessian = np.empty((n_classes, width, n_classes, width))
        by_pair = hessian.swapaxes(1, 2)
        np.multiply(-sums[:, :, :, None], means[:, :, None, :], out=by_pair)
        by_pair[first, second] = by_pair[second, first] = self.blocks
        # What a class's own block has beyond its pairs' so far is their scatter about their means.
        scatters = by_pair.sum(axis=1)
        shares = totals / np.maximum(totals.sum(axis=1), TINY)[:, None] / 2
        for own, row in enumerate(by_pair):
            row -= shares[own, :, None, None] * scatters[own]
            row -= shares[:, own, None, None] * scatters
            row[own] -= row.sum(axis=0)
        return hessian.reshape(n_classes * width, -1)


def pairs_to_keep(intercept_rows: Floats, n_classes: int) -> Indices:
    """Each class with itself, and then the pairs with the most doubt between them."""
    closest = np.argsort(intercept_rows[:, 0], kind="stable")[: _PAIRS_PER_CLASS * n_classes]
    others = np.column_stack(np.triu_indices(n_classes, 1))[closest]
    return np.concatenate([np.column_stack(np.diag_indices(n_classes)), others])
