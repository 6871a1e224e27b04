"""Stratified choices of the rows to set aside."""

import numpy as np

from linserve_core.labels import Labels
from linserve_core.records import Indices


def possible_folds(labels: Labels, wanted: int) -> int:
    """As many as leave two classes in every fold. A rarer third class doesn't cost the rest."""
    second_largest = int(np.sort(labels.counts)[-2])
    return min(wanted, second_largest) if second_largest >= 2 else 0


def fold_rows(labels: Labels, n_folds: int, seed: int) -> list[Indices]:
    """Deals the rows out like cards, class after class."""
    order = _shuffled_within_classes(labels, seed)
    return [np.sort(order[fold::n_folds]) for fold in range(n_folds)]


def holdout_rows(labels: Labels, share: float, seed: int) -> Indices:
    """The share of each class: at least one row, but never the last one."""
    classes = np.split(_shuffled_within_classes(labels, seed), np.cumsum(labels.counts)[:-1])
    held = [rows[: min(max(round(share * len(rows)), 1), len(rows) - 1)] for rows in classes]
    return np.sort(np.concatenate(held))


def _shuffled_within_classes(labels: Labels, seed: int) -> Indices:
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(labels.codes[shuffled], kind="stable")]
