"""How often the cross-validated intervals hold the truth, and equal candidates are told apart."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.environments import print_header, print_row
from linserve_core.data.columns import Category, Features
from linserve_core.metrics.classification import measure
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.paired_tests import Evaluation, difference
from linserve_core.options import CRITERION_NAMES, FitOptions
from linserve_core.pipeline import fit_model
from tests.core.judging import dataset_of, trial

N_TABLES, N_NEW_ROWS = 1000, 10_000
_LEVELS = "abcde"


@dataclass(frozen=True)
class Design:
    rows: int = 200
    numbers: int = 5
    categories: int = 0
    shares: tuple[float, ...] = (0.5, 0.5)
    folds: int = 5
    kind: str | None = None
    copies: int = 1
    """Of each row, as one group."""
    shift: float = 0
    """Between any two classes' means, in standard deviations."""

    def features(self, rng, y):
        numbers = rng.normal(size=(len(y), self.numbers))
        if self.shift:
            numbers[np.arange(len(y)), y] += self.shift / np.sqrt(2)
        categories = [
            Category(f"c{index}", _LEVELS, rng.integers(0, len(_LEVELS), len(y)))
            for index in range(self.categories)
        ]
        return Features([f"x{index}" for index in range(self.numbers)], numbers, categories)

    def labels(self, rng):
        """With at least two rows of each class."""
        spare = self.rows - 2 * len(self.shares)
        chances = np.maximum(np.multiply(self.shares, self.rows) - 2, 0)
        counts = 2 + rng.multinomial(spare, chances / chances.sum())
        return np.repeat(np.arange(len(counts)), counts)

    def dataset(self, rng, y):
        rows = np.repeat(np.arange(len(y)), self.copies)
        groups = rows if self.copies > 1 else None
        return dataset_of(self.features(rng, y).take(rows), y[rows], groups=groups)

    def outcomes(self, dataset):
        return trial(dataset, self.folds, kind=self.kind)[0].outcomes

    def population(self):
        """Every class has the same noise, so that chance gets exactly its due."""
        y = np.repeat(np.arange(len(self.shares)), N_NEW_ROWS // len(self.shares))
        parts = [
            self.features(np.random.default_rng(1), own) for own in np.split(y, len(self.shares))
        ]
        return dataset_of(Features.joined(parts), y, np.take(self.shares, y))


_RARE, _THREE, _TEN = (0.95, 0.05), (1 / 3,) * 3, (0.1,) * 10
DESIGNS = {
    "Noise": Design(),
    "Noise, 40 rows": Design(rows=40),
    "Noise, 5,000 rows": Design(rows=5000),
    "Noise, 50 columns, LDA": Design(numbers=50, kind="lda"),
    "Noise, one category": Design(numbers=0, categories=1),
    "Noise, 1,000 rows, 5% positive": Design(rows=1000, shares=_RARE),
    "Noise, 3 classes, 2 folds": Design(shares=_THREE, folds=2),
    "Noise, 10 classes, LDA": Design(shares=_TEN, kind="lda"),
    "Noise, 1,000 rows, 2 columns, 10 folds": Design(rows=1000, numbers=2, folds=10),
    "Noise, 1,000 rows, 1 column, 20 folds": Design(rows=1000, numbers=1, folds=20),
    "Noise, each row four times as a group": Design(copies=4),
    "Weak": Design(shift=0.5),
    "Weak, 50 columns, LDA": Design(numbers=50, kind="lda", shift=0.9),
    "Good": Design(shift=1.8),
    "Good, 50 columns, LDA": Design(numbers=50, kind="lda", shift=2),
}
PAIRS = {
    "Noise": Design(),
    "Good": Design(shift=1.8),
    "Weak, 10 classes": Design(numbers=10, shares=_TEN, kind="lda", shift=1),
    "Good, 500 rows, 10 classes, one of 1%": Design(
        rows=500, numbers=10, shares=(0.11,) * 9 + (0.01,), kind="lda", shift=2.5
    ),
}


def coverage(design):
    """The truth is how the fit to the whole table does on new rows."""
    rng, population = np.random.default_rng(0), design.population()
    truths, hits, widenings = [], [], []
    for _ in range(N_TABLES):
        dataset = design.sample(rng, design.labels(rng))
        model, outcomes = fit_model(dataset, FitOptions(kind=design.kind)), design.outcomes(dataset)
        truth = measure(Outcomes.of_model(model, population, "posted"), None)
        found = measure(outcomes, None).intervals
        as_one_fit = measure(replace(outcomes, fold_sizes=()), None).intervals
        truths.append(truth.auc)
        hits.append([low <= getattr(truth, name) <= high for name, (low, high) in found])
        widenings.append(np.ptp(found.auc) / np.ptp(as_one_fit.auc))
    return np.mean(truths), np.mean(hits, axis=0), np.mean(widenings)


def false_alarms(design):
    """Each candidate has columns of its own, which tell as much as the other's."""
    rng, is_clear = np.random.default_rng(0), []
    for _ in range(N_TABLES):
        y = design.labels(rng)
        one, other = (Evaluation.of(design.outcomes(design.sample(rng, y))) for _ in range(2))
        is_clear.append([difference(one, other, name).is_clear for name in CRITERION_NAMES])
    return np.mean(is_clear, axis=0)


def main():
    print_header("Table", "True AUC", "AUC", "Accuracy", "F1", "AUC's width, beside a holdout's")
    for name, design in DESIGNS.items():
        truth, hits, widening = coverage(design)
        print_row(name, f"{truth:.2f}", *map("{:.1%}".format, hits), f"{widening:.2f}×")
    print_header("Equal candidates", *CRITERION_NAMES.values())
    for name, design in PAIRS.items():
        print_row(name, *map("{:.1%}".format, false_alarms(design)))


if __name__ == "__main__":
    main()
