"""Leaving out the rows whose labels are not to be learnt."""

from collections.abc import Sequence

import numpy as np

from linserve.readers.cells import Value, value_text
from linserve.readers.spelling import plain_level
from linserve.schema.levels import merged_texts
from linserve.schema.target import Labelled, refuse_far_too_many
from linserve_core.data.stray_labels import are_stray, stray_notice
from linserve_core.errors import MOST_LISTED
from linserve_core.records import Floats, Indices, Label, Mask


def stray_values(
    labelled: Labelled,
    counts: Indices,
    weights: Floats,
    wanted: list[Label] | None,
    *,
    verbatim: bool,
) -> Mask:
    """Of the distinct labels, which have these counts and weights.

    They are judged as text, since one stray word would make text of all the others.
    """
    if wanted is None:
        refuse_far_too_many(labelled)
    values, codes = labelled.cells.distinct()
    texts, _ = merged_texts(labelled.name, list(map(value_text, values)), codes, verbatim=verbatim)
    places: dict[Label, int] = {}
    merged = np.array([places.setdefault(plain_level(text), len(places)) for text in texts])
    totals = np.bincount(merged, counts).astype(np.intp), np.bincount(merged, weights)
    is_stray: Mask = are_stray(list(places), totals[0], totals[1].astype(np.float64), wanted)[
        merged
    ]
    return is_stray


def keep_classes(
    labelled: Labelled, weights: Floats | None, wanted: list[Label] | None, *, verbatim: bool
) -> tuple[Labelled, Floats | None]:
    codes = labelled.cells.distinct()[1]
    totals = np.bincount(codes, weights).astype(np.float64)
    is_stray = stray_values(labelled, np.bincount(codes), totals, wanted, verbatim=verbatim)
    return without_labels(labelled, weights, is_stray[codes], is_wanted=wanted is not None)


def without_labels(
    labelled: Labelled, weights: Floats | None, is_stray: Mask, *, is_wanted: bool
) -> tuple[Labelled, Floats | None]:
    if not len(rows := np.flatnonzero(is_stray)):
        return labelled, weights
    labels: Sequence[Value] = labelled.cells.take(rows).distinct()[0]
    places = [labelled.table.locate(row) for row in rows[:MOST_LISTED].tolist()]
    notice = stray_notice(labels, len(rows), places, labelled.target, is_wanted=is_wanted)
    return labelled.without(is_stray, notice), None if weights is None else weights[~is_stray]
