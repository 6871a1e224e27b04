"""The class means of a design's rows, and their scatter about them."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from linserve_core.records import Floats, Mask
from linserve_core.solvers.blocks import Block, Gram
from linserve_core.solvers.design import Design
from linserve_core.solvers.sufficient_statistics import Moments

_LEAST_LEFT = 1e-5


def moments(design: Design, free: Mask) -> Moments:
    """With those of any earlier rows. They are accurate for the `free` terms."""
    own = _in_one_pass(design, free) or _in_two_passes(design)
    return design.earlier.moments + own if design.earlier and design.earlier.moments else own


def centred(block: Block, means: Floats) -> Block:
    """With the dense terms centred on their class's mean. The levels must stay sparse."""
    return block.with_dense(block.dense - means[:, : block.dense.shape[1]][block.classes])


def _in_one_pass(design: Design, free: Mask) -> Moments | None:
    """From plain sums of products; None if taking the means out of those leaves too few digits."""
    if not design.is_bare_matrix or design.earlier:
        return None
    counts = design.class_totals

    def of_block(block: Block) -> Floats:
        numbers, memberships = block.as_held, block.classes == np.arange(len(counts))[:, None]
        return np.vstack([memberships @ numbers, numbers.T @ numbers])

    sums, products = np.vsplit(design.sum(of_block), [len(counts)])
    within, used = products - sums.T / counts @ sums, np.ix_(free[1:], free[1:])
    try:
        pivots = linalg.cholesky(within[used], lower=True).diagonal() ** 2
    except linalg.LinAlgError:
        return None
    if (pivots < _LEAST_LEFT * products[used].diagonal()).any():
        return None
    centres, multipliers = design.encoder.centres, design.encoder.multipliers
    means = np.pad(
        (sums / counts[:, None] - centres) * multipliers, [(0, 0), (1, 0)], constant_values=1
    )
    return Moments(counts, means, np.pad(within * multipliers * multipliers[:, None], (1, 0)))


def _in_two_passes(design: Design) -> Moments:
    totals = design.rows.class_totals
    memberships = np.eye(len(totals))
    sums = design.sum(lambda b: b.transposed_times(b.weighted(memberships[b.classes])))
    means = (sums / np.where(totals, totals, 1)).T

    def products(blocks: Iterable[Block]) -> Floats:
        gram = Gram(design.width)
        for block in blocks:
            gram.add(centred(block, means), block.weights)
        return gram.total()

    scatter, levels = design.sum_in_turn(products), slice(1 + design.encoder.dense_width, None)
    scatter[levels, levels] -= (means[:, levels].T * totals) @ means[:, levels]
    return Moments(totals, means, scatter)
