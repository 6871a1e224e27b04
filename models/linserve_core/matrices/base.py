"""What a solver asks of a matrix, however its entries are held."""

from abc import ABC, abstractmethod

import numpy as np

from linserve_core.records import Floats, Indices, Mask


class Matrix(ABC):
    """Rows × terms, called X below. A solver learns from it through the first three products."""

    width: int
    is_dense: bool
    entries_per_row: float
    """How many numbers it holds for a row, on average."""

    @abstractmethod
    def times(self, weights: Floats) -> Floats:
        """X · weights, which are terms × scores."""

    @abstractmethod
    def transposed_times(self, values: Floats) -> Floats:
        """Xᵀ · values, which are rows × scores."""

    @abstractmethod
    def add_gram(self, total: Floats, row_weights: Floats | None) -> None:
        """Adds Xᵀ · diag(row weights) · X to `total`, which may be too large to make afresh."""

    def gram(self, row_weights: Floats | None = None) -> Floats:
        total = np.zeros((self.width, self.width))
        self.add_gram(total, row_weights)
        return total

    def grams(self, row_weights: Floats) -> Floats:
        """One for each column of weights."""
        return np.array([self.gram(own) for own in row_weights.T])

    @abstractmethod
    def toarray(self) -> Floats: ...

    @abstractmethod
    def squared(self) -> "Matrix":
        """Each entry squared."""

    @abstractmethod
    def select(self, terms: Mask) -> "Matrix":
        """Some of the columns."""

    def centred(self, means: Floats, classes: Indices) -> "Matrix":
        """Less the means of each row's class. Sparse terms are left, or they would fill in."""
        return self

    def for_reuse(self) -> "Matrix":
        """In the form whose products are quickest, for a matrix that will give many."""
        return self

    def in_single_precision(self) -> "Matrix":
        """For a rough Gram matrix in half the time. Sparse terms would gain nothing."""
        return self
