"""Finding a column that alone all but gives the label away."""

import math

import numpy as np

from linserve_core.data.columns import Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.data.splits import first_of_each_class_in_group
from linserve_core.errors import IGNORE_COLUMN, Notice, notices_for, quote
from linserve_core.records import Floats, Indices

_ROWS_LOOKED_AT = 10_000
_FEWEST_ROWS = 20
_FEWEST_ROWS_IN_CLASS = 5
_MOST_CLASSES = 50
_LEAST_SHARE_OF_SECOND = 0.05
_LUCK = 0.02
_ROWS_PER_CODE = 10
_MOST_CODES = 100
# The mean recall of the classes. The best honest columns of well-known tables stay below these.
_TELLING_OF_TWO, _TELLING_OF_MANY = 0.95, 0.97
# A rare class can have that recall and still be lost among false alarms, so the column must also
# remove most of the errors of always guessing the commonest class.
_MOST_ERRORS_LEFT = 0.3


def find_leakage(dataset: MemoryDataset) -> list[Notice]:
    """Warns of columns that give the label away, as one filled in after the outcome does."""
    if np.count_nonzero(dataset.labels.counts) < 2:
        return []
    rows = _some_of_each_class(dataset)
    labels = dataset.labels.take(rows)
    if len(rows) < _FEWEST_ROWS or len(labels.classes) < 2:
        return []
    totals = dataset.class_totals[dataset.labels.indices(labels.classes)]
    weights = dataset.weights_or_ones[rows]
    features = dataset.features.take(rows)
    if _could_be_luck(labels, features):
        return []
    judge = _Judge(labels, weights, totals / totals.sum())
    recalls = {
        name: judge.of_numbers(features.numbers[:, index])
        for index, name in enumerate(features.number_names)
        # An element that tells the classes apart is what an embedding is for.
        if name not in features.vectors
    } | {column.name: judge.of_levels(column.codes) for column in features.categories}
    telling = _TELLING_OF_TWO if len(labels.classes) == 2 else _TELLING_OF_MANY
    return notices_for(
        "leakage",
        [name for name, recall in recalls.items() if recall >= telling],
        lambda name: (
            f"{quote(name)} alone gives the label of {recalls[name]:.0%} of each class, on "
            "average. If it is known only once the outcome is, the metrics are too good to be true."
        ),
        *([IGNORE_COLUMN] if features.width > 1 else []),
    )


def _some_of_each_class(dataset: MemoryDataset) -> Indices:
    """One row of a group, whose others would only repeat it."""
    labels = dataset.labels
    rows: Indices = np.arange(len(dataset))
    if dataset.groups is not None:
        rows = first_of_each_class_in_group(dataset.groups, labels.codes)
    codes = labels.codes[rows]
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    # A sliver of a class must not excuse a column that tells all the others apart.
    fewest = max(_FEWEST_ROWS_IN_CLASS, _LEAST_SHARE_OF_SECOND * counts[commonest[1]])
    indices = commonest[counts[commonest] >= fewest]
    random, parts = np.random.RandomState(0), [np.zeros(0, dtype=np.intp)]
    for index in indices:
        parts.append(random.permutation(rows[codes == index])[: _ROWS_LOOKED_AT // len(indices)])
    return np.concatenate(parts)


def _could_be_luck(labels: Labels, features: Features) -> bool:
    """Whether, among this many columns of noise, one might well line the classes up."""
    n_columns = len(features.number_names) + len(features.categories)
    n_orders = min(math.comb(len(labels), labels.counts.max()), 10**18)
    return n_columns * len(labels) > _LUCK * n_orders


class _Judge:
    """Sorts the rows into bins by one column, and guesses each row's class from its bin."""

    def __init__(self, labels: Labels, weights: Floats, shares: Floats) -> None:
        self._classes = labels.codes
        self._members = [np.flatnonzero(labels.codes == index) for index in range(len(shares))]
        self._recall_per_row = weights / np.bincount(labels.codes, weights)[labels.codes]
        self._shares = shares
        self._one_row = (shares / labels.counts).min()

    def of_numbers(self, values: Floats) -> float:
        distinct, codes = np.unique(values, return_inverse=True)
        if len(distinct) <= min(_MOST_CODES, len(values) / _ROWS_PER_CODE):
            return self.of_levels(codes)
        # Cut where each class starts and ends, with and without a few strays. Blanks sort last.
        edges = [len(distinct) - 1] if np.isnan(distinct[-1]) else []
        for members in self._members:
            own = np.sort(codes[members])
            strays = len(own) // 25
            edges += [own[0], own[strays], own[-1 - strays] + 1, own[-1] + 1]
        return self._recall(np.searchsorted(np.unique(edges), codes, side="right"), is_free=False)

    def of_levels(self, codes: Indices) -> float:
        return self._recall(np.unique(codes, return_inverse=True)[1], is_free=True)

    def _recall(self, bins: Indices, *, is_free: bool) -> float:
        """Free bins could each hold one row, so there a row is guessed from the others alone."""
        size, classes = len(self._shares), self._classes
        cells = bins * size + classes
        table = np.bincount(cells, self._recall_per_row, (bins.max() + 1) * size).reshape(-1, size)
        own = table[bins, classes] - self._recall_per_row * is_free

        def recalls(stakes: Floats) -> Floats:
            ordered = np.sort(table * stakes, axis=1)
            leads = (table * stakes).argmax(axis=1)[bins] == classes
            is_right = leads & (own * stakes[classes] > ordered[bins, -2] * (1 + 1e-9))
            return np.bincount(classes, self._recall_per_row * is_right, size).astype(np.float64)

        # One more row is counted as wrong, since a handful can be fenced off by luck.
        errors = 1 - self._shares @ recalls(self._shares) + self._one_row
        is_telling = errors <= _MOST_ERRORS_LEFT * (1 - self._shares.max())
        return float(recalls(np.ones(size)).mean()) if is_telling else 0
