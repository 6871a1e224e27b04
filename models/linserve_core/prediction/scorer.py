"""Rows times weights, with everything that doesn't depend on the rows worked out beforehand."""

import numpy as np

from linserve_core.data.columns import row_blocks
from linserve_core.features.encoder import Coded, Encoder
from linserve_core.records import Floats


def level_weights(encoder: Encoder, weights: Floats) -> list[Floats]:
    """For each category, outputs × its terms, and then a level never seen, which is the average."""
    tables = []
    for encoding, start in zip(encoder.categories, encoder.level_starts[:-1], strict=True):
        known = weights[:, 1 + encoder.dense_width + start :][:, : len(encoding.shares)]
        tables.append(np.column_stack([known, known @ encoding.shares]))
    return tables


class Scorer:
    def __init__(self, encoder: Encoder, weights: Floats) -> None:
        """`weights` is outputs × terms, each row starting with its intercept."""
        self._encoder = encoder
        self._dense_weights = np.ascontiguousarray(weights[:, : 1 + encoder.dense_width])
        tables = level_weights(encoder, weights)
        self._level_weights = np.hstack(tables) if tables else None
        self._level_starts = encoder.level_starts[:-1] + np.arange(len(encoder.categories))
        self._ones = np.ones(len(encoder.categories))

    def __call__(self, rows: Coded) -> Floats:
        """Rows × outputs."""
        width = rows.numbers.shape[1] + rows.levels.shape[1] * len(self._dense_weights)
        blocks = row_blocks(len(rows), width)
        if len(blocks) == 1:
            return self._of_block(rows)
        result = np.empty((len(rows), len(self._dense_weights)))
        for some in blocks:
            result[some] = self._of_block(Coded(rows.numbers[some], rows.levels[some]))
        return result

    def _of_block(self, rows: Coded) -> Floats:
        # A matrix product rounds a row differently according to its place in the batch, which
        # would break ties between equal rows. One dot product per row doesn't.
        dense = self._encoder.bounded_terms(rows.numbers)
        scores: Floats = np.vecdot(dense[:, None, :], self._dense_weights)
        if self._level_weights is not None:
            parts = self._level_weights.take(rows.levels + self._level_starts, axis=1)
            scores += np.vecdot(parts, self._ones).T
        return scores
