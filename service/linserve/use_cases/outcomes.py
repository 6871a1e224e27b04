"""Joining true labels to the logged predictions, by ID."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from linserve.prediction_log.blocks import LoggedVersion, id_text
from linserve.prediction_log.ids import ID_COLUMN
from linserve.prediction_log.store import BLOCKS, LogStore, Merged, Span, log_store
from linserve.readers.limits import check_allowance
from linserve.readers.options import Expected
from linserve.readers.spelling import match_headers
from linserve.readers.table import Reading, Table, find_column
from linserve.registry.artifact import Artifact
from linserve.registry.database import unavailable
from linserve.registry.store import Stored
from linserve.requests import OutcomeOptions, Upload, read_upload
from linserve.schema.target import match_labels, split_labels, without_unknown_labels
from linserve.settings import Settings
from linserve.use_cases.logged_rows import TARGET_COLUMN, span_of
from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, Notice, Remedy, counted, quote_some
from linserve_core.records import Indices, Mask, Record

_TRIES = 5
_BYTES_PER_OUTCOME, _BYTES_PER_ID = 300, 100
_ROWS_OF_LONG_SEARCH = 400_000
_COLUMNS = [BLOCKS.c[name] for name in ("key", "last_at", "answerer", "times", "ids")]


class Joined(Record):
    """What became of the posted outcomes."""

    matched: int
    """How many rows had the ID of a logged prediction, which now has their label."""
    unmatched: int
    """How many had not. They are not kept."""
    warnings: list[Notice]
    """What was unusual about the rows."""
    input: Reading
    """How the posted rows were read."""


def join_outcomes(settings: Settings, stored: Stored, upload: Upload[OutcomeOptions]) -> Joined:
    """Gives each label to the latest prediction with its ID, in place of any that it had."""
    artifact, asked = stored.artifact, upload.options
    layout, classes = artifact.layout, artifact.model.classes
    names = [asked.id_column or layout.id_column or ID_COLUMN, asked.target or layout.target]
    options, table = read_upload(upload, Expected(list(filter(None, names))))
    check_allowance(len(table) * _BYTES_PER_OUTCOME)
    table = table.adding_na_values(layout.reading.na_values)
    id_column, target = _columns(table, artifact, options)
    labelled = split_labels(table, target, classes)
    if "classes" in artifact.options:
        labelled, _ = without_unknown_labels(labelled, None, classes)
    # As they were sent, since `na_values` doesn't blank a prediction's ID either.
    cells = table.column(id_column).take(table.positions_of(labelled.table))
    table, actual = labelled.table, match_labels(labelled, classes)
    ids = list(map(id_text, cells.listed()))

    last_rows = dict(zip(ids, range(len(ids)), strict=True))
    span, store = span_of(stored, None, options.before), log_store(settings)
    # An ID that isn't there is looked for in the whole log, which must not hold up scoring.
    check_allowance(min(store.totals(span).n_rows, _ROWS_OF_LONG_SEARCH) * _BYTES_PER_ID)
    labels = np.array(list(map(label_text, classes)), dtype=object)[actual]
    is_found = _record(store, span, layout.target, last_rows, labels)
    chosen = np.fromiter(map(last_rows.__getitem__, ids), np.intp, len(ids))
    unmatched = np.flatnonzero(~is_found[chosen])
    return Joined(
        matched=len(ids) - len(unmatched),
        unmatched=len(unmatched),
        warnings=[
            *table.notices,
            *_notices(table, unmatched, np.flatnonzero(actual != actual[chosen])),
        ],
        input=table.reading,
    )


def _columns(table: Table, artifact: Artifact, options: OutcomeOptions) -> tuple[str, str | None]:
    """The headers of the IDs and of the labels, which JSON may also send apart."""
    layout, target = artifact.layout, options.target
    if target is None and table.labels is None:
        target = layout.target or TARGET_COLUMN
    if options.id_column is not None:
        return find_column(table, options.id_column, "`id_column` names"), target
    for name in filter(None, [layout.id_column, ID_COLUMN]):
        for header in match_headers([name], table.columns).values():
            return header, target
    others = table.columns.keys() - match_headers([target or ""], table.columns).values()
    if len(others) == 1:
        return others.pop(), target
    raise LinserveError(
        "missing_column",
        f"There is no column {quote_some([layout.id_column or ID_COLUMN])}, with the predictions' "
        f"IDs. The columns are {quote_some(list(table.columns))}.",
        remedies=[Remedy(goal="name the column of IDs", option="id_column")],
    )


def _record(
    store: LogStore, span: Span, target: str | None, rows: dict[str, int], labels: NDArray[Any]
) -> Mask:
    """Stores the labels of these rows, and tells which found a prediction."""
    for _ in range(_TRIES):
        keys, indices = _latest_predictions(store, span, target, rows, len(labels))
        found = np.flatnonzero(indices >= 0)
        found = found[np.argsort(keys[found], kind="stable")]
        by_block = np.split(found, np.flatnonzero(np.diff(keys[found])) + 1) if len(found) else []
        with suppress(Merged):
            store.label(
                (int(keys[own[0]]), zip(indices[own].tolist(), labels[own], strict=True))
                for own in by_block
            )
            return indices >= 0
    raise unavailable()


def _latest_predictions(
    store: LogStore, span: Span, target: str | None, rows: dict[str, int], n_rows: int
) -> tuple[Indices, Indices]:
    """For each row, the key of its prediction's block, and its index there or else −1."""
    keys, indices = np.zeros(n_rows, np.int64), np.full(n_rows, -1)
    found_at, start = np.full(n_rows, -math.inf), span.start
    n_left, earliest = len(rows), math.inf
    for block in store.rows(span, _COLUMNS, is_reversed=True):
        if not n_left and block["last_at"] < earliest:
            break
        if not LoggedVersion.model_validate_json(block["answerer"]).predicts(target):
            continue
        ids, times = orjson.loads(block["ids"]), np.frombuffer(block["times"], "<f8")
        owners = np.fromiter(map(rows.get, ids, repeat(-1)), np.intp, len(ids))
        is_later = (times >= start) & (times < span.until) & (times > found_at[owners])
        hits = np.flatnonzero((owners >= 0) & is_later)
        # The latest first, since `unique` gives the first of each.
        hits = hits[np.argsort(times[hits], kind="stable")][::-1]
        own, firsts = np.unique(owners[hits], return_index=True)
        n_left -= int(np.count_nonzero(indices[own] < 0))
        keys[own], indices[own], found_at[own] = block["key"], hits[firsts], times[hits[firsts]]
        earliest = min(earliest, found_at[own].min(initial=math.inf))
    return keys, indices


def _notices(table: Table, unmatched: Indices, overruled: Indices) -> Iterator[Notice]:
    if len(unmatched):
        message = (
            f"No logged prediction has the ID of {counted(len(unmatched), 'row')}, the first of "
            f"which is {table.locate(unmatched[0])}. It may have expired, or have been scored "
            "before the log was on."
        )
        yield Notice(code="unmatched_outcomes", message=message)
    if len(overruled):
        message = (
            f"For {counted(len(overruled), 'row')}, from {table.locate(overruled[0])}, a later row "
            "has the same ID and another label. The later one was kept."
        )
        yield Notice(code="conflicting_outcomes", message=message)
