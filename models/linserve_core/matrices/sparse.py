"""Matrices that hold only their few entries that aren't 0."""

from typing import Any

import numpy as np

from linserve_core.matrices.base import Matrix
from linserve_core.records import Floats, Indices, Mask


class SparseMatrix(Matrix):
    """Of any values, in one of SciPy's sparse arrays."""

    is_dense = False

    def __init__(self, array: Any) -> None:
        self.array, self.width = array, array.shape[1]
        self.entries_per_row = array.nnz / max(array.shape[0], 1)

    @classmethod
    def of_entries(
        cls, row_starts: Indices, terms: Indices, values: Floats, width: int
    ) -> "SparseMatrix":
        """From each entry's term and value, row after row."""
        # Imported here so that a process that only scores never loads SciPy.
        from scipy import sparse

        shape = len(row_starts) - 1, width
        return SparseMatrix(sparse.csr_array((values, terms, row_starts), shape=shape))

    def times(self, weights: Floats) -> Floats:
        return self.array @ weights

    def transposed_times(self, values: Floats) -> Floats:
        return self.array.T @ values

    def add_gram(self, total: Floats, row_weights: Floats | None) -> None:
        weighted = self.array if row_weights is None else self.array * row_weights[:, None]
        total += (self.array.T @ weighted).toarray()

    def toarray(self) -> Floats:
        return self.array.toarray()

    def squared(self) -> Matrix:
        return SparseMatrix(self.array**2)

    def select(self, terms: Mask) -> Matrix:
        return self if terms.all() else SparseMatrix(self.array[:, terms])


class EvenMatrix(SparseMatrix):
    """With the same number of entries in every row."""

    def __init__(self, terms: Indices, values: Floats, width: int) -> None:
        """`terms` and `values` are rows × entries."""
        row_starts = np.arange(len(terms) + 1, dtype=np.int32) * terms.shape[1]
        super().__init__(self.of_entries(row_starts, terms.ravel(), values.ravel(), width).array)
        self._terms, self._values = terms, values

    def grams(self, row_weights: Floats) -> Floats:
        # Sums by pair of terms, which for a few entries is several times quicker than a product.
        first, second = np.triu_indices(self._terms.shape[1])
        terms, values = self._terms.T.copy(), self._values.T.copy()
        pairs, products = terms[first] * self.width + terms[second], values[first] * values[second]
        sums = EvenMatrix(pairs.T, products.T, self.width**2).transposed_times(row_weights)
        half = sums.T.reshape(-1, self.width, self.width)
        return half + half.swapaxes(1, 2) - half * np.eye(self.width)


class OneHotMatrix(EvenMatrix):
    """A single 1 for each row and category, which costs the same at any number of levels."""

    def __init__(self, terms: Indices, width: int) -> None:
        """`terms` is rows × categories, and each category's come after those of the one before."""
        super().__init__(terms, np.ones(terms.shape), width)

    def add_gram(self, total: Floats, row_weights: Floats | None) -> None:
        # A count of pairs of levels, which is several times quicker than a sparse product.
        terms = self._terms.T.astype(np.intp, order="C")
        weights = None if row_weights is None else np.tile(row_weights, len(terms))
        for category, own in enumerate(terms):
            first, end = own.min(), own.max() + 1
            pairs = (terms[category:] + (own - first) * self.width).ravel()
            of_pairs = None if weights is None else weights[: len(pairs)]
            sums = np.bincount(pairs, of_pairs, (end - first) * self.width).reshape(-1, self.width)
            total[first:end, first:] += sums[:, first:]
            total[end:, first:end] += sums[:, end:].T

    def squared(self) -> Matrix:
        return self
