"""Quick tests for the curves and pairs that a fit has missed, as in FAST (Lou et al., 2013).

The loss's slopes and curvatures are summed by each row's nearest node. From those comes the
evidence for an effect: how much likelier it would make the labels, in nats.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linserve_core.features.axes import Axis, AxisReader
from linserve_core.features.base import Coded
from linserve_core.records import Floats, Indices
from linserve_core.solvers.roughness import OF_SURFACES, covariance

# The variances of the score that an effect is tried at.
_SIZES = np.logspace(-2.5, 0.8, 5)
_TINY = 1e-9


class Finding(NamedTuple):
    evidence: float
    variance: float
    axes: tuple[int, ...]


class Screen:
    """Some axes, and each row's bin on each. Blanks have a last bin, which is passed over."""

    def __init__(self, axes: Sequence[Axis], rows: Coded) -> None:
        self.axes, self._bins, self._priors = axes, list[Indices](), list[tuple[Floats, Floats]]()
        for axis in axes:
            nodes, weights = (own[:-1] for own in AxisReader([axis])(rows))
            nearest = np.where(weights[0] >= weights[-1], nodes[0], nodes[-1])
            self._bins.append(np.where(weights.any(axis=0), nearest, axis.size).astype(np.intp))
            masses = np.bincount(self._bins[-1], minlength=axis.size + 1)[:-1] / len(rows)
            variances, directions = np.linalg.eigh(covariance(axis, masses, OF_SURFACES["usual"]))
            self._priors.append((np.maximum(variances, 0), directions))

    def test(
        self, tried: Sequence[tuple[int, ...]], slopes: Floats, curvatures: Floats
    ) -> list[Finding]:
        """For single axes or pairs of them, by their indices. The strongest finding comes first."""
        derivatives = np.vstack([slopes.T, curvatures.T])
        return sorted((self._test(indices, derivatives) for indices in tried), reverse=True)

    def _test(self, indices: tuple[int, ...], derivatives: Floats) -> Finding:
        shape, cells = [self.axes[index].size + 1 for index in indices], self._bins[indices[0]]
        if len(indices) == 2:
            cells = cells * shape[1] + self._bins[indices[1]]
        sums = np.array([np.bincount(cells, own, np.prod(shape)) for own in derivatives])
        filled = (slice(None), slice(None), *[slice(-1)] * len(shape))
        slopes, curvatures = sums.reshape(2, -1, *shape)[filled]
        along = range(1, 1 + len(shape))
        # Less what the simpler effects could take up.
        for side in [*along, *along]:
            totals = curvatures.sum(side, keepdims=True) + _TINY
            slopes = slopes - curvatures * slopes.sum(side, keepdims=True) / totals
        # In the prior's own directions, each of which is taken as independent of the others.
        variances = np.ones(1)
        for side, index in zip(along, indices, strict=True):
            own, directions = self._priors[index]
            slopes = (slopes.swapaxes(side, -1) @ directions).swapaxes(side, -1)
            curvatures = (curvatures.swapaxes(side, -1) @ directions**2).swapaxes(side, -1)
            variances = np.multiply.outer(variances, own)
        tried = np.multiply.outer(_SIZES, variances)
        gains = slopes**2 * tried / (1 + tried * curvatures) - np.log1p(tried * curvatures)
        evidence = gains.reshape(len(_SIZES), -1).sum(axis=1) / 2
        return Finding(float(evidence.max()), float(_SIZES[evidence.argmax()]), indices)
