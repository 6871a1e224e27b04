"""Which rows are set aside, to judge or to tune a fit to the others.

Shuffles draw from numpy's RandomState, whose stream, unlike Generator's, is the same in every
release.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from linserve_core.data.labels import Labels
from linserve_core.records import Floats, Indices

Result = TypeVar("Result")

TUNING_FOLDS = 5
_NEVER_SET_ASIDE = -1


@dataclass(frozen=True)
class Splits:
    """Yields the units to fit and the units to set aside, for each fold.

    A unit is whatever its dataset can take apart: a row in memory, or a bucket of a source's rows.
    """

    fold_of_unit: Indices
    folds: list[int]
    is_in_time: bool = False
    """Whether only earlier folds are fitted, and of those, no unit of a group that is set aside."""
    groups: Indices | None = None

    def __len__(self) -> int:
        return len(self.folds)

    def __iter__(self) -> Iterator[tuple[Indices, Indices]]:
        return map(self._split, self.folds)

    @property
    def held(self) -> Indices:
        """All that are set aside, fold after fold."""
        return np.concatenate([np.flatnonzero(self.fold_of_unit == fold) for fold in self.folds])

    def usable(self, have_two_classes: Callable[[Indices], bool]) -> "Splits":
        """Without the folds that hold nothing, or leave fewer than two classes to learn."""
        folds = [
            fold
            for fold, (fitted, held) in zip(self.folds, self, strict=True)
            if len(held) and len(fitted) and have_two_classes(fitted)
        ]
        return replace(self, folds=folds)

    def _split(self, fold: int) -> tuple[Indices, Indices]:
        is_held = self.fold_of_unit == fold
        is_fitted = self.fold_of_unit < fold if self.is_in_time else ~is_held
        if self.is_in_time and self.groups is not None:
            is_fitted &= ~np.isin(self.groups, self.groups[is_held])
        return np.flatnonzero(is_fitted), np.flatnonzero(is_held)


class Splittable(Protocol):
    """What decides a row's fold."""

    @property
    def labels(self) -> Labels: ...

    @property
    def groups(self) -> Indices | None: ...

    @property
    def times(self) -> Floats | None: ...


def k_folds(dataset: Splittable, wanted: int, seed: int) -> Splits:
    """Up to `wanted` folds, stratified or in order of time; none if the rows are too few."""
    if dataset.times is not None:
        # As scikit-learn's TimeSeriesSplit cuts them, where no two times are the same.
        size = max(len(dataset.labels) // (wanted + 1), 1)
        starts = len(dataset.labels) - size * np.arange(wanted, 0, -1)
        return _usable(dataset, _periods(dataset, starts), wanted)
    units, strata = _units(dataset)
    n_folds = min(wanted, _units_of_second_class(dataset, units))
    if n_folds < 2:
        return Splits(units, [])
    return _usable(dataset, _stratified_folds(strata, n_folds, seed)[units], n_folds)


def holdout(dataset: Splittable, share: float, seed: int) -> Splits:
    """One fold: the latest rows, or the share of each class, at least one but never the last."""
    if dataset.times is not None:
        start = len(dataset.labels) - max(round(share * len(dataset.labels)), 1)
        return _usable(dataset, _periods(dataset, np.array([start])), 1)
    units, strata = _units(dataset)
    if _units_of_second_class(dataset, units) < 2:
        return Splits(units, [])
    random, folds = np.random.RandomState(seed), np.full(len(strata), _NEVER_SET_ASIDE)
    for members in _members(strata):
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        folds[random.permutation(members)[:count]] = 0
    return _usable(dataset, folds[units], 1)


def dealt_folds(dataset: Splittable, n_folds: int, seed: int) -> Indices:
    """Each row's fold, for rows that are only a part of those to fit, and may be of one class."""
    units, strata = _units(dataset)
    return _stratified_folds(strata, n_folds, seed)[units]


def _units(dataset: Splittable) -> tuple[Indices, Indices]:
    """What moves as one, a row or a group: each row's unit, and each unit's rarest class."""
    labels = dataset.labels
    if dataset.groups is None:
        return np.arange(len(dataset.labels)), labels.codes
    # Numbered by first appearance, so that renaming a group doesn't change the split.
    _, first_rows, units = np.unique(dataset.groups, return_index=True, return_inverse=True)
    units = np.argsort(np.argsort(first_rows))[units]
    rarity = np.argsort(np.argsort(labels.counts, kind="stable"))
    strata = np.full(len(first_rows), len(rarity))
    np.minimum.at(strata, units, rarity[labels.codes])
    return units, strata


def _units_of_second_class(dataset: Splittable, units: Indices) -> int:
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


def _periods(dataset: Splittable, starts: Indices) -> Indices:
    """Each row's fold, given where the folds start in order of time.

    Rows of one moment stay together: a start moves to the nearest change of time.
    """
    assert dataset.times is not None
    moments, counts = np.unique(dataset.times, return_counts=True)
    changes = np.cumsum(counts)[:-1]
    if not len(changes):
        return np.full(len(dataset.labels), _NEVER_SET_ASIDE)
    nearest = np.searchsorted((changes[1:] + changes[:-1]) / 2, starts)
    return np.searchsorted(moments[1:][nearest], dataset.times, side="right") - 1


def first_of_each_class_in_group(groups: Indices, classes: Indices) -> Indices:
    """One row for each pair of a group and a class, so that such pairs can be counted."""
    numbers = np.unique(groups, return_inverse=True)[1]
    return np.unique(numbers * (int(classes.max()) + 1) + classes, return_index=True)[1]


def _usable(dataset: Splittable, fold_of_row: Indices, n_folds: int) -> Splits:
    splits = Splits(fold_of_row, list(range(n_folds)), dataset.times is not None, dataset.groups)
    return splits.usable(lambda rows: bool(np.ptp(dataset.labels.codes[rows])))
