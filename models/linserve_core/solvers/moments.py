"""The class means of a design's rows, and their scatter about them."""

import numpy as np
from scipy import linalg

from linserve_core.matrices.base import Matrix
from linserve_core.matrices.dense import StandardisedMatrix
from linserve_core.records import Floats
from linserve_core.solvers.blocks import Block, BlockSum, GramSum
from linserve_core.solvers.design import Design
from linserve_core.solvers.sufficient_statistics import Moments

_LEAST_LEFT = 1e-5


class ClassSums(BlockSum):
    """Terms × classes."""

    n_classes: int

    def of_block(self, block: Block) -> Floats:
        return block.matrix.transposed_times(block.weighted(np.eye(self.n_classes)[block.classes]))


class Scatter(GramSum):
    """About each class's mean."""

    means: Floats

    def operands(self, block: Block) -> tuple[Matrix, Floats | None]:
        return block.matrix.centred(self.means, block.classes), block.weights


class _PlainProducts(BlockSum):
    """Each class's sums of the unscaled numbers, and below those, the numbers' products."""

    n_classes: int

    def of_block(self, block: Block) -> Floats:
        assert isinstance(block.matrix, StandardisedMatrix)
        numbers = block.matrix.numbers
        is_member = block.classes == np.arange(self.n_classes)[:, None]
        return np.vstack([is_member @ numbers, numbers.T @ numbers])


def moments(design: Design) -> Moments:
    """Sums what LDA learns from, with the moments of any earlier rows."""
    own = _in_one_pass(design) or _in_two_passes(design)
    return design.earlier.moments + own if design.earlier and design.earlier.moments else own


def _in_one_pass(design: Design) -> Moments | None:
    """From plain sums of products; None if taking the means out of those leaves too few digits."""
    if not design.is_bare_matrix or design.earlier:
        return None
    counts, varies = design.class_totals, design.encoder.varying_terms()[1:]
    sums, products = np.vsplit(design.sum(_PlainProducts(len(counts))), [len(counts)])
    within, used = products - sums.T / counts @ sums, np.ix_(varies, varies)
    try:
        pivots = linalg.cholesky(within[used], lower=True).diagonal() ** 2
    except linalg.LinAlgError:
        return None
    if (pivots < _LEAST_LEFT * products[used].diagonal()).any():
        return None
    centres, multipliers = design.encoder.centres[1:], design.encoder.multipliers[1:]
    means = np.pad(
        (sums / counts[:, None] - centres) * multipliers, [(0, 0), (1, 0)], constant_values=1
    )
    return Moments(counts, means, np.pad(within * multipliers * multipliers[:, None], (1, 0)))


def _in_two_passes(design: Design) -> Moments:
    totals = design.rows.class_totals
    means = (design.sum(ClassSums(len(totals))) / np.where(totals, totals, 1)).T
    # The sparse terms are centred after the sum, or they would fill in.
    sparse = ~design.encoder.is_dense
    scatter = design.sum(Scatter(means * ~sparse))
    scatter[np.ix_(sparse, sparse)] -= (means[:, sparse].T * totals) @ means[:, sparse]
    return Moments(totals, means, scatter)
