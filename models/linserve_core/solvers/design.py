"""Training rows as a solver sees them: sums over blocks, encoded afresh so that no copy is held."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from linserve_core.data.columns import CELLS_PER_BLOCK
from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.features.encoder import Encoder
from linserve_core.parallel import parallel_sum
from linserve_core.records import Floats, Indices
from linserve_core.solvers.blocks import Block, UnscaledBlock
from linserve_core.solvers.subsample import subsample
from linserve_core.solvers.sufficient_statistics import SufficientStatistics

# Keeps the fourth power of a column's size finite.
_LARGEST_SIZE = 1e60
# Left in the numbers, an offset of this many deviations costs four of the sixteen digits.
_LARGEST_OFFSET = 1e4
_SAME_SPREAD = 0.1
_ARRAYS_PER_CLASS = 8
_ROWS_FOR_SPREAD = 1_000


class Blocks:
    """Of rows in memory. The encoder must have a term for their every level."""

    def __init__(
        self, encoder: Encoder, dataset: MemoryDataset, *, is_unscaled: bool = False
    ) -> None:
        self._encoder, self._dataset, self._is_unscaled = encoder, dataset, is_unscaled
        self._lookups = [
            encoding.lookup(column) + start
            for encoding, column, start in zip(
                encoder.categories,
                dataset.features.categories,
                encoder.level_starts[:-1],
                strict=True,
            )
        ]
        self._runs = _runs(dataset)
        self._only_block = self.of(self._runs[0]) if len(self._runs) == 1 else None

    def __iter__(self) -> Iterator[Block]:
        return map(self.of, self._runs) if self._only_block is None else iter([self._only_block])

    def sum(self, of_block: Callable[[Block], Floats]) -> Floats:
        if self._only_block is not None:
            return of_block(self._only_block)
        return parallel_sum(lambda rows: of_block(self.of(rows)), self._runs)

    def of(self, rows: slice | Indices) -> Block:
        dataset = self._dataset
        numbers, classes = dataset.features.numbers[rows], dataset.labels.codes[rows]
        weights = None if dataset.weights is None else dataset.weights[rows]
        levels = self._levels(rows, len(numbers)) if self._lookups else None
        if self._is_unscaled:
            return UnscaledBlock(self._encoder, numbers, levels, classes, weights)
        return Block(self._encoder.dense_terms(numbers), levels, classes, weights)

    def _levels(self, rows: slice | Indices, n_rows: int) -> sparse.csr_array:
        terms = np.empty((n_rows, len(self._lookups)), dtype=np.int32)
        for index, column in enumerate(self._dataset.features.categories):
            terms[:, index] = self._lookups[index].take(column.codes[rows])
        row_starts = np.arange(n_rows + 1, dtype=np.int32) * len(self._lookups)
        return sparse.csr_array(
            (np.ones(terms.size), terms.ravel(), row_starts),
            shape=(n_rows, self._encoder.level_starts[-1]),
        )


class Design:
    """Its counts include those of any `earlier`. Its sums are over its own rows alone."""

    def __init__(
        self, encoder: Encoder, rows: Dataset, earlier: SufficientStatistics | None = None
    ) -> None:
        self.encoder, self.rows, self.earlier = encoder, rows, earlier
        self.class_totals = rows.class_totals + (earlier.class_totals if earlier else 0)
        self.total_weight = float(self.class_totals.sum())
        self.n_rows = len(rows) + (earlier.n_rows if earlier else 0)
        self.width = 1 + len(encoder.terms)
        is_large = len(rows) > len(rows.sample) or len(_runs(rows.sample)) > 1
        self.is_unscaled = is_large and _can_stay_unscaled(encoder, rows.sample.features.numbers)
        self._held = None
        if isinstance(rows, MemoryDataset):
            self._held = Blocks(encoder, rows, is_unscaled=self.is_unscaled)

    def __getstate__(self) -> dict[str, Any]:
        """A sum's function goes to where the rows lie, and may take this with it, but no rows."""
        return vars(self) | {"rows": None, "_held": None}

    def sum(self, of_block: Callable[[Block], Floats]) -> Floats:
        return self._sum_of_parts(lambda blocks: blocks.sum(of_block))

    def sum_in_turn(self, of_blocks: Callable[[Iterable[Block]], Floats]) -> Floats:
        """For a sum so large that blocks should add to one, and not each make their own."""
        return self._sum_of_parts(of_blocks)

    def batches(self, order: Indices, size: int) -> Iterator[Block]:
        """Rows in memory, in this order, `size` at a time."""
        assert self._held
        at_once = size * max(CELLS_PER_BLOCK // (size * self.width), 1)
        for start in range(0, len(order), at_once):
            yield from self._held.of(order[start : start + at_once]).split(size)

    def subsampled(self, share: float) -> "Design":
        return Design(self.encoder, subsample(self.rows, self.encoder, share))

    def shows_every_spread(self) -> bool:
        """Whether these rows spread each number as the encoder's did. A sample won't, if a
        column's spread comes from a few far rows."""
        scales = self.rows.column_totals().spreads.scales
        return all(
            math.isclose(here, there.scale, rel_tol=_SAME_SPREAD)
            for here, there in zip(scales, self.encoder.numbers, strict=True)
        )

    @property
    def is_bare_matrix(self) -> bool:
        """Whether the blocks hold unscaled numbers, and no levels or weights."""
        return self.is_unscaled and not self.encoder.categories and not self.rows.is_weighted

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

    def _sum_of_parts(self, of_part: Callable[[Blocks], Floats]) -> Floats:
        if self._held:
            return of_part(self._held)
        return self.rows.aggregate(
            lambda part: of_part(Blocks(self.encoder, part, is_unscaled=self.is_unscaled))
        )


def _runs(dataset: MemoryDataset) -> list[slice]:
    return dataset.features.row_blocks(extra_columns=_ARRAYS_PER_CLASS * len(dataset.classes))


def _can_stay_unscaled(encoder: Encoder, numbers: Floats) -> bool:
    if not encoder.numbers or encoder.flags:
        return False
    centres, scales = np.array([(n.centre, n.scale) for n in encoder.numbers]).T
    # Judged on typical rows, since one far value inflates the deviation.
    spreads = np.abs(numbers[:: len(numbers) // _ROWS_FOR_SPREAD + 1] - centres).mean(axis=0)
    is_near = np.abs(centres) <= _LARGEST_OFFSET * np.minimum(spreads, scales)
    is_moderate = np.abs(centres) + scales < _LARGEST_SIZE
    return bool((is_moderate & ((scales == 0) | (is_near & (scales > 1 / _LARGEST_SIZE)))).all())
