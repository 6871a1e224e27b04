"""The metrics for each value of a column, and which values the model does clearly worse on."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from linserve_core.data.columns import Category
from linserve_core.errors import Notice, quote, quote_some
from linserve_core.metrics.classification import measure
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.results import Metrics, Segment
from linserve_core.records import Z_95, Indices

_LEAST_GAP, _FALSE_ALARMS = 0.02, 0.025
_FEWEST_OF_CLASS = 10


def with_segments(metrics: Metrics, outcomes: Outcomes, columns: Sequence[Category]) -> Metrics:
    """Each column has a level for each of the outcomes. Its segments come in its levels' order."""
    if not columns:
        return metrics
    outcomes, segments, notices = replace(outcomes, segments=()), [], []
    for column in columns:
        codes = np.unique(column.codes).tolist()
        own = _marked(
            [_segment(outcomes, column, code) for code in codes],
            _second_classes(outcomes, column)[codes],
        )
        if worse := [segment.value or "(blank)" for segment in own if segment.clearly_worse]:
            message = (
                f"Where {quote(column.name)} is {quote_some(worse)}, the model ranks the rows "
                "clearly worse than it does within the column's other values."
            )
            notices.append(Notice(code="weak_segment", message=message, column=column.name))
        segments += own
    return metrics.model_copy(update={"segments": segments, "warnings": metrics.warnings + notices})


def _segment(outcomes: Outcomes, column: Category, code: int) -> Segment:
    own = outcomes.take(column.codes == code)
    metrics, index = measure(own, None), own.positive_index
    return Segment(
        **dict(metrics.headline()),
        column=column.name,
        value=column.levels[code] or None,
        share_positive=None if index is None else own.mean(1.0 * (own.actual == index)),
        share_predicted_positive=None
        if index is None
        else own.mean(1.0 * (own.predicted == index)),
        intervals=metrics.intervals,
    )


def _second_classes(outcomes: Outcomes, column: Category) -> Indices:
    """For each level, the rows of its second commonest class."""
    counts = np.zeros((len(column.levels), len(outcomes.classes)), np.intp)
    np.add.at(counts, (column.codes, outcomes.actual), 1)
    return np.sort(counts)[:, -2]


def _marked(segments: list[Segment], n_rarer: Indices) -> list[Segment]:
    """Not against the AUC of all the rows, which also gains from how the segments differ.

    The more segments there are, the surer each must be, so that few are marked by chance.
    """
    judged = {
        index: (own.auc, own.n_rows, np.ptp(own.intervals.auc) / (2 * Z_95))
        for index, own in enumerate(segments)
        if own.intervals.auc and n_rarer[index] >= _FEWEST_OF_CLASS
    }
    marked = list(segments)
    for index, (auc, _, error) in judged.items() if len(judged) > 1 else ():
        aucs, sizes, errors = np.array([own for other, own in judged.items() if other != index]).T
        shares = sizes / sizes.sum()
        spread = np.hypot(error, np.linalg.norm(shares * errors))
        least = max(NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(judged)) * spread, _LEAST_GAP)
        is_worse = bool(shares @ aucs - auc > least)
        marked[index] = segments[index].model_copy(update={"clearly_worse": is_worse})
    return marked
