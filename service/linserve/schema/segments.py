"""The columns of `segment_by`: their cells, and the segments that those fall into."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from linserve.readers.cells import Cells, ValueCells, compact
from linserve.readers.numerals import Form
from linserve.readers.spelling import match_headers
from linserve.readers.table import Reading, find_columns, numbered_table
from linserve.schema.date_columns import date_role, iso_text, read_days
from linserve.schema.levels import learn_category
from linserve.schema.target import Labelled
from linserve_core.data.columns import Category
from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, quote
from linserve_core.features.categorical import level_sort_key
from linserve_core.limits import FEW_LEVELS
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.results import Metrics
from linserve_core.metrics.segments import with_segments
from linserve_core.options import refuse_option
from linserve_core.records import Floats, Indices

_MOST_NUMBERS, _N_RANGES = 25, 5
_FEWEST_ROWS_STORED = 5


def segment_cells(labelled: Labelled, names: Sequence[str] | None) -> list[Category]:
    """As text, since they are sorted into segments only once all the rows are known."""
    if labelled.target and match_headers([labelled.target], names or ()):
        refuse_option(f"{quote(labelled.target)} is the target, so it can't be in `segment_by`.")
    headers = find_columns(labelled.table, names or [], "`segment_by` names")
    return [Category(own, *labelled.table.column(own).texts()) for own in headers.values()]


def segmented(metrics: Metrics, outcomes: Outcomes, *, is_stored: bool = False) -> Metrics:
    """With the segments of any `segment_cells` that the outcomes have.

    A stored segment of a few rows would keep those people's labels beside their names.
    """
    fewest = _FEWEST_ROWS_STORED if is_stored else 1
    return with_segments(metrics, outcomes, [_segments(own, fewest) for own in outcomes.segments])


def _segments(raw: Category, fewest_rows: int) -> Category:
    """Numbers and dates come first, in order, and then the words."""
    used, codes = compact(raw.codes, len(raw.levels))
    cells = ValueCells([raw.levels[code] for code in used.tolist()], codes)
    values, written = _amounts(raw.name, cells)
    spelt, _ = learn_category(raw.name, cells, verbatim=False)
    names, rows, is_amount = list(spelt.levels), spelt.codes.astype(np.intp), ~np.isnan(values)
    if len(np.unique(values[is_amount])) > _MOST_NUMBERS:
        ranges, indices = _ranges(values[is_amount], written)
        rows[is_amount] = len(names) + indices
        names += ranges
    counts, places = np.bincount(rows, None, len(names)), np.full(len(names), np.inf)
    np.fmin.at(places, rows, values)
    commonest = np.argsort(-counts, kind="stable")[:FEW_LEVELS].tolist()
    kept = [code for code in commonest if counts[code] >= fewest_rows]
    kept.sort(key=lambda code: (places[code], level_sort_key(names[code])))
    indices = np.full(len(names), len(kept))
    indices[kept] = np.arange(len(kept))
    return Category(raw.name, [*(names[code] for code in kept), "(other)"], indices[rows])


def _amounts(name: str, cells: Cells) -> tuple[Floats, Callable[[float], str]]:
    """Each row's number or date, or NaN for a word, and how such a one is written."""
    numerals = cells.numerals
    if (is_number := numerals.forms == Form.NUMBER.value).any():
        has_commas = np.isnan(numerals.with_point[is_number]).any()
        values = np.where(
            is_number, numerals.with_comma if has_commas else numerals.with_point, np.nan
        )
        return values[numerals.codes], lambda own: label_text(
            own if own.is_integer() else float(f"{own:.6g}")
        )
    table = numbered_table([name], [cells], len(numerals.codes), Reading(format="json"))
    with suppress(LinserveError):
        return read_days(table, name, date_role(table, name, None)), iso_text
    return np.full(len(table), np.nan), str


def _ranges(values: Floats, written: Callable[[float], str]) -> tuple[list[str], Indices]:
    """Of about as many values each: their names, and each value's index among them."""
    ends = np.unique(np.quantile(values, np.arange(1, _N_RANGES + 1) / _N_RANGES, method="lower"))
    indices = np.searchsorted(ends, values)
    starts = [float(values[indices == index].min()) for index in range(len(ends))]
    pairs = zip(starts, ends.tolist(), strict=True)
    return [" to ".join(dict.fromkeys(map(written, own))) for own in pairs], indices
