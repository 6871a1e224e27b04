"""The covariance of a fit to rows that come in groups (Liang and Zeger, 1986)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linserve_core.data.columns import row_blocks
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.features.encoder import Encoder
from linserve_core.records import Floats, Indices, Mask
from linserve_core.solvers.blocks import Blocks
from linserve_core.solvers.inference import std_errors
from linserve_core.solvers.linear_systems import invert_semidefinite
from linserve_core.solvers.losses import Loss
from linserve_core.solvers.objective import Objective
from linserve_core.solvers.rank import TermProducts

_MOST_SUMS, _MOST_SUMS_FROM_PARTITIONS = 50_000_000, 5_000_000
_FEWEST_GROUPS_OF_TERM = 3


@dataclass(frozen=True)
class Clustered:
    std_errors: Floats
    n_groups: int
    is_unsupported: Mask
    """The terms that rest on a group or two, whose errors would come out far too small."""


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
    """Each group's part of the gradient, score after score, and then its leverage on each term."""

    encoder: Encoder
    loss: Loss
    weights: Floats
    contrasts: Floats
    """What a row's terms are multiplied by, to give its sway on each least-squares coefficient."""
    most_groups: int | None
    """Groups are merged at random into this many. A sum of groups is as independent as they are."""

    def of(self, part: MemoryDataset) -> _ByGroup:
        assert part.groups is not None
        groups = part.groups % self.most_groups if self.most_groups else part.groups
        order, blocks, found = np.argsort(groups, kind="stable"), Blocks(self.encoder, part), []
        for run in row_blocks(len(part), self.weights.size):
            block = blocks.take(rows := order[run])
            _, slopes = self.loss.values_and_slopes(block.matrix.times(self.weights), block.classes)
            gradients = slopes[:, :, None] * block.matrix.toarray()[:, None, :]
            both = gradients.reshape(len(rows), -1), block.matrix.times(self.contrasts) ** 2
            found.append(_ByGroup.of(groups[rows], block.weighted(np.hstack(both))))
        all_groups = np.concatenate([own.groups for own in found])
        return _ByGroup.of(all_groups, np.vstack([own.sums for own in found]))


def clustered(likelihood: Objective, point: Floats, covariance: Floats) -> Clustered:
    """The sandwich about a plain `covariance`, with statsmodels' correction for a small sample."""
    design, weights, free = likelihood.design, likelihood.as_weights(point), likelihood.free
    contrasts = np.zeros((design.width, design.width))
    contrasts[np.ix_(free, free)] = invert_semidefinite(design.sum(TermProducts(free)))
    contrasts[:, 0] = contrasts @ design.encoder.at_zero
    most = (_MOST_SUMS if design.rows.in_memory else _MOST_SUMS_FROM_PARTITIONS) // weights.size
    merged = most if design.n_rows > most else None
    wanted = _GroupGradients(design.encoder, likelihood.loss, weights, contrasts, merged)
    gradients, leverages = np.hsplit(design.rows.aggregate(wanted).sums, [weights.size])

    moves = gradients[:, np.tile(free, weights.shape[1])] @ covariance
    n_groups, n_rows = len(moves), design.total_weight
    n_left = n_rows - np.count_nonzero(covariance.diagonal())
    correction = n_groups / max(n_groups - 1, 1) * (n_rows - 1) / max(n_left, 1)
    errors = std_errors(likelihood, correction * (moves.T @ moves))
    # By Kish's formula, as how many equal groups each term's leverages count.
    is_unsupported = leverages.sum(axis=0) ** 2 < _FEWEST_GROUPS_OF_TERM * (leverages**2).sum(
        axis=0
    )
    return Clustered(errors * ~is_unsupported, n_groups, is_unsupported)
