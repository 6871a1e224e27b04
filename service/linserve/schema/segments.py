"""The columns of `segment_by`: their cells, and the segments that those fall into."""

from collections.abc import Sequence

import numpy as np

from linserve.readers.cells import Cells, ValueCells
from linserve.readers.numerals import Form
from linserve.readers.spelling import match_headers
from linserve.readers.table import find_columns
from linserve.schema.levels import learn_category
from linserve.schema.target import Labelled
from linserve_core.data.columns import BLANK_LEVEL, Category
from linserve_core.data.labels import label_text
from linserve_core.data.rare_levels import common_levels
from linserve_core.errors import quote
from linserve_core.features.categorical import level_sort_key
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.results import Metrics
from linserve_core.metrics.segments import with_segments
from linserve_core.options import refuse_option

_MOST_NUMBERS, _N_RANGES = 25, 5


def segment_cells(labelled: Labelled, names: Sequence[str] | None) -> list[Category]:
    """As text, since they are sorted into segments only once all the rows are known."""
    if labelled.target and match_headers([labelled.target], names or ()):
        refuse_option(f"{quote(labelled.target)} is the target, so it can't be in `segment_by`.")
    headers = find_columns(labelled.table, names or [], "`segment_by` names")
    return [Category(own, *labelled.table.column(own).texts()) for own in headers.values()]


def segmented(metrics: Metrics, outcomes: Outcomes) -> Metrics:
    """With the segments of any `segment_cells` that the outcomes have."""
    return with_segments(metrics, outcomes, list(map(_segments, outcomes.segments)))


def _segments(raw: Category) -> Category:
    cells = ValueCells(list(raw.levels), raw.codes)
    if ranges := _ranges(raw.name, cells):
        return ranges
    spelt, _ = learn_category(raw.name, cells, verbatim=False)
    counts = dict(zip(spelt.levels, np.bincount(spelt.codes, None, len(spelt.levels)), strict=True))
    # Metrics are stored, so they name no value that a model wouldn't.
    named = sorted(common_levels({k: n for k, n in counts.items() if n}), key=level_sort_key)
    indices = {level: index for index, level in enumerate(named)}
    codes = np.array([indices.get(level, len(named)) for level in spelt.levels])[spelt.codes]
    return Category(raw.name, [*named, "(other)"], codes)


def _ranges(name: str, cells: Cells) -> Category | None:
    """Many different numbers go in ranges of about as many rows each."""
    numerals = cells.numerals
    if numerals.forms.max() != Form.NUMBER:
        return None
    has_commas = np.isnan(numerals.with_point[numerals.is_number]).any()
    values = (numerals.with_comma if has_commas else numerals.with_point)[numerals.codes]
    filled = values[~np.isnan(values)]
    if len(np.unique(filled)) <= _MOST_NUMBERS:
        return None
    ends = np.unique(np.quantile(filled, np.arange(1, _N_RANGES + 1) / _N_RANGES, method="lower"))
    codes = np.searchsorted(ends, values)
    starts = [values[codes == index].min() for index in range(len(ends))]
    names = [
        " to ".join(dict.fromkeys(label_text(float(f"{end:.6g}")) for end in own))
        for own in zip(starts, ends, strict=True)
    ]
    return Category(name, [*names, BLANK_LEVEL], codes)
