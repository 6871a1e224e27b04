"""Rows times weights, with everything that doesn't depend on the rows worked out beforehand."""

import numpy as np

from linserve_core.data.columns import row_blocks
from linserve_core.features.base import Coded
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats


class Scorer:
    """Gives the scores of coded rows, before any link."""

    def __init__(self, encoder: Encoder, weights: Floats) -> None:
        """`weights` is scores × terms."""
        self._first, *self._others = (kind.scorer(own) for kind, own in encoder.split(weights))
        self._n_scores = len(weights)

    def __call__(self, rows: Coded) -> Floats:
        """Rows × scores."""
        width = rows.numbers.shape[1] + rows.levels.shape[1] * self._n_scores
        blocks = row_blocks(len(rows), width)
        if len(blocks) == 1:
            return self._of_block(rows)
        result = np.empty((len(rows), self._n_scores))
        for some in blocks:
            result[some] = self._of_block(rows.take(some))
        return result

    def _of_block(self, rows: Coded) -> Floats:
        scores = self._first(rows)
        for other in self._others:
            scores += other(rows)
        return scores
