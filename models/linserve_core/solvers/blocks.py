"""Encoded rows, a block at a time. All that a solver learns about the data is a sum over these."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from linserve_core.features.columns import CELLS_PER_BLOCK
from linserve_core.features.encoder import Encoder
from linserve_core.features.learning import learn_numbers
from linserve_core.parallel import parallel_sum
from linserve_core.records import Floats, Indices
from linserve_core.sample import Sample
from linserve_core.solvers.thinning import thin

# Keeps the fourth power of a column's size finite.
_LARGEST_SIZE = 1e60
# Left in the numbers, an offset of this many deviations costs four of the sixteen digits.
_LARGEST_OFFSET = 1e4
_SAME_SPREAD = 0.1
_ARRAYS_PER_CLASS = 8
_ROWS_FOR_SPREAD = 1_000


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
        for place, own in enumerate(levels):
            first, count = own.min(), np.ptp(own) + 1
            pairs = (levels[place:] + (own - first) * n_levels).ravel()
            sums = np.bincount(
                pairs, None if weights is None else weights[: len(pairs)], count * n_levels
            )
            self._upper[split + first : split + first + count, split:] += sums.reshape(count, -1)

    def total(self) -> Floats:
        if not self._has_levels:
            return self._upper  # The dense part is filled in on both sides.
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
        self._runs = sample.features.row_blocks(
            extra_columns=_ARRAYS_PER_CLASS * len(self.class_totals)
        )
        self.is_unscaled = len(self._runs) > 1 and _can_stay_unscaled(
            encoder, sample.features.numbers
        )
        self._only_block = self._block(self._runs[0]) if len(self._runs) == 1 else None

    def __iter__(self) -> Iterator[Block]:
        return (
            map(self._block, self._runs) if self._only_block is None else iter([self._only_block])
        )

    def sum(self, of_block: Callable[[Block], Floats]) -> Floats:
        if self._only_block is not None:
            return of_block(self._only_block)
        return parallel_sum(lambda rows: of_block(self._block(rows)), self._runs)

    def batches(self, order: Indices, size: int) -> Iterator[Block]:
        """The rows in this order, `size` at a time."""
        at_once = size * max(CELLS_PER_BLOCK // (size * self.width), 1)
        for start in range(0, len(order), at_once):
            yield from self._block(order[start : start + at_once]).split(size)

    def thinned(self, share: float) -> "Design":
        return Design(self.encoder, thin(self._sample, share))

    def shows_every_spread(self) -> bool:
        """Whether these rows spread each number as the encoder's did. A sample won't, if a
        column's spread comes from a few far rows."""
        own = learn_numbers(self._sample.features, self._sample.weights)
        return all(
            math.isclose(here.scale, there.scale, rel_tol=_SAME_SPREAD)
            for here, there in zip(own, self.encoder.numbers, strict=True)
        )

    @property
    def is_bare_matrix(self) -> bool:
        """Whether the blocks hold unscaled numbers, and no levels or weights."""
        return self.is_unscaled and not self._lookups and self._sample.weights is None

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
        numbers, classes = sample.features.numbers[rows], sample.labels.codes[rows]
        weights = None if sample.weights is None else sample.weights[rows]
        levels = self._levels(rows, len(numbers)) if self._lookups else None
        if self.is_unscaled:
            return UnscaledBlock(self.encoder, numbers, levels, classes, weights)
        return Block(self.encoder.dense_terms(numbers), levels, classes, weights)

    def _levels(self, rows: slice | Indices, n_rows: int) -> sparse.csr_array:
        terms = np.empty((n_rows, len(self._lookups)), dtype=np.int32)
        for place, column in enumerate(self._sample.features.categories):
            terms[:, place] = self._lookups[place].take(column.codes[rows])
        row_starts = np.arange(n_rows + 1, dtype=np.int32) * len(self._lookups)
        return sparse.csr_array(
            (np.ones(terms.size), terms.ravel(), row_starts),
            shape=(n_rows, self.encoder.level_starts[-1]),
        )


def _can_stay_unscaled(encoder: Encoder, numbers: Floats) -> bool:
    if not encoder.numbers or len(encoder.with_blanks):
        return False
    centres, scales = np.array([(n.centre, n.scale) for n in encoder.numbers]).T
    # Judged on typical rows, since one far value inflates the deviation.
    spreads = np.abs(numbers[:: len(numbers) // _ROWS_FOR_SPREAD + 1] - centres).mean(axis=0)
    is_near = np.abs(centres) <= _LARGEST_OFFSET * np.minimum(spreads, scales)
    is_moderate = np.abs(centres) + scales < _LARGEST_SIZE
    return bool((is_moderate & ((scales == 0) | (is_near & (scales > 1 / _LARGEST_SIZE)))).all())
