"""Outcomes as counts that add up, for rows whose own scores may not be seen.

Each class's probability is counted in bins, apart for its own rows and for the others. Rows are
then made up that have the same counts, so that the metrics are worked out as any others are.
"""

from functools import cache

import numpy as np

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.model import Model
from linserve_core.records import Floats, Indices, Label

_N_SUMS = 3


class OutcomeCounts(Statistic[MemoryDataset, Floats]):
    """`Outcomes.sums`, the confusion matrix, and the counts in the bins."""

    model: Model

    def of(self, part: MemoryDataset) -> Floats:
        outcomes, n_bins = Outcomes.of_model(self.model, part, "training"), len(_middles())
        counts: list[Floats | Indices] = [outcomes.sums, outcomes.confusion.ravel()]
        for index, probabilities in enumerate(outcomes.probabilities.T):
            bins = np.searchsorted(_edges(), probabilities, side="right")
            counts.append(np.bincount(bins + n_bins * (outcomes.actual == index), None, 2 * n_bins))
        return np.concatenate(counts)


def size_of_counts(n_classes: int) -> int:
    return _N_SUMS + n_classes * (n_classes + 2 * len(_middles()))


def stand_ins(counts: Floats, classes: list[Label], positive: Label | None) -> Outcomes:
    """Rows that have these `OutcomeCounts`, each in the middle of its bins.

    Which bins of different classes were one row's is not known. A row that does badly in one is
    given the worst of the others too, which can only widen an interval.
    """
    size = len(classes)
    sums, whole = counts[:_N_SUMS], counts[_N_SUMS:].astype(np.intp)
    actual, predicted = np.divmod(np.repeat(np.arange(size**2), whole[: size**2]), size)
    order = np.argsort(_ranks_in_class(actual), kind="stable")
    actual, predicted, probabilities = actual[order], predicted[order], np.empty((len(order), size))
    for index, (others, own) in enumerate(whole[size**2 :].reshape(size, 2, -1)):
        probabilities[actual == index, index] = np.repeat(_middles(), own)
        probabilities[actual != index, index] = np.repeat(_middles(), others)[::-1]
    rows = np.arange(len(actual))
    return Outcomes(
        "training", classes, positive, probabilities, predicted, actual, rows, real_sums=sums
    )


def _ranks_in_class(sorted_classes: Indices) -> Floats:
    """From 0 to 1."""
    sizes = np.bincount(sorted_classes)
    places = np.arange(len(sorted_classes)) - (sizes.cumsum() - sizes)[sorted_classes]
    return (places + 0.5) / sizes[sorted_classes]


@cache
def _edges() -> Floats:
    """Every hundredth, exactly as a threshold is typed, and finer steps towards 0 and 1."""
    near_0 = [float(f"{digits}e-{power}") for power in range(3, 8) for digits in range(10, 100, 2)]
    near_1 = np.round(1 - np.array(near_0), 7)
    return np.unique(np.concatenate([near_0, np.arange(1, 100) / 100, near_1]))


@cache
def _middles() -> Floats:
    return (np.append(0, _edges()) + np.append(_edges(), 1)) / 2
