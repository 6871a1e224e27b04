"""Dense and sparse matrices side by side, as one."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from linserve_core.data.columns import consecutive_slices
from linserve_core.matrices.base import Matrix
from linserve_core.matrices.dense import DenseMatrix
from linserve_core.records import Floats, Indices, Mask

# BLAS is so much quicker than a sparse product that it wins though most of the cells are 0.
_CELLS_PER_ENTRY, _WIDEST_DENSE = 4, 200


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    return parts[0] if len(parts) == 1 else SplitMatrix(parts)


class SplitMatrix(Matrix):
    def __init__(self, parts: Sequence[Matrix]) -> None:
        spans = consecutive_slices(part.width for part in parts)
        self._parts = list(zip(parts, spans, strict=True))
        self.width, self.is_dense = spans[-1].stop, all(part.is_dense for part in parts)
        self.entries_per_row = sum(part.entries_per_row for part in parts)

    def times(self, weights: Floats) -> Floats:
        product, *others = (part.times(weights[span]) for part, span in self._parts)
        for other in others:
            product += other
        return product

    def transposed_times(self, values: Floats) -> Floats:
        return np.vstack([part.transposed_times(values) for part, _ in self._parts])

    def add_gram(self, total: Floats, row_weights: Floats | None) -> None:
        for part, span in self._parts:
            part.add_gram(total[span, span], row_weights)
        for (left, columns), (right, rows) in combinations(self._parts, 2):
            product = _cross_product(left, right, row_weights)
            total[rows, columns] += product
            total[columns, rows] += product.T

    def toarray(self) -> Floats:
        return np.hstack([part.toarray() for part, _ in self._parts])

    def squared(self) -> Matrix:
        return SplitMatrix([part.squared() for part, _ in self._parts])

    def select(self, terms: Mask) -> Matrix:
        return side_by_side([p.select(terms[span]) for p, span in self._parts if terms[span].any()])

    def centred(self, means: Floats, classes: Indices) -> Matrix:
        return SplitMatrix([part.centred(means[:, span], classes) for part, span in self._parts])

    def for_reuse(self) -> Matrix:
        if self.width > min(_CELLS_PER_ENTRY * self.entries_per_row, _WIDEST_DENSE):
            return self
        return DenseMatrix(self.toarray())

    def in_single_precision(self) -> Matrix:
        return SplitMatrix([part.in_single_precision() for part, _ in self._parts])


def _cross_product(left: Any, right: Any, row_weights: Floats | None) -> Any:
    """rightᵀ · diag(row weights) · left"""
    weighted = left.array
    if row_weights is not None:
        weighted = weighted * row_weights[:, None].astype(weighted.dtype)
    product = right.array.T @ weighted
    return product if left.is_dense or right.is_dense else product.toarray()
