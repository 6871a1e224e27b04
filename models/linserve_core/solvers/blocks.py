"""Encoded rows, a block at a time. All that a solver learns about the data is a sum over these."""

import math
from abc import abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.matrices.base import Matrix
from linserve_core.parallel import parallel_sum
from linserve_core.records import Floats, Indices
from linserve_core.solvers.latest import LastResult
from linserve_core.solvers.losses import Curvature, Loss

_ARRAYS_PER_CLASS = 8
_MOST_CELLS_KEPT, _MOST_ENTRIES_KEPT = 2**21, 50_000_000
_ROWS_OF_TEXT, _ROWS_OF_TEXT_PER_TERM = 1_000, 0.25


@dataclass(slots=True)
class Block:
    """Some rows of the design matrix, with their classes and weights."""

    matrix: Matrix
    classes: Indices
    weights: Floats | None
    curvatures: dict[Loss, LastResult[Curvature]] = field(
        default_factory=lambda: defaultdict(LastResult)
    )
    """Conjugate gradients ask for many products with one Hessian."""

    def __len__(self) -> int:
        return len(self.classes)

    def weighted(self, values: Floats) -> Floats:
        """Each row of `values` times that row's weight."""
        return values if self.weights is None else (values.T * self.weights).T


class Blocks:
    """Rows in memory. A few are encoded once, and many afresh at each pass, to hold no copy.

    Curves and text take longer to encode than to use, so their first blocks are kept too.
    Nothing is kept unless it `is_reused`, which a source's part never is.
    """

    def __init__(
        self,
        encoder: Encoder,
        dataset: MemoryDataset,
        is_unscaled: bool = False,
        *,
        is_reused: bool = False,
    ) -> None:
        self._encoder, self._dataset, self._is_unscaled = encoder, dataset, is_unscaled
        self._coded = encoder.categories.coder(dataset.features)
        self._runs = _runs_of_text(encoder, len(dataset)) if encoder.texts else block_rows(dataset)
        self._n_kept = _n_blocks_kept(encoder, dataset, len(self._runs)) if is_reused else 0
        self._kept: dict[int, Block] = {}

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, index: int) -> Block:
        if index >= self._n_kept:
            return self.take(self._runs[index])
        if index not in self._kept:
            block = self.take(self._runs[index])
            self._kept[index] = replace(block, matrix=block.matrix.for_reuse())
        return self._kept[index]

    def take(self, rows: slice | Indices) -> Block:
        matrix = self._encoder.transform(self._coded(rows), is_unscaled=self._is_unscaled)
        classes, weights = self._dataset.labels.codes, self._dataset.weights
        return Block(matrix, classes[rows], None if weights is None else weights[rows])


class BlockSum(Statistic[Blocks, Floats]):
    """A statistic of encoded rows that each block works out for itself, on any core."""

    @abstractmethod
    def of_block(self, block: Block) -> Floats: ...

    def of(self, blocks: Blocks, /) -> Floats:
        return parallel_sum(lambda index: self.of_block(blocks[index]), range(len(blocks)))


class GramSum(Statistic[Blocks, Floats]):
    """Xᵀ·W·X, which can be so large that the blocks must add to one in turn."""

    @abstractmethod
    def operands(self, block: Block) -> tuple[Matrix, Floats | None]:
        """X, and the diagonal of W."""

    def of(self, blocks: Blocks, /) -> Floats:
        operands = (self.operands(blocks[index]) for index in range(len(blocks)))
        matrix, row_weights = next(operands)
        total = matrix.gram(row_weights)
        for matrix, row_weights in operands:
            matrix.add_gram(total, row_weights)
        return total


def block_rows(dataset: MemoryDataset) -> list[slice]:
    return dataset.features.row_blocks(extra_columns=_ARRAYS_PER_CLASS * len(dataset.classes))


def _runs_of_text(encoder: Encoder, n_rows: int) -> list[slice]:
    """Each block's sums are as wide as the model, so there should be few."""
    if n_rows <= _ROWS_OF_TEXT:
        return [slice(None)]
    size = max(_ROWS_OF_TEXT, int(encoder.width * _ROWS_OF_TEXT_PER_TERM))
    # An even number, which two cores share equally.
    n_runs = 2 * math.ceil(n_rows / size / 2)
    ends = np.linspace(0, n_rows, n_runs + 1).astype(int).tolist()
    return [slice(*own) for own in pairwise(ends)]


def _n_blocks_kept(encoder: Encoder, dataset: MemoryDataset, n_runs: int) -> int:
    if encoder.texts:
        return n_runs
    if encoder.smooths:
        n_entries: int = len(dataset) * sum(2 ** len(grid.axes) for grid in encoder.smooths)
        return n_runs * _MOST_ENTRIES_KEPT // n_entries
    n_cells = len(dataset) * (dataset.features.width + len(dataset.classes))
    return n_runs if n_cells <= _MOST_CELLS_KEPT or n_runs == 1 else 0
