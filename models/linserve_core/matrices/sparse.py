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


class OneHotMatrix(SparseMatrix):
    """A single 1 for each row and category, which costs the same at any number of levels."""

    def __init__(self, terms: Indices, width: int) -> None:
        """`terms` is rows × categories, and each category's come after those of the one before."""
        # Imported here so that a process that only scores never loads SciPy.
        from scipy import sparse

        row_starts = np.arange(len(terms) + 1, dtype=np.int32) * terms.shape[1]
        entries = np.ones(terms.size), terms.ravel(), row_starts
        super().__init__(sparse.csr_array(entries, shape=(len(terms), width)))
        self._terms = terms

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
