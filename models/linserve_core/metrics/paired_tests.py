"""Candidates judged on the same rows, and whether those rows can tell them apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linserve_core.metrics import intervals
from linserve_core.metrics.classification import measure
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.probabilities import score_figures
from linserve_core.metrics.results import Difference, Metrics
from linserve_core.options import Criterion
from linserve_core.records import Z_95, Floats, Indices


@dataclass(frozen=True)
class Evaluation:
    """One candidate's metrics, with the rows' own figures that a paired test needs."""

    metrics: Metrics
    influences: dict[Criterion, Floats]
    """How far a unit of each row's weight moves each figure."""
    unseen: dict[Criterion, float]
    """The variance that each figure would gain from one more row on which candidates differ."""
    weights: Floats
    groups: Indices | None

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Evaluation":
        scores, confusion = score_figures(outcomes), outcomes.confusion
        metrics = measure(outcomes, None, scores=scores)
        cells, indices = (outcomes.actual, outcomes.predicted), outcomes.headline_indices
        counts = np.bincount(outcomes.actual, minlength=len(outcomes.classes))
        # As in AUC's, since a small class understates its own spread.
        unbiased = np.sqrt(counts / np.maximum(counts - 1, 1))[outcomes.actual]
        influences: dict[Criterion, Floats] = {
            "accuracy": intervals.accuracy_influences(confusion)[cells],
            "f1": intervals.f1_influences(confusion, indices)[cells] * unbiased,
            "auc": scores.auc_influences,
            "log_loss": (outcomes.log_losses - metrics.log_loss) / confusion.sum(),
        }
        n_rows, own = len(outcomes), counts[indices]
        unseen: dict[Criterion, float] = {
            "accuracy": 1 / n_rows**2,
            "f1": _unseen_in_mean(own),
            "auc": _unseen_in_mean(np.minimum(own, n_rows - own)[~np.isnan(scores.auc[indices])]),
            "log_loss": 1 / n_rows**2,
        }
        return cls(metrics, influences, unseen, outcomes.weights, outcomes.groups)

    def figure(self, criterion: Criterion) -> float | None:
        return getattr(self.metrics, criterion)


def _unseen_in_mean(counts: Indices) -> float:
    """For a mean over classes with these counts of rows, where a row moves only its own class."""
    counts = counts[counts > 0]
    of_one_row = (1 / counts / len(counts)) ** 2
    # One row of the rarest class, unless so many are tiny that together they hide more.
    return float(max(of_one_row.max(initial=0), np.sum(of_one_row / counts)))


def ranked(candidates: Sequence[Evaluation], criterion: Criterion) -> list[int]:
    """The candidates' indices, the best first. Log loss settles a tie."""

    def badness(index: int) -> tuple[float, float]:
        value, loss = candidates[index].figure(criterion), candidates[index].metrics.log_loss
        return math.inf if value is None else value if criterion == "log_loss" else -value, loss

    return sorted(range(len(candidates)), key=badness)


def difference(candidate: Evaluation, best: Evaluation, criterion: Criterion) -> Difference | None:
    """One candidate's figure less another's, with its interval. They must share their rows."""
    own, other = candidate.figure(criterion), best.figure(criterion)
    if own is None or other is None:
        return None
    if candidate is best:
        return Difference(estimate=0, interval=[0, 0])
    spread = intervals.variance(
        candidate.influences[criterion] - best.influences[criterion], best.weights, best.groups
    )
    # Agreeing on a few rows is not agreeing on all, so one more row is taken to differ.
    spread += best.unseen[criterion]
    if best.groups is None:
        spread *= intervals.small_sample_factor(best.metrics.n_rows)
    if (n_folds := best.metrics.folds or 0) > 1:
        # The fits vary too, and share most of their rows (Nadeau and Bengio, 2003).
        spread *= 1 + n_folds / (n_folds - 1)
    estimate, reach = own - other, Z_95 * math.sqrt(spread)
    bound = math.inf if criterion == "log_loss" else 1
    interval = [max(estimate - reach, -bound), min(estimate + reach, bound)]
    return Difference(estimate=estimate, interval=interval)
