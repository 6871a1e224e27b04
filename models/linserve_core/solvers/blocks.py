"""Encoded rows, a block at a time. All that a solver learns about the data is a sum over these."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats, Indices


class Block:
    """Some rows of the design matrix X = [dense | levels], with their classes and weights.

    The levels stay sparse, so that a category costs the same however many levels it has.
    """

    def __init__(
        self,
        dense: Floats,
        levels: sparse.csr_array | None,
        classes: Indices,
        weights: Floats | None,
    ) -> None:
        self._dense = dense
        self.levels, self.classes, self.weights = levels, classes, weights

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def dense(self) -> Floats:
        return self._dense

    def times(self, weights: Floats) -> Floats:
        """X · weights"""
        if self.levels is None:
            return self._dense_times(weights)
        split = len(weights) - self.levels.shape[1]
        product = self._dense_times(weights[:split])
        product += self.levels @ weights[split:]
        return product

    def transposed_times(self, values: Floats) -> Floats:
        """Xᵀ · values"""
        product = self._dense_transposed_times(values)
        return product if self.levels is None else np.vstack([product, self.levels.T @ values])

    @property
    def as_held(self) -> Floats:
        """`dense`, or in an unscaled block, the numbers as they were sent."""
        return self._dense

    def with_dense(self, dense: Floats) -> "Block":
        return Block(dense, self.levels, self.classes, self.weights)

    def in_single_precision(self) -> "Block":
        return self.with_dense(self._dense.astype(np.float32))

    def weighted(self, values: Floats) -> Floats:
        """Each row of `values` times that row's weight."""
        return values if self.weights is None else (values.T * self.weights).T

    def squared(self) -> "Block":
        """Each entry squared, which leaves the 0/1 levels as they are."""
        return self.with_dense(self.dense**2)

    def split(self, size: int) -> Iterator["Block"]:
        """Small pieces are all dense, since slicing a sparse matrix costs more than using it."""
        if len(self) <= size:
            yield self
            return
        whole = (
            self.dense if self.levels is None else np.hstack([self.dense, self.levels.toarray()])
        )
        for start in range(0, len(self), size):
            rows = slice(start, start + size)
            weights = None if self.weights is None else self.weights[rows]
            yield Block(whole[rows], None, self.classes[rows], weights)

    def _dense_times(self, weights: Floats) -> Floats:
        # Laid out score after score, which makes a sum over a row's scores several times quicker.
        return (weights.T @ self._dense.T).T

    def _dense_transposed_times(self, values: Floats) -> Floats:
        return (values.T @ self._dense).T


class UnscaledBlock(Block):
    """Multiplies the numbers where they lie, and standardises the weights in their place.

    To write a standardised copy would take longer than the products do.
    """

    def __init__(
        self,
        encoder: Encoder,
        numbers: Floats,
        levels: sparse.csr_array | None,
        classes: Indices,
        weights: Floats | None,
    ) -> None:
        super().__init__(numbers, levels, classes, weights)
        self._encoder = encoder
        self._centres = encoder.centres[: numbers.shape[1]]
        self._multipliers = encoder.multipliers[: numbers.shape[1], None]

    @cached_property
    def dense(self) -> Floats:
        return self._encoder.dense_terms(self._dense)

    def in_single_precision(self) -> Block:
        dense: Any = np.ones((len(self), 1 + len(self._centres)), np.float32)
        np.multiply(self._dense - self._centres, self._multipliers.T, out=dense[:, 1:])
        return self.with_dense(dense)

    def _dense_times(self, weights: Floats) -> Floats:
        own = weights[1:] * self._multipliers
        product = super()._dense_times(own)
        product += weights[0] - self._centres @ own
        return product

    def _dense_transposed_times(self, values: Floats) -> Floats:
        totals = values.sum(axis=0)
        product = super()._dense_transposed_times(values) - np.outer(self._centres, totals)
        return np.vstack([totals, product * self._multipliers])


class Gram:
    """Xᵀ · diag(row weights) · X, summed over the blocks that are added."""

    def __init__(self, width: int) -> None:
        self._upper = np.zeros((width, width))
        self._has_levels = False

    def add(self, block: Block, row_weights: Floats | None = None) -> None:
        n_rows, split = block.dense.shape
        dense = block.dense
        column = None if row_weights is None else row_weights[:, None].astype(dense.dtype)
        if block.levels is None and column is not None and column.min() >= 0:
            # A matrix times its own transpose takes half the work.
            dense, column = dense * np.sqrt(column), None
        weighted = dense if column is None else dense * column
        self._upper[:split, :split] += dense.T @ weighted
        if block.levels is None:
            return
        n_levels, self._has_levels = block.levels.shape[1], True
        self._upper[:split, split:] += (block.levels.T @ weighted).T
        # Each row has one level of each category, so the rest is a count of pairs, which is
        # several times quicker than a sparse product.
        levels = block.levels.indices.reshape(n_rows, -1).T.astype(np.intp, order="C")
        weights = None if row_weights is None else np.tile(row_weights, len(levels))
        for index, own in enumerate(levels):
            first, count = own.min(), np.ptp(own) + 1
            pairs = (levels[index:] + (own - first) * n_levels).ravel()
            sums = np.bincount(
                pairs, None if weights is None else weights[: len(pairs)], count * n_levels
            )
            self._upper[split + first : split + first + count, split:] += sums.reshape(count, -1)

    def total(self) -> Floats:
        if not self._has_levels:
            return self._upper  # The dense part is filled in on both sides.
        total: Floats = np.triu(self._upper) + np.triu(self._upper, 1).T
        return total
