"""Stratified choices of the rows to set aside.

They draw from numpy's RandomState, whose stream, unlike Generator's, is the same in every release.
"""

import numpy as np

from linserve_core.labels import Labels
from linserve_core.records import Indices


def possible_folds(labels: Labels, wanted: int) -> int:
    """As many as leave two classes in every fold. A rarer third class doesn't cost the rest."""
    second_largest = int(np.sort(labels.counts)[-2])
    return min(wanted, second_largest) if second_largest >= 2 else 0


def fold_rows(labels: Labels, n_folds: int, seed: int) -> list[Indices]:
    """Deals the fold numbers out like cards, class after class, and shuffles each class's hand.

    These are the folds of scikit-learn's StratifiedKFold(shuffle=True, random_state=seed), so
    that the metrics can be reproduced there.
    """
    random = np.random.RandomState(seed)
    folds, dealt = np.empty(len(labels), dtype=np.intp), 0
    for rows in _rows_by_class(labels):
        folds[rows] = random.permutation(np.sort(np.arange(dealt, dealt + len(rows)) % n_folds))
        dealt += len(rows)
    return [np.flatnonzero(folds == fold) for fold in range(n_folds)]


def holdout_rows(labels: Labels, share: float, seed: int) -> Indices:
    """The share of each class: at least one row, but never the last one."""
    random = np.random.RandomState(seed)
    held = [
        random.permutation(rows)[: min(max(round(share * len(rows)), 1), len(rows) - 1)]
        for rows in _rows_by_class(labels)
    ]
    return np.sort(np.concatenate(held))


def _rows_by_class(labels: Labels) -> list[Indices]:
    """In order of first appearance, so that renaming a class doesn't change the split."""
    groups = np.split(np.argsort(labels.codes, kind="stable"), np.cumsum(labels.counts)[:-1])
    return sorted(groups, key=lambda rows: int(rows[0]))
