"""Encoded rows, a block at a time. All that a solver learns about the data is a sum over these."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from linserve_core.features.columns import CELLS_PER_BLOCK
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats, Indices
from linserve_core.sample import Sample

# Keeps the fourth power of a column's size finite.
_LARGEST_SIZE = 1e60


@dataclass(frozen=True)
class Block:
    """Some rows of the design matrix X = [dense | levels], with their classes and weights.

    The levels stay sparse, so that a category costs the same however many levels it has.
    """

    dense: Floats
    levels: sparse.csr_array | None
    classes: Indices
    weights: Floats | None

    def __len__(self) -> int:
        return len(self.dense)

    def times(self, weights: Floats) -> Floats:
        """X · weights"""
        split = self.dense.shape[1]
        product = self.dense @ weights[:split]
        return product if self.levels is None else product + self.levels @ weights[split:]

    def transposed_times(self, values: Floats) -> Floats:
        """Xᵀ · values"""
        product = self.dense.T @ values
        return product if self.levels is None else np.vstack([product, self.levels.T @ values])

    def weighted(self, values: Floats) -> Floats:
        """Each row of `values` times that row's weight."""
        return values if self.weights is None else (values.T * self.weights).T

    def squared(self) -> "Block":
        """Each entry squared, which leaves the 0/1 levels as they are."""
        return replace(self, dense=self.dense**2)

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


class Gram:
    """Xᵀ · diag(row weights) · X, summed over the blocks that are added."""

    def __init__(self, width: int) -> None:
        self._upper = np.zeros((width, width))

    def add(self, block: Block, row_weights: Floats | None = None) -> None:
        n_rows, split = block.dense.shape
        weighted = block.dense if row_weights is None else block.dense * row_weights[:, None]
        self._upper[:split, :split] += block.dense.T @ weighted
        if block.levels is None:
            return
        n_levels = block.levels.shape[1]
        self._upper[:split, split:] += (block.levels.T @ weighted).T
        # Each row has one level of each category, so the rest is a count of pairs, which is
        # several times quicker than a sparse product.
        levels = block.levels.indices.reshape(n_rows, -1).T.astype(np.intp, order="C")
        weights = None if row_weights is None else np.tile(row_weights, len(levels))
        for place, own in enumerate(levels):
            first, count = own.min(), np.ptp(own) + 1
            pairs = (levels[place:] + (own - first) * n_levels).ravel()
            sums = np.bincount(
                pairs, None if weights is None else weights[: len(pairs)], count * n_levels
            )
            self._upper[split + first : split + first + count, split:] += sums.reshape(count, -1)

    def total(self) -> Floats:
        total: Floats = np.triu(self._upper) + np.triu(self._upper, 1).T
        return total


class Design:
    """The blocks of a training set, encoded afresh on each pass so that no copy is held.

    The encoder must know every level in these rows: an unseen level has no term.
    """

    def __init__(self, encoder: Encoder, sample: Sample) -> None:
        self.encoder = encoder
        self.class_totals = sample.class_totals
        self.total_weight = float(self.class_totals.sum())
        self.n_rows = len(sample)
        self.width = 1 + len(encoder.terms)
        self._sample = sample
        self._lookups = [
            encoding.lookup(column) + start
            for encoding, column, start in zip(
                encoder.categories,
                sample.features.categories,
                encoder.level_starts[:-1],
                strict=True,
            )
        ]
        self._runs = list(sample.features.row_blocks(extra_columns=len(self.class_totals)))
        self._only_block = self._block(self._runs[0]) if len(self._runs) == 1 else None

    def __iter__(self) -> Iterator[Block]:
        return (
            map(self._block, self._runs) if self._only_block is None else iter([self._only_block])
        )

    def batches(self, order: Indices, size: int) -> Iterator[Block]:
        """The rows in this order, `size` at a time."""
        at_once = size * max(CELLS_PER_BLOCK // (size * self.width), 1)
        for start in range(0, self.n_rows, at_once):
            yield from self._block(order[start : start + at_once]).split(size)

    def term_sizes(self, standardize: bool) -> Floats:
        """How large a unit of each term looks to a penalty.

        The terms are always standardised, which keeps the sums accurate. To penalise the columns
        as they are is the same as to scale each term's penalty.
        """
        sizes = np.ones(self.width)
        if not standardize:
            scales = [number.scale or 1 for number in self.encoder.numbers]
            sizes[1 : 1 + len(scales)] = np.clip(scales, 1 / _LARGEST_SIZE, _LARGEST_SIZE)
        return sizes

    def _block(self, rows: slice | Indices) -> Block:
        sample = self._sample
        dense = self.encoder.dense_terms(sample.features.numbers[rows])
        weights = None if sample.weights is None else sample.weights[rows]
        levels = self._levels(rows, len(dense)) if self._lookups else None
        return Block(dense, levels, sample.labels.codes[rows], weights)

    def _levels(self, rows: slice | Indices, n_rows: int) -> sparse.csr_array:
        terms = np.empty((n_rows, len(self._lookups)), dtype=np.int32)
        for place, column in enumerate(self._sample.features.categories):
            terms[:, place] = self._lookups[place][column.codes[rows]]
        row_starts = np.arange(n_rows + 1, dtype=np.int32) * len(self._lookups)
        return sparse.csr_array(
            (np.ones(terms.size), terms.ravel(), row_starts),
            shape=(n_rows, self.encoder.level_starts[-1]),
        )
