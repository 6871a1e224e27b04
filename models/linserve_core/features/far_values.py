"""Keeping a few far values from deciding the fit.

No label has a say in which they are, so like the columns' types they are settled for all folds.
"""

import math
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve_core.data.dataset import AnyDataset, Dataset
from linserve_core.data.extremes import LEAST_STRETCH, Extremes
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.statistic import Statistic
from linserve_core.errors import MOST_LISTED, Notice, Remedy, counted, notices_for, quote
from linserve_core.features.encoder import EarlierRows
from linserve_core.features.numeric import NumberEncoding
from linserve_core.options import FitOptions
from linserve_core.parallel import in_lanes, one_blas_thread
from linserve_core.records import Floats, Indices, Mask

_ROWS_SCREENED, _RUNS = 1_000, 20
_WIDE_GAP, _UNEVEN_GAPS, _SHARE_TRIMMED = 0.4, 4, 0.04
# A normal column ends about this many deviations from its mean.
_SHORT_TAIL = 3


@dataclass(frozen=True)
class _Treatment:
    sentinels: dict[int, list[float]]
    caps: dict[int, tuple[float, float]] = field(default_factory=dict)

    def __call__(self, dataset: MemoryDataset) -> MemoryDataset:
        numbers = dataset.features.numbers.copy() if self.caps else dataset.features.numbers
        for index, (low, high) in self.caps.items():
            column = numbers[:, index]
            np.clip(
                column, low, high, out=column, where=~np.isin(column, self.sentinels.get(index, []))
            )
        features = replace(
            dataset.features, numbers=numbers, sentinels=self.sentinels, capped=set(self.caps)
        )
        return replace(dataset, features=features)


class _ColumnExtremes(Statistic[MemoryDataset, NDArray[Any]]):
    """An array of each column's `Extremes`, so that they add up column by column."""

    indices: Sequence[int]

    def of(self, part: MemoryDataset) -> NDArray[Any]:
        # Whole weights count copies. Any other says how much a row matters, and it is still one.
        counts = None if part.weights is None else np.where(part.weights % 1, 1, part.weights)
        numbers = part.features.amounts().numbers
        lanes = in_lanes(
            lambda some: {i: Extremes.of(numbers[:, i], counts) for i in some}, self.indices
        )
        return np.array([own for _, own in sorted(ChainMap(*lanes).items())], dtype=object)


def treat_far_values(
    rows: AnyDataset, options: FitOptions, earlier: EarlierRows | None = None
) -> tuple[AnyDataset, list[Notice]]:
    """The rows with each repeated far value marked as a sentinel, and each lone one capped.

    `earlier` stands for earlier rows, whose sentinels still hold and whose range is what is usual.
    """
    if options.far_values == "keep":
        return rows, []
    before = list(earlier.encoder.numbers) if earlier else []
    known = {p: n.codes for p, n in enumerate(before) if n.sentinels}
    rows = rows.mapped(_Treatment(known)) if known else rows
    if not (indices := _suspects(rows, before).tolist()):
        return rows, []

    sentinels, caps, messages = dict(known), {}, {}
    columns = rows.aggregate(_ColumnExtremes(indices))
    for index, extremes in zip(indices, columns, strict=True):
        inner = tail = None
        if earlier and (number := before[index]).blank_share < 1:
            inner, tail = number.ends, _tail_index(number)
            extremes += Extremes.of(np.array(inner), np.full(2, earlier.n_rows / 2))
        if not (is_far := extremes.far(inner, tail)).any():
            continue
        low, high = extremes.values[~is_far][[0, -1]].tolist()
        is_code = extremes.codes(is_far)
        if is_code.any():
            sentinels[index] = known.get(index, []) + extremes.values[is_code].tolist()
        if (is_far & ~is_code).any():
            caps[index] = low, high
        name = rows.sample.features.number_names[index]
        messages[name] = _message(name, extremes, is_far, is_code)
    if not messages:
        return rows, []
    keep = Remedy(goal="learn from them as they are", option="far_values", value="keep")
    notices = notices_for("far_values", list(messages), messages.__getitem__, keep)
    return rows.mapped(_Treatment(sentinels, caps)), notices


@np.errstate(invalid="ignore")
def _suspects(rows: Dataset, before: Sequence[NumberEncoding]) -> Indices:
    """The columns worth sorting, judged by their ends and a few of their rows."""
    with one_blas_thread:
        spreads, features = rows.column_totals().numbers.spreads, rows.sample.features
    lows, highs = spreads.lows, spreads.highs
    is_suspect = np.array([name not in features.vectors for name in features.number_names], bool)
    if before:
        ends = np.array([number.ends for number in before])
        return np.flatnonzero(is_suspect & ((lows < ends[:, 0]) | (highs > ends[:, 1])))
    step = len(features) // _ROWS_SCREENED + 1
    some = features.numbers[::step, is_suspect]
    lows, highs = lows[is_suspect], highs[is_suspect]
    # Blanks sort last.
    ordered = np.sort(np.vstack([lows, some, highs]), axis=0)
    gaps, n_filled = np.diff(ordered, axis=0), np.count_nonzero(~np.isnan(ordered), axis=0)
    widest, narrowest = np.fmax.reduce(gaps), np.fmin.reduce(np.where(gaps > 0, gaps, np.nan))
    trimmed = np.minimum(4 + _SHARE_TRIMMED * n_filled, n_filled // 2).astype(np.intp)
    first, last = np.take_along_axis(ordered, np.array([trimmed, n_filled - 1 - trimmed]), 0)
    is_stretched = (widest > _WIDE_GAP * (highs - lows)) | (
        highs - lows > LEAST_STRETCH * (last - first)
    )
    # With even gaps, as in a column of 0, 1 and 2, none is wide.
    is_suspect[is_suspect] = is_stretched & (widest > _UNEVEN_GAPS * narrowest)
    if spreads.peaks is not None:
        known = np.vstack([features.numbers[::step, is_suspect], spreads.peaks[:, is_suspect]])
        is_suspect[is_suspect] = _may_have_wide_gap(np.sort(known, axis=0))
    return np.flatnonzero(is_suspect)


def _may_have_wide_gap(ordered: Floats) -> Mask:
    """Whether each column could have a gap that parts far values, judged by a sorted sample.

    A gap that parts far values is as wide as all the rest, and so as a run of values next to it.
    Near an end, that run reaches to the median. A heavy tail that the sample fills evenly has none.
    """
    n_filled = np.count_nonzero(~np.isnan(ordered), axis=0)
    run, starts = np.maximum(n_filled // _RUNS, 1), np.arange(len(ordered) - 1)[:, None]

    def at(rows: Indices) -> Floats:
        values = np.take_along_axis(ordered, rows.clip(0, len(ordered) - 1), 0)
        return np.where((rows >= 0) & (rows < len(ordered)), values, np.nan)

    lower, upper, median = ordered[:-1], ordered[1:], at(n_filled[None] // 2)
    runs = np.minimum(lower - at(starts + 1 - run), at(starts + run) - upper)
    rest = np.where(np.isnan(runs), np.maximum(lower - median, median - upper), runs)
    return np.count_nonzero((upper > lower) & (upper - lower >= rest), axis=0) > 0


def _tail_index(number: NumberEncoding) -> float:
    """Roughly what Hill's estimate would be, from how far out the column ended."""
    return math.log(max(number.tail_length / _SHORT_TAIL, 1.3)) / 3


def _message(name: str, extremes: Extremes, is_far: Mask, is_code: Mask) -> str:
    low, high = extremes.values[~is_far][[0, -1]]
    sentences = [
        f"In {quote(name)}, a wide gap parts some values from the rest, which run from "
        f"{low:.10g} to {high:.10g}."
    ]
    sentences += [
        f"{value:.10g}, in {counted(int(count), 'row')}, was taken for a code, and has a term of "
        "its own."
        for value, count in zip(extremes.values[is_code], extremes.counts[is_code], strict=True)
    ]
    # With few digits, since one may be a card's number in the wrong column.
    if lone := [f"{value:.7g}" for value in extremes.values[is_far & ~is_code]]:
        more = f" and {len(lone) - MOST_LISTED:,} more" * (len(lone) > MOST_LISTED)
        sentences.append(
            f"{', '.join(lone[:MOST_LISTED])}{more} {'was' if len(lone) == 1 else 'were'} capped "
            "to that range, as any value beyond it is at scoring."
        )
    return " ".join(sentences)
