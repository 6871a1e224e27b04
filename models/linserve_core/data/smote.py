"""SMOTE (Chawla, Bowyer, Hall and Kegelmeyer, 2002): new rows between neighbours of one class."""

import math
from collections.abc import Callable

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.errors import Notice, quote_some
from linserve_core.limits import MAX_SYNTHETIC_CELLS, check_limit
from linserve_core.records import Floats, Indices

NEIGHBOURS = 5

# A larger class is searched in random parts of this size, so that the time stays linear.
_ROWS_SEARCHED = 2_000
_ROWS_AT_ONCE = 2**14


def oversample(
    dataset: MemoryDataset, scaled: Callable[[Floats], Floats], seed: int
) -> tuple[MemoryDataset, list[Notice]]:
    """The real rows, then enough synthetic ones to give every class the largest one's weight.

    `scaled` puts numbers on the scale on which distances are measured.
    """
    features, labels = dataset.features, dataset.labels
    weights = dataset.weights_or_ones
    shortfalls = dataset.class_totals.max() - dataset.class_totals
    n_new = np.ceil(shortfalls / weights.mean()).astype(np.intp)
    n_cells = int(n_new.sum()) * features.width
    check_limit(n_cells, MAX_SYNTHETIC_CELLS, "cells for SMOTE to make", "Use `class_weight`.")
    if not n_new.any():
        return dataset, []

    random, pairs = np.random.RandomState(seed), []
    for index in np.flatnonzero(n_new):
        rows = random.permutation(np.flatnonzero(labels.codes == index))
        parts = np.array_split(rows, math.ceil(len(rows) / _ROWS_SEARCHED))
        neighbours = np.vstack([part[_nearest(features.take(part), scaled)] for part in parts])
        bases = random.choice(len(rows), n_new[index], p=weights[rows] / weights[rows].sum())
        chosen = random.randint(neighbours.shape[1], size=len(bases))
        pairs.append([rows[bases], neighbours[bases, chosen]])
    base, neighbour = np.hstack(pairs)

    codes = np.concatenate([labels.codes, labels.codes[base]])
    each = (shortfalls / np.maximum(n_new, 1))[labels.codes[base]]
    grown = MemoryDataset(
        _with_rows_between(features, base, neighbour, random.random_sample(len(base))),
        Labels(labels.classes, codes),
        None if dataset.weights is None else np.concatenate([weights, each]),
    )
    return grown, _few_neighbours(labels, n_new)


def _nearest(rows: Features, scaled: Callable[[Floats], Floats]) -> Indices:
    """Each row's nearest others. A level that differs counts as one standard deviation."""
    if len(rows) == 1:
        return np.zeros((1, 1), dtype=np.intp)
    dense = scaled(rows.numbers)
    dense -= dense.mean(axis=0)
    # A row's own squared length is the same towards every other, so it is left out.
    distances = np.vecdot(dense, dense) - 2 * dense @ dense.T
    for column in rows.categories:
        distances += column.codes != column.codes[:, None]
    np.fill_diagonal(distances, np.inf)
    count = min(NEIGHBOURS, len(rows) - 1)
    return np.argpartition(distances, count - 1, axis=1)[:, :count].copy()


def _with_rows_between(
    features: Features, base: Indices, neighbour: Indices, shares: Floats
) -> Features:
    """Nothing lies between two levels, or a number and a blank or code: the nearer's is taken."""
    nearer = np.where(shares < 0.5, base, neighbour)
    grown = features.take(np.concatenate([np.arange(len(features)), nearer]))
    made, amounts = grown.numbers[len(features) :], features.amounts().numbers
    for start in range(0, len(base), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        first, second = amounts[base[rows]], amounts[neighbour[rows]]
        between = first + shares[rows, None] * (second - first)
        np.copyto(made[rows], between, where=~np.isnan(between))
    return grown


def _few_neighbours(labels: Labels, n_new: Indices) -> list[Notice]:
    notices = []
    for count in range(1, NEIGHBOURS + 1):
        indices = np.flatnonzero((labels.counts == count) & (n_new > 0))
        if len(indices):
            classes = quote_some([labels.classes[index] for index in indices])
            message = (
                f"With only {count} rows of {classes}, SMOTE used {count - 1} of the usual "
                f"{NEIGHBOURS} neighbours."
                if count > 1
                else f"With only one row of {classes}, SMOTE had no neighbours, and copied it."
            )
            notices.append(Notice(code="few_neighbours", message=message))
    return notices
