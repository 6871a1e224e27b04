"""Encoded rows, a block at a time. All that a solver learns about the data is a sum over these."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.labels import Labels
from linserve_core.records import Floats, Indices


@dataclass(frozen=True)
class Block:
    """Some rows of the design matrix X = [dense | levels], and their classes.

    The levels stay sparse, so that a category costs the same however many levels it has.
    """

    dense: Floats
    levels: sparse.csr_array
    classes: Indices

    def times(self, weights: Floats) -> Floats:
        """X · weights"""
        split = self.dense.shape[1]
        product: Floats = self.dense @ weights[:split] + self.levels @ weights[split:]
        return product

    def transposed_times(self, values: Floats) -> Floats:
        """Xᵀ · values"""
        return np.vstack([self.dense.T @ values, self.levels.T @ values])

    def squared(self) -> "Block":
        """Each entry squared, which leaves the 0/1 levels as they are."""
        return Block(self.dense**2, self.levels, self.classes)


class Gram:
    """Xᵀ · diag(row weights) · X, summed over the blocks that are added."""

    def __init__(self, width: int) -> None:
        self._upper = np.zeros((width, width))

    def add(self, block: Block, row_weights: Floats | None = None) -> None:
        n_rows, split = block.dense.shape
        weighted = block.dense if row_weights is None else block.dense * row_weights[:, None]
        self._upper[:split, :split] += block.dense.T @ weighted
        n_levels = block.levels.shape[1]
        if not n_levels:
            return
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

    The encoder must have been learnt from these rows: an unseen level has no term.
    """

    def __init__(self, encoder: Encoder, features: Features, labels: Labels) -> None:
        self.encoder = encoder
        self.class_counts = labels.counts
        self.n_rows = len(labels)
        self.width = 1 + len(encoder.terms)
        self._features = features
        self._classes = labels.codes
        self._lookups = [
            encoding.lookup(column) + start
            for encoding, column, start in zip(
                encoder.categories, features.categories, encoder.level_starts[:-1], strict=True
            )
        ]

    def __iter__(self) -> Iterator[Block]:
        for rows in self._features.row_blocks(extra_columns=len(self.class_counts)):
            dense = self.encoder.dense_terms(self._features.numbers[rows])
            yield Block(dense, self._levels(rows, len(dense)), self._classes[rows])

    def _levels(self, rows: slice, n_rows: int) -> sparse.csr_array:
        terms = np.empty((n_rows, len(self._lookups)), dtype=np.int32)
        for place, column in enumerate(self._features.categories):
            terms[:, place] = self._lookups[place][column.codes[rows]]
        row_starts = np.arange(n_rows + 1, dtype=np.int32) * len(self._lookups)
        return sparse.csr_array(
            (np.ones(terms.size), terms.ravel(), row_starts),
            shape=(n_rows, self.encoder.level_starts[-1]),
        )
