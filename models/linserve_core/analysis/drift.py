"""The population stability index: how far rows have moved from the training rows."""

import math
from statistics import NormalDist
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from linserve_core.data.columns import Features
from linserve_core.data.dataset import Dataset
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import reported_indices
from linserve_core.data.statistic import Statistic
from linserve_core.features.base import Coded
from linserve_core.features.categorical import CategoryEncoding
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.model import Model
from linserve_core.records import Array, Floats, Indices, Label, Record

_ROWS_PROFILED = 20_000
_BINS = 10
_COMMON = 0.01
_FEWEST_ROWS_IN_BIN, _NEVER_RARE = 10, 0.05
_MODERATE, _LARGE = 0.1, 0.25
# Many columns are tested at once, so chance must be beaten at 99%.
_Z_99_ONE_SIDED = 2.326


class Histogram(Record):
    """One column's shares of the training rows, in bins that later rows are counted into."""

    edges: Array
    shares: Array
    """One for each bin that the edges make, and a last one for blanks."""

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.edges.ndim != 1 or self.shares.shape != (len(self.edges) + 2,):
            raise ValueError("the histogram's parts don't agree")
        return self

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> Self:
        """In tenths. An edge lies between two values, so that equal ones share a bin."""
        is_filled = ~np.isnan(values)
        distinct, codes = np.unique(values[is_filled], return_inverse=True)
        totals = np.bincount(codes, None if weights is None else weights[is_filled])
        edges = distinct[:-1] / 2 + distinct[1:] / 2
        if len(distinct) > _BINS:
            indices = np.searchsorted(totals.cumsum(), totals.sum() * np.arange(1, _BINS) / _BINS)
            edges = edges[np.minimum(indices, len(edges) - 1)]
        # Where many rows sit on an end, such as 0, a value beyond it is something new.
        is_common = (totals >= _COMMON * totals.sum()) & (np.bincount(codes) > 1)
        below = np.nextafter(distinct[:1][is_common[:1]], -np.inf)
        edges = np.unique(np.concatenate([below, edges, distinct[-1:][is_common[-1:]]]))
        return cls(edges=edges, shares=_shares(_bins(edges, values), weights, len(edges) + 2))

    def shares_of(self, values: Floats, weights: Floats | None) -> Floats:
        return _shares(_bins(self.edges, values), weights, len(self.shares))


class Profile(Record):
    """How the training rows were distributed. The encoder already has the categories' shares."""

    n_rows: float
    """As `_observations` counts them."""
    numbers: list[Histogram]
    scores: list[Histogram]
    """Of the positive class's probability, or else of each class's."""


class Shift(Record):
    psi: float
    """The population stability index: Σ (now − then)·ln(now / then), over the bins' shares."""
    level: Literal["stable", "moderate", "large"]
    """`moderate` from 0.1 and `large` from 0.25, provided that it is beyond `chance`."""
    chance: float
    """The index that this many rows pass one time in a hundred when nothing has moved."""


class ColumnShift(Shift):
    """How far one column has moved."""

    column: str
    """The column."""


class ScoreShift(Shift):
    """How far a class's probability has moved."""

    label: Label = Field(alias="class")
    """The positive class, or of three or more, the one that has moved most."""


def profile(model: Model, features: Features, weights: Floats | None) -> Profile:
    """Bins the training rows, so that drift can be measured once they are gone."""
    if len(features) > _ROWS_PROFILED:
        rows = np.random.RandomState(0).choice(len(features), _ROWS_PROFILED, replace=False)
        features, weights = features.take(rows), None if weights is None else weights[rows]
    return Profile(
        n_rows=_observations(features, weights),
        numbers=[Histogram.of(column, weights) for column in features.numbers.T],
        scores=[Histogram.of(column, weights) for column in _scores(model, features).T],
    )


class BinCounts(Statistic[MemoryDataset, Floats]):
    """Numbers × bins, as a `Histogram` has them, from a row of edges for each number."""

    edges: Floats

    def of(self, part: MemoryDataset) -> Floats:
        columns = zip(self.edges, part.features.numbers.T, strict=True)
        counts = [np.bincount(_bins(own, values), None, len(own) + 2) for own, values in columns]
        return np.array(counts, dtype=np.float64)


def private_profile(model: Model, rows: Dataset, outcomes: Outcomes) -> Profile:
    """For rows whose tenths are not known, since only sums are. Those of a bell curve stand in."""
    tenths = np.array([NormalDist().inv_cdf(tenth / _BINS) for tenth in range(1, _BINS)])
    # A constant gets a bin of its own.
    edges = [n.mean + (n.scale or 1e-6 * (abs(n.mean) + 1)) * tenths for n in model.encoder.numbers]
    counts = rows.aggregate(BinCounts(np.array(edges))) if edges else ()
    scores = outcomes.probabilities[:: len(outcomes) // _ROWS_PROFILED + 1]
    return Profile(
        n_rows=min(len(outcomes), _ROWS_PROFILED),
        numbers=[
            Histogram(edges=own, shares=count / len(rows))
            for own, count in zip(edges, counts, strict=True)
        ],
        scores=[Histogram.of(scores[:, index], None) for index in _scored_classes(model)],
    )


def grown_profile(
    then: Profile, share: float, model: Model, features: Features, weights: Floats | None
) -> Profile:
    """The profile after an update, whose rows make up `share` of the whole, in the same bins."""

    def grown(histograms: list[Histogram], columns: Floats) -> list[Histogram]:
        return [
            Histogram(
                edges=old.edges,
                shares=(1 - share) * old.shares + share * old.shares_of(column, weights),
            )
            for old, column in zip(histograms, columns.T, strict=True)
        ]

    return Profile(
        n_rows=min(
            then.n_rows + _observations(features, weights), max(then.n_rows, _ROWS_PROFILED)
        ),
        numbers=grown(then.numbers, features.numbers),
        scores=grown(then.scores, _scores(model, features)),
    )


def column_shifts(
    model: Model, then: Profile, features: Features, weights: Floats | None
) -> list[ColumnShift]:
    """How far each column has moved from the profile, the largest first."""
    n_now = _observations(features, weights)
    of_numbers = [
        _shift(histogram.shares, then.n_rows, histogram.shares_of(column, weights), n_now)
        for histogram, column in zip(then.numbers, features.numbers.T, strict=True)
    ]
    # A vector has moved as far as its middle element.
    shifts = {
        name: sorted(of_numbers[span], key=lambda shift: shift.psi)[(span.stop - span.start) // 2]
        for name, span in features.number_spans.items()
    }
    levels = model.encoder.coded(features).levels
    for encoding, column in zip(model.encoder.categories, levels.T, strict=True):
        bins = _level_bins(encoding, then.n_rows)
        trained = np.bincount(bins, [*encoding.shares, 0]).astype(np.float64)
        posted = _shares(bins[column], weights, len(trained))
        shifts[encoding.name] = _shift(trained, then.n_rows, posted, n_now)
    listed = [ColumnShift(column=name, **dict(shift)) for name, shift in shifts.items()]
    return sorted(listed, key=lambda shift: -shift.psi)


def score_shift(
    model: Model, then: Profile, features: Features, weights: Floats | None
) -> ScoreShift:
    """How far the model's probabilities have moved from the profile."""
    labels = model.reported_classes
    n_now = _observations(features, weights)
    totals, coded = (
        [np.zeros(len(own.shares)) for own in then.scores],
        model.encoder.categories.coder(features),
    )
    # A block at a time, since the probabilities of many classes can be far larger than the rows.
    for rows in features.row_blocks(len(labels)):
        columns = _scores(model, coded(rows)).T
        for total, old, column in zip(totals, then.scores, columns, strict=True):
            own = None if weights is None else weights[rows]
            total += np.bincount(_bins(old.edges, column), own, len(total))
    shifts = [
        ScoreShift(label=label, **dict(_shift(old.shares, then.n_rows, total / total.sum(), n_now)))
        for label, old, total in zip(labels, then.scores, totals, strict=True)
    ]
    return max(shifts, key=lambda shift: shift.psi)


def _level_bins(encoding: CategoryEncoding, n_rows: float) -> Indices:
    """The bin of each term, and then of a level never seen, which shares one with the rare levels.

    New rows bring new levels about as often as the training rows had rare ones (Good, 1953).
    """
    least_share = min(_FEWEST_ROWS_IN_BIN / n_rows, _NEVER_RARE)
    bins = np.arange(len(encoding.shares) + 1)
    is_rare = (bins >= len(encoding.levels)) | (np.append(encoding.shares, 0) < least_share)
    return np.where(is_rare, bins[-1], bins)


def _observations(features: Features, weights: Floats | None) -> float:
    """Whole weights count copies. Others make the rows worth fewer, by Kish's formula."""
    if weights is None:
        return len(features)
    return float(weights.sum() ** 2 / (weights @ weights) if (weights % 1).any() else weights.sum())


def _scores(model: Model, features: Features | Coded) -> Floats:
    return model.predict_proba(features)[:, _scored_classes(model)]


def _scored_classes(model: Model) -> list[int]:
    return reported_indices(len(model.classes), model.positive_index)


def _bins(edges: Floats, values: Floats) -> Indices:
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))


def _shares(bins: Indices, weights: Floats | None, size: int) -> Floats:
    totals = np.bincount(bins, weights, size)
    return totals / totals.sum()


def _shift(then: Floats, n_then: float, now: Floats, n_now: float) -> Shift:
    is_used = (then > 0) | (now > 0)
    then, now = then[is_used], now[is_used]
    # An empty bin would make the index infinite, so it counts as half a row.
    then, now = (
        np.where(own > 0, own, np.minimum(0.5 / count, other))
        for own, count, other in ((then, n_then, now), (now, n_now, then))
    )
    psi = float((now - then) @ np.log(now / then))
    # With no drift the index is a scaled χ², whose quantile is Wilson and Hilferty's.
    freedom = max(len(then) - 1, 1)
    spread = 2 / (9 * freedom)
    quantile = freedom * (1 - spread + _Z_99_ONE_SIDED * math.sqrt(spread)) ** 3
    chance = quantile * (1 / n_then + 1 / n_now)
    if psi < max(_MODERATE, chance):
        return Shift(psi=psi, level="stable", chance=chance)
    return Shift(psi=psi, level="moderate" if psi < _LARGE else "large", chance=chance)
