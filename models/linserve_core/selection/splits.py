"""Which rows are set aside, to judge or to tune a fit to the others.

Shuffles draw from numpy's RandomState, whose stream, unlike Generator's, is the same in every
release.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from linserve_core.data.in_memory import MemoryDataset, first_of_each_class_in_group
from linserve_core.records import Indices

_NEVER_SET_ASIDE = -1


@dataclass(frozen=True)
class Splits:
    """Yields the rows to fit and the rows to set aside, for each fold that can be used."""

    dataset: MemoryDataset
    fold_of_row: Indices
    folds: list[int]

    def __len__(self) -> int:
        return len(self.folds)

    def __iter__(self) -> Iterator[tuple[Indices, Indices]]:
        return map(self._split, self.folds)

    def usable(self) -> "Splits":
        """Without the folds that hold nothing, or leave fewer than two classes to learn."""
        codes = self.dataset.labels.codes
        folds = [
            fold
            for fold, (fitted, held) in zip(self.folds, self, strict=True)
            if len(held) and len(fitted) and np.ptp(codes[fitted])
        ]
        return replace(self, folds=folds)

    def _split(self, fold: int) -> tuple[Indices, Indices]:
        is_held, groups = self.fold_of_row == fold, self.dataset.groups
        is_fitted = ~is_held
        if self.dataset.times is not None:
            is_fitted = self.fold_of_row < fold
            if groups is not None:
                is_fitted &= ~np.isin(groups, groups[is_held])
        return np.flatnonzero(is_fitted), np.flatnonzero(is_held)


def cross_validation(dataset: MemoryDataset, wanted: int, seed: int) -> Splits:
    """Up to `wanted` folds; none if the rows are too few."""
    if dataset.times is not None:
        # As scikit-learn's TimeSeriesSplit cuts them, where no two times are the same.
        size = max(len(dataset) // (wanted + 1), 1)
        starts = len(dataset) - size * np.arange(wanted, 0, -1)
        return Splits(dataset, _periods(dataset, starts), list(range(wanted))).usable()
    units, strata = _units(dataset)
    n_folds = min(wanted, _units_of_second_class(dataset, units))
    if n_folds < 2:
        return Splits(dataset, units, [])
    return Splits(
        dataset, _stratified_folds(strata, n_folds, seed)[units], list(range(n_folds))
    ).usable()


def holdout(dataset: MemoryDataset, share: float, seed: int) -> Splits:
    """The latest rows, or else the share of each class: at least one, but never the last."""
    if dataset.times is not None:
        start = len(dataset) - max(round(share * len(dataset)), 1)
        return Splits(dataset, _periods(dataset, np.array([start])), [0]).usable()
    units, strata = _units(dataset)
    if _units_of_second_class(dataset, units) < 2:
        return Splits(dataset, units, [])
    random, folds = np.random.RandomState(seed), np.full(len(strata), _NEVER_SET_ASIDE)
    for members in _members(strata):
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        folds[random.permutation(members)[:count]] = 0
    return Splits(dataset, folds[units], [0]).usable()


def _units(dataset: MemoryDataset) -> tuple[Indices, Indices]:
    """What moves as one, a row or a group: each row's unit, and each unit's rarest class."""
    labels = dataset.labels
    if dataset.groups is None:
        return np.arange(len(dataset)), labels.codes
    # Numbered by first appearance, so that renaming a group doesn't change the split.
    _, first_rows, units = np.unique(dataset.groups, return_index=True, return_inverse=True)
    units = np.argsort(np.argsort(first_rows))[units]
    rarity = np.argsort(np.argsort(labels.counts, kind="stable"))
    strata = np.full(len(first_rows), len(rarity))
    np.minimum.at(strata, units, rarity[labels.codes])
    return units, strata


def _units_of_second_class(dataset: MemoryDataset, units: Indices) -> int:
    """The most folds that can each hold two classes. A rarer third class doesn't cost the rest."""
    counts, codes = dataset.labels.counts, dataset.labels.codes
    if dataset.groups is not None:
        counts = np.bincount(codes[first_of_each_class_in_group(units, codes)])
    return int(np.sort(counts)[-2])


def _stratified_folds(strata: Indices, n_folds: int, seed: int) -> Indices:
    """Deals the fold numbers out like cards, class after class, and shuffles each class's hand.

    These are the folds of scikit-learn's StratifiedKFold(shuffle=True, random_state=seed), so
    that the metrics can be reproduced there.
    """
    random = np.random.RandomState(seed)
    folds, dealt = np.empty(len(strata), dtype=np.intp), 0
    for members in _members(strata):
        hand = np.sort(np.arange(dealt, dealt + len(members)) % n_folds)
        folds[members] = random.permutation(hand)
        dealt += len(members)
    return folds


def _members(strata: Indices) -> list[Indices]:
    """In order of first appearance, so that renaming a class doesn't change the split."""
    parts = np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1])
    return sorted((part for part in parts if len(part)), key=lambda part: int(part[0]))


def _periods(dataset: MemoryDataset, starts: Indices) -> Indices:
    """Each row's fold, given where the folds start in order of time.

    Rows of one moment stay together: a start moves to the nearest change of time.
    """
    assert dataset.times is not None
    moments, counts = np.unique(dataset.times, return_counts=True)
    changes = np.cumsum(counts)[:-1]
    if not len(changes):
        return np.full(len(dataset), _NEVER_SET_ASIDE)
    nearest = np.searchsorted((changes[1:] + changes[:-1]) / 2, starts)
    return np.searchsorted(moments[1:][nearest], dataset.times, side="right") - 1


def why_no_split(dataset: MemoryDataset) -> str:
    """Completes "Rows can't be set aside, because …"."""
    if dataset.times is not None and dataset.groups is not None:
        return (
            "once the later rows' `group_by` groups are taken out of the earlier rows, those don't "
            "hold two classes. If the same groups recur throughout, use `order_by` alone"
        )
    if dataset.times is not None:
        return "by `order_by`, two classes are not found both in a past and in what follows it"
    if dataset.is_grouped_by_user:
        return "that needs two classes which are each in at least two groups of `group_by`"
    return "that needs two classes with at least two rows each, counting copies and an ID once"
