"""The covariance of a fit to rows that come in groups (Liang and Zeger, 1986)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linserve_core.data.columns import row_blocks
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats, Indices
from linserve_core.solvers.blocks import Blocks
from linserve_core.solvers.losses import Loss
from linserve_core.solvers.objective import Objective

_MOST_SUMS, _MOST_SUMS_FROM_PARTITIONS = 50_000_000, 5_000_000


@dataclass(frozen=True)
class _ByGroup:
    groups: Indices
    sums: Floats

    @classmethod
    def of(cls, groups: Indices, values: Floats) -> Self:
        order = np.argsort(groups, kind="stable")
        distinct, starts = np.unique(groups[order], return_index=True)
        return cls(distinct, np.add.reduceat(values[order], starts))

    def __add__(self, other: Self) -> Self:
        return self.of(np.append(self.groups, other.groups), np.vstack([self.sums, other.sums]))


class _GroupGradients(Statistic[MemoryDataset, _ByGroup]):
    """Each group's part of the gradient, score after score."""

    encoder: Encoder
    loss: Loss
    weights: Floats
    most_groups: int | None
    """Groups are merged at random into this many. A sum of groups is as independent as they are."""

    def of(self, part: MemoryDataset) -> _ByGroup:
        assert part.groups is not None
        groups = part.groups % self.most_groups if self.most_groups else part.groups
        order, blocks, found = np.argsort(groups, kind="stable"), Blocks(self.encoder, part), []
        for run in row_blocks(len(part), self.weights.size):
            block = blocks.take(rows := order[run])
            _, slopes = self.loss.values_and_slopes(block.matrix.times(self.weights), block.classes)
            gradients = block.weighted(slopes)[:, :, None] * block.matrix.toarray()[:, None, :]
            found.append(_ByGroup.of(groups[rows], gradients.reshape(len(rows), -1)))
        all_groups = np.concatenate([own.groups for own in found])
        return _ByGroup.of(all_groups, np.vstack([own.sums for own in found]))


def clustered(likelihood: Objective, point: Floats, covariance: Floats) -> tuple[Floats, int]:
    """The sandwich about a plain `covariance`, and the count of groups. It is 0 for too few rows.

    Its correction for a small sample is that of statsmodels.
    """
    design, weights = likelihood.design, likelihood.as_weights(point)
    most = (_MOST_SUMS if design.rows.in_memory else _MOST_SUMS_FROM_PARTITIONS) // weights.size
    merged = most if design.n_rows > most else None
    found = design.rows.aggregate(_GroupGradients(design.encoder, likelihood.loss, weights, merged))
    moves = found.sums[:, np.tile(likelihood.free, weights.shape[1])] @ covariance
    n_groups, n_rows = len(moves), design.total_weight
    n_left = n_rows - np.count_nonzero(covariance.diagonal())
    correction = (
        n_groups / (n_groups - 1) * (n_rows - 1) / n_left if min(n_groups - 1, n_left) > 0 else 0
    )
    return correction * (moves.T @ moves), n_groups
