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

    def gram(self, row_weights: Floats | None = None) -> Floats:
        """Xᵀ · diag(row_weights) · X"""
        dense = self.dense if row_weights is None else self.dense * row_weights[:, None]
        levels = self.levels
        if not levels.shape[1]:
            return self.dense.T @ dense
        if row_weights is not None:
            levels = levels.copy()
            levels.data *= np.repeat(row_weights, np.diff(levels.indptr))
        across = self.levels.T @ dense
        among_levels = (self.levels.T @ levels).toarray()
        return np.block([[self.dense.T @ dense, across.T], [across, among_levels]])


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
