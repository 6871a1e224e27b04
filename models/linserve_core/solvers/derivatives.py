"""A loss and its derivatives at some weights, as sums over blocks of rows."""

from itertools import combinations_with_replacement

import numpy as np

from linserve_core.data.statistic import Statistic
from linserve_core.matrices.base import Matrix
from linserve_core.records import Floats, Indices, Mask
from linserve_core.solvers.blocks import Block, Blocks, BlockSum, GramSum
from linserve_core.solvers.losses import Curvature, Loss

_CELLS_AT_ONCE, _SCORES_AT_ONCE = 2**18, 2**15


class AtWeights(Statistic[Blocks, Floats]):
    """The base of the statistics of a loss at given weights."""

    loss: Loss
    weights: Floats
    """Terms × scores."""

    def curvature(self, block: Block) -> Curvature:
        def compute() -> Curvature:
            curvature = self.loss.curvature(block.matrix.times(self.weights), block.classes)
            return curvature if block.weights is None else curvature.scaled(block.weights)

        return block.curvatures[self.loss].at(self.weights, compute)


class LossValue(AtWeights, BlockSum):
    def of_block(self, block: Block) -> Floats:
        losses, _ = self.loss.values_and_slopes(block.matrix.times(self.weights), block.classes)
        return np.array(block.weighted(losses).sum())


class LossAndGradient(AtWeights, BlockSum):
    """The value, and then the gradient, term after term."""

    def of_block(self, block: Block) -> Floats:
        scores = block.matrix.times(self.weights)
        losses, slopes = self.loss.values_and_slopes(scores, block.classes)
        gradient = block.matrix.transposed_times(block.weighted(slopes))
        return np.concatenate([[block.weighted(losses).sum()], gradient.ravel()])


class LossesAndGradients(BlockSum):
    """`LossAndGradient` of many fits, a row for each. One product serves them all."""

    loss: Loss
    weights: Floats
    """Terms × fits × scores."""

    def of_block(self, block: Block) -> Floats:
        width, n_fits, n_scores = self.weights.shape
        sums, at_once = np.empty((n_fits, 1 + width * n_scores)), _SCORES_AT_ONCE // len(block) + 1
        for start in range(0, n_fits, at_once):
            weights = self.weights[:, start : start + at_once]
            scores = block.matrix.times(weights.reshape(width, -1)).reshape(-1, n_scores)
            classes = block.classes.repeat(size := weights.shape[1])
            losses, slopes = self.loss.values_and_slopes(scores, classes)
            pulls = block.matrix.transposed_times(block.weighted(slopes.reshape(len(block), -1)))
            own = sums[start : start + size]
            own[:, 0] = block.weighted(losses.reshape(-1, size)).sum(axis=0)
            own[:, 1:] = pulls.reshape(width, size, -1).swapaxes(0, 1).reshape(size, -1)
        return sums


class HessianDiagonal(AtWeights, BlockSum):
    def of_block(self, block: Block) -> Floats:
        return block.matrix.squared().transposed_times(self.curvature(block).diagonal)


class HessianProduct(AtWeights, BlockSum):
    """The Hessian times a direction, for problems too wide to form it."""

    direction: Floats

    def of_block(self, block: Block) -> Floats:
        changes = block.matrix.times(self.direction)
        return block.matrix.transposed_times(self.curvature(block).times(changes))


class HessianBlocks(AtWeights, BlockSum):
    """Pairs × terms × terms: the Hessian's blocks for some pairs of scores."""

    pairs: Indices

    def of_block(self, block: Block) -> Floats:
        return block.matrix.grams(self.curvature(block).entries(*self.pairs.T))


class InterceptRows(AtWeights, BlockSum):
    """Pairs × terms: the intercept's row of the Hessian's block for every two scores."""

    def of_block(self, block: Block) -> Floats:
        terms, ((factors, vectors),) = block.matrix.toarray(), self.curvature(block).outer
        return np.concatenate(
            [
                vectors[:, first + 1 :].T @ (terms * own[:, None])
                for first, own in enumerate(factors * vectors.T)
            ]
        )


class CurvatureSums(AtWeights, BlockSum):
    """Terms × scores: the intercept's row of the Hessian's block for each single score."""

    def of_block(self, block: Block) -> Floats:
        return block.matrix.transposed_times(self.curvature(block).diagonal)


class MeanHessian(AtWeights, GramSum):
    """Roughly, the mean of the Hessian's blocks for single scores."""

    def operands(self, block: Block) -> tuple[Matrix, Floats]:
        curvatures = self.curvature(block).diagonal.mean(axis=1)
        return block.matrix.in_single_precision(), np.maximum(curvatures, 0)


class Hessian(AtWeights, BlockSum):
    """In the `free` terms' weights, score after score. A rough one is in single precision."""

    free: Mask
    is_rough: bool

    def of_block(self, block: Block) -> Floats:
        curvature, size, n_scores = self.curvature(block), self.free.sum(), self.weights.shape[1]
        matrix = block.matrix.in_single_precision() if self.is_rough else block.matrix
        free = slice(None) if self.free.all() else self.free
        hessian = np.zeros((n_scores * size,) * 2, np.float32 if self.is_rough else None)
        if matrix.is_dense and curvature.outer:
            _add_outer_part(hessian, matrix.toarray()[:, free], curvature)
            curvature = Curvature(curvature.own)
        by_score = hessian.reshape(n_scores, size, n_scores, size)
        for first, second in combinations_with_replacement(range(n_scores), 2):
            if first == second or curvature.outer:
                gram = matrix.gram(curvature.entries(first, second))
                by_score[first, :, second] += gram[free][:, free]
                by_score[second, :, first] = by_score[first, :, second].T
        return hessian


def _add_outer_part(hessian: Floats, terms: Floats, curvature: Curvature) -> None:
    """As one large product, which is quicker than a small one for each pair of scores."""
    size, at_once = len(hessian), _CELLS_AT_ONCE // len(hessian)
    for factors, vectors in curvature.outer:
        scaled = (vectors * np.sqrt(np.abs(factors))[:, None]).astype(terms.dtype)
        for sign in (1, -1):
            rows = np.flatnonzero(sign * factors > 0)
            for some in np.array_split(rows, len(rows) // at_once + 1) if len(rows) else ():
                spread = (scaled[some, :, None] * terms[some, None, :]).reshape(-1, size)
                (np.add if sign > 0 else np.subtract)(hessian, spread.T @ spread, out=hessian)
