"""Matrices that hold every entry."""

from functools import cached_property
from typing import Any

import numpy as np

from linserve_core.matrices.base import Matrix
from linserve_core.records import Floats, Indices, Mask


class DenseMatrix(Matrix):
    is_dense = True

    def __init__(self, array: Any) -> None:
        self._stored, self.width = array, array.shape[1]
        self.entries_per_row = self.width

    @property
    def array(self) -> Any:
        return self._stored

    def times(self, weights: Floats) -> Floats:
        # Laid out score after score, which makes a sum over a row's scores several times quicker.
        return (weights.T @ self._stored.T).T

    def transposed_times(self, values: Floats) -> Floats:
        return (values.T @ self._stored).T

    def add_gram(self, total: Floats, row_weights: Floats | None) -> None:
        array = weighted = self.array
        if row_weights is not None:
            column = row_weights[:, None].astype(array.dtype)
            if column.min() >= 0:
                # A matrix times its own transpose takes half the work.
                array = weighted = array * np.sqrt(column)
            else:
                weighted = array * column
        total += array.T @ weighted

    def grams(self, row_weights: Floats) -> Floats:
        if row_weights.shape[1] < self.width:
            return super().grams(row_weights)
        # With so many, a product for each term is quicker than one for each column of weights.
        grams, terms = np.empty((row_weights.shape[1], self.width, self.width)), self.array.T
        for term, own in enumerate(terms):
            grams[:, term, term:] = grams[:, term:, term] = ((terms[term:] * own) @ row_weights).T
        return grams

    def toarray(self) -> Floats:
        return self.array

    def squared(self) -> Matrix:
        return DenseMatrix(self.array**2)

    def select(self, terms: Mask) -> Matrix:
        return self if terms.all() else DenseMatrix(self.array[:, terms])

    def centred(self, means: Floats, classes: Indices) -> Matrix:
        return DenseMatrix(self.array - means[classes])

    def in_single_precision(self) -> Matrix:
        return DenseMatrix(self.array.astype(np.float32))


class StandardisedMatrix(DenseMatrix):
    """A column of ones, and (numbers − centres) · multipliers, without a copy of the numbers.

    It standardises the weights in their place, since a copy would take longer than a product does.
    """

    def __init__(self, numbers: Floats, centres: Floats, multipliers: Floats) -> None:
        super().__init__(numbers)
        self.width += 1
        self.numbers, self._centres, self._multipliers = numbers, centres, multipliers[:, None]

    @cached_property
    def array(self) -> Any:
        return self._written_out(np.float64)

    def times(self, weights: Floats) -> Floats:
        own = weights[1:] * self._multipliers
        product = super().times(own)
        product += weights[0] - self._centres @ own
        return product

    def transposed_times(self, values: Floats) -> Floats:
        totals = values.sum(axis=0)
        product = super().transposed_times(values) - np.outer(self._centres, totals)
        return np.vstack([totals, product * self._multipliers])

    def in_single_precision(self) -> Matrix:
        return DenseMatrix(self._written_out(np.float32))

    def _written_out(self, dtype: type) -> Any:
        array: Any = np.ones((len(self.numbers), self.width), dtype)
        np.multiply(self.numbers - self._centres, self._multipliers.T, out=array[:, 1:])
        return array
