"""A softmax Hessian, roughly, from one block for each class in place of one for each pair."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from linserve_core.records import Floats
from linserve_core.solvers.linear_systems import TINY

_BALANCING_STEPS = 20
_LEAST_EIGENVALUE = 1e-10


@dataclass(frozen=True)
class ClassBlocks:
    """The curvature Σ (wₖ − m)ᵀ·Bₖ·(wₖ − m), at the m that makes it least.

    Like softmax's own, it is convex, and ignores what all the classes' weights share. What it
    lacks is which classes are mistaken for which.
    """

    blocks: Floats
    """Classes × terms × terms: the Bₖ."""

    @classmethod
    def matching(cls, diagonal_blocks: Floats) -> Self:
        """Scaled up by what m takes away, so that each intercept keeps its true curvature."""
        wanted, factors = diagonal_blocks[:, 0, 0] + TINY, np.ones(len(diagonal_blocks))
        for _ in range(_BALANCING_STEPS):
            factors = 1 / (1 - factors * wanted / (factors @ wanted))
        return cls(diagonal_blocks * factors[:, None, None])

    def __matmul__(self, weights: Floats) -> Floats:
        own = self.blocks @ weights.reshape(len(self.blocks), -1, 1)
        return own.ravel() - self._shared @ (weights @ self._shared)

    def toarray(self) -> Floats:
        hessian: Floats = linalg.block_diag(*self.blocks)
        hessian -= self._shared @ self._shared.T
        return hessian

    @cached_property
    def _shared(self) -> Floats:
        """G, such that H = blockdiag(B) − G·Gᵀ: the Schur complement that eliminates m.

        Collinear terms leave the sum of the blocks singular.
        """
        total = self.blocks.sum(axis=0)
        scale = 1 / np.sqrt(np.maximum(total.diagonal(), TINY))
        values, vectors = np.linalg.eigh(total * scale * scale[:, None])
        kept = values > _LEAST_EIGENVALUE
        whitening = scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
        return self.blocks.reshape(-1, len(total)) @ whitening
