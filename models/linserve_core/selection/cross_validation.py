"""The one loop over folds, and the scores that it gives to rows which were set aside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.splits import Splits
from linserve_core.data.statistic import Statistic
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.model import Model
from linserve_core.records import Floats, Indices, Mask

Fitted = TypeVar("Fitted")
Result = TypeVar("Result")


def cross_validate(
    dataset: Dataset,
    splits: Splits,
    fit: Callable[[Dataset], Fitted],
    judge: Callable[[Fitted, Dataset], Result],
) -> list[Result]:
    """For each fold, what `judge` makes of a fit to the other rows, on those that are set aside.

    Metrics, penalties, calibration and thresholds all come from here, wherever the rows lie.
    """

    def of_fold(fitted: Indices, held: Indices) -> Result:
        return judge(fit(dataset.take(fitted)), dataset.subset(held))

    return dataset.map_folds(of_fold, splits)


@dataclass(frozen=True)
class Scores:
    """What a calibrator and a threshold are learnt from."""

    log_odds: Floats
    """Rows × classes; NaN where the fit didn't know the class."""
    actual: Indices
    weights: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        fields = ((part.log_odds, part.actual, part.weights) for part in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def of_class(self, index: int) -> tuple[Floats, Mask, Floats]:
        known = ~np.isnan(self.log_odds[:, index])
        return self.log_odds[known, index], self.actual[known] == index, self.weights[known]


class _OfScoredRows(Statistic[MemoryDataset, list[Result]]):
    model: Model
    rates: Floats | None

    def scored(self, part: MemoryDataset) -> MemoryDataset:
        return part if self.rates is None else part.subsample(self.rates[part.labels.codes])


class Predictions(_OfScoredRows[Outcomes]):
    def of(self, part: MemoryDataset) -> list[Outcomes]:
        return [Outcomes.of_model(self.model, self.scored(part), "training")]


class _LogOdds(_OfScoredRows[Scores]):
    def of(self, part: MemoryDataset) -> list[Scores]:
        part = self.scored(part)
        log_odds = np.full((len(part), len(part.classes)), np.nan)
        log_odds[:, part.labels.indices(self.model.classes)] = self.model.log_odds(part.features)
        return [Scores(log_odds, part.labels.codes, part.weights_or_ones)]


def outcomes_of(model: Model, dataset: Dataset, rates: Floats | None) -> Outcomes:
    """Of the rows that `Dataset.scoring_rates` draws, which stand for them all."""
    outcomes = Outcomes.joined(dataset.aggregate(Predictions(model, rates)))
    return outcomes if rates is None else outcomes.with_class_totals(dataset.class_totals)


def scores_of(model: Model, dataset: Dataset, rates: Floats | None) -> Scores:
    return Scores.joined(dataset.aggregate(_LogOdds(model, rates)))
