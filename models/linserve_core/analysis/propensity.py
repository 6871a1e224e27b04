"""Pairing treated rows with untreated ones of much the same score, and what the pairs show."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from linserve_core.data.columns import BLANK_LEVEL, Features, level_term
from linserve_core.metrics.intervals import student_quantile
from linserve_core.records import Floats, Indices, Interval, Mask, Record, finite_or_none


@dataclass(frozen=True)
class Pairs:
    treated: Indices
    controls: Indices


class Gap(Record):
    """The two groups' means, and how far apart they are."""

    treated: float | None
    """The treated rows' mean; for a level, their share."""

    control: float | None
    """The same, of the untreated rows."""

    smd: float | None
    """The standardised mean difference: the first less the second, over the standard deviation of
    all the treated rows, or if those don't vary, of all the rows. Under 0.1 in size is usually
    called balanced. Null if a mean is."""


class Balance(Record):
    """How alike the groups are in one number or level."""

    column: str
    """The column."""

    term: str
    """A number, a level such as `race=black`, or a vector's least balanced element."""

    before: Gap
    """Among all the rows."""

    after: Gap
    """Among the paired rows."""


class TreatmentEffect(Record):
    """The matched difference in the outcome."""

    outcome: str
    """The column, or for one of two values, the value that counts as 1."""

    n_pairs: int
    """How many pairs have the outcome on both sides."""

    estimate: float | None
    """The mean over them of the treated row's outcome less its control's; null with no pairs."""

    std_error: float | None
    """That of a mean of paired differences; null with under two pairs."""

    interval: Interval | None
    """Student's 95% interval. It takes the scores and the pairs as given."""


class _Free:
    """Finds the nearest place that is still free, in one direction, in near-constant time."""

    def __init__(self, size: int, step: int) -> None:
        # Both ends have a place that is never taken; −1 wraps round to the last.
        self._next, self._step = [*range(size + 1), -1], step

    def find(self, index: int) -> int:
        onward = self._next
        while onward[index] != index:
            onward[index] = index = onward[onward[index]]
        return index

    def close(self, index: int) -> None:
        self._next[index] = index + self._step


def nearest_pairs(scores: Floats, is_treated: Mask, caliper: float | None) -> Pairs:
    """Matches each treated row to the nearest control that is still free.

    Greedily, the highest treated score first. Every tie goes to the earlier row.
    """
    treated, controls = np.flatnonzero(is_treated), np.flatnonzero(~is_treated)
    treated = treated[np.argsort(-scores[treated], kind="stable")]
    controls = controls[np.argsort(scores[controls], kind="stable")]
    distinct, starts = np.unique(scores[controls], return_index=True)
    # Controls of one score wait in a queue, and their place closes when it is empty.
    values, rows = [*distinct.tolist(), math.inf, -math.inf], controls.tolist()
    heads, ends = starts.tolist(), [*starts[1:].tolist(), len(rows)]
    above, below = _Free(len(distinct), 1), _Free(len(distinct), -1)
    reach, pairs = 1 if caliper is None else caliper, []
    indices = np.searchsorted(distinct, scores[treated]).tolist()
    for row, score, index in zip(treated.tolist(), scores[treated].tolist(), indices, strict=True):
        up, down = above.find(index), below.find(index - 1)
        rise, fall = values[up] - score, score - values[down]
        if min(rise, fall) > reach:
            continue
        is_up = rise < fall or (rise == fall and rows[heads[up]] < rows[heads[down]])
        nearest = up if is_up else down
        pairs.append((row, rows[heads[nearest]]))
        heads[nearest] += 1
        if heads[nearest] == ends[nearest]:
            above.close(nearest)
            below.close(nearest)
    return Pairs(*np.array(pairs, dtype=np.intp).reshape(-1, 2).T)


def balance(
    features: Features, is_treated: Mask, pairs: Pairs, levels: Mapping[str, Collection[str]]
) -> list[Balance]:
    """Compares the groups in each number, and in each category's `levels`."""
    groups = np.flatnonzero(is_treated), np.flatnonzero(~is_treated), pairs.treated, pairs.controls
    found = []
    for name, span in features.number_spans.items():
        numbers = features.numbers[:, span].T
        if name in features.vectors:
            each = [_of_term(name, f"{name}[{p}]", own, groups) for p, own in enumerate(numbers)]
            found.append(max(each, key=lambda own: abs(own.after.smd or 0)))
        else:
            found.append(_of_term(name, name, numbers[0], groups))
        if (is_blank := np.isnan(numbers[0])).any():
            found.append(_of_term(name, level_term(name, BLANK_LEVEL), is_blank, groups))
    for column in features.categories:
        texts = np.array(column.levels, dtype=object)
        for level in levels[column.name]:
            term = level_term(column.name, level)
            found.append(_of_term(column.name, term, (texts == level)[column.codes], groups))
    return found


@np.errstate(all="ignore")
def effect(name: str, outcomes: Floats, pairs: Pairs) -> TreatmentEffect:
    differences = _filled(outcomes[pairs.treated] - outcomes[pairs.controls])
    count, mean = len(differences), _mean(differences)
    error = _deviation(differences, 1) / math.sqrt(count) if count > 1 else None
    interval = None
    if error is not None:
        reach = error * student_quantile(count - 1)
        interval = [mean - reach, mean + reach]
    return TreatmentEffect(
        outcome=name,
        n_pairs=count,
        estimate=finite_or_none(mean),
        std_error=error,
        interval=interval,
    )


@np.errstate(all="ignore")
def _of_term(column: str, term: str, values: Floats | Mask, groups: tuple[Indices, ...]) -> Balance:
    parts = [_filled(values[rows].astype(np.float64)) for rows in groups]
    # As in R's MatchIt, a 0/1 term has the variance p·(1 − p).
    is_binary = all(np.isin(part, (0, 1)).all() for part in parts[:2])
    spread = _deviation(parts[0], int(not is_binary)) or _deviation(
        np.concatenate(parts[:2]), int(not is_binary)
    )

    def gap(treated: float, control: float) -> Gap:
        smd = (treated - control) / (spread or math.inf)
        return Gap(
            treated=finite_or_none(treated),
            control=finite_or_none(control),
            smd=finite_or_none(smd),
        )

    means = list(map(_mean, parts))
    return Balance(column=column, term=term, before=gap(*means[:2]), after=gap(*means[2:]))


def _filled(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _deviation(values: Floats, lost_freedom: int) -> float:
    """Scaled first, since the squares could overflow."""
    if len(values) < 2 or not (span := float(np.ptp(values))):
        return 0
    return span * float((values / span).std(ddof=lost_freedom))


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else math.nan
