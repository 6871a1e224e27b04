"""A model's log as a table to train on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from linserve.prediction_log.blocks import Block
from linserve.prediction_log.ids import ID_COLUMN
from linserve.prediction_log.store import LogStore, Span
from linserve.readers.table import column_names
from linserve.registry.entries import Log
from linserve.registry.store import Stored
from linserve.requests import LoggedRowsOptions
from linserve.schema.target import probability_columns
from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, Remedy, quote
from linserve_core.options import refuse_option

# For a model whose labels were sent apart from its rows.
TARGET_COLUMN = "label"


def required_log(stored: Stored) -> Log:
    """Its model's log. Refuses if that is off."""
    if stored.log is None:
        raise LinserveError(
            "log_is_off",
            f"The predictions of {quote(stored.identity.model)} are not being logged.",
            remedies=[Remedy(goal="start the log", request='PUT …/log with {"days": 90}')],
        )
    return stored.log


def span_of(stored: Stored, since: datetime | None, until: datetime | None) -> Span:
    """That part of its model's log, which must be on."""
    log = required_log(stored)
    if since and until and since >= until:
        refuse_option("`since` must be before `until`.")
    start, end = since.timestamp() if since else -math.inf, until.timestamp() if until else math.inf
    return Span(log, start, end)


@dataclass(frozen=True)
class LoggedTable:
    """The logged rows, under the names that a version gives its ID, its target and its classes."""

    store: LogStore
    stored: Stored
    options: LoggedRowsOptions

    @property
    def inputs(self) -> list[str]:
        layout = self.stored.artifact.layout
        others = [name for name in self.stored.other_logged_columns if name != layout.target]
        return [*layout.features, *(name for name in others if name != layout.id_column)]

    @property
    def header(self) -> list[str]:
        layout, classes = self.stored.artifact.layout, self.stored.artifact.model.classes
        details = ["predicted_at", "version", "prediction", *probability_columns(classes)]
        own = [layout.target or TARGET_COLUMN, layout.id_column or ID_COLUMN, *details]
        # Where two share a name, the input keeps it.
        target, id, *details = column_names([*self.inputs, *own])[len(self.inputs) :]
        return [id, *self.inputs, *(details if self.options.details else []), target]

    def pieces(self) -> Iterator[list[list[Any]]]:
        """Some rows at a time, as their columns."""
        span = span_of(self.stored, self.options.since, self.options.until)
        return map(self._columns, self.store.blocks(span, with_inputs=True))

    def _columns(self, block: Block) -> list[list[Any]]:
        block = block.take(np.argsort(block.times, kind="stable"))
        assert block.inputs
        cells, blanks = block.inputs.listed(), [None] * len(block)
        columns = [block.ids, *(cells.get(name, blanks) for name in self.inputs)]
        classes = {label_text(label): label for label in self.stored.artifact.model.classes}
        if self.options.details:
            own, times = block.answerer.classes, (block.times * 1000).astype("datetime64[ms]")
            by_class = dict(zip(map(label_text, own), block.probabilities.T.tolist(), strict=True))
            columns += [
                np.datetime_as_string(times, timezone="UTC").tolist(),
                [block.answerer.version] * len(block),
                [own[index] for index in block.predicted.tolist()],
                *(by_class.get(text, blanks) for text in classes),
            ]
        if not block.answerer.predicts(self.stored.artifact.layout.target):
            return [*columns, blanks]
        return [*columns, [text and classes.get(text, text) for text in block.outcomes]]
