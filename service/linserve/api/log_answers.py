"""A model's log as JSON or CSV. It may be written in another process, so needs no FastAPI."""

from typing import Any

import orjson

from linserve.api.answers import Answer, LongList, json_content
from linserve.api.csv_output import write_csv
from linserve.prediction_log.store import log_store
from linserve.readers.limits import GROWTH_WHEN_READ, check_allowance
from linserve.registry.store import Stored
from linserve.requests import LoggedRowsOptions
from linserve.settings import Settings
from linserve.use_cases.logged_rows import LoggedTable, span_of

# A few blocks, as Python's objects. Slow downloads then leave some of the processes free.
_BYTES_TO_STREAM = 90 * 2**20


def logged_rows(
    _: object, settings: Settings, stored: Stored, options: LoggedRowsOptions, as_csv: bool
) -> Answer:
    table = LoggedTable(log_store(settings), stored, options)
    size = table.store.totals(span_of(stored, options.since, options.until)).size
    check_allowance(min(size * GROWTH_WHEN_READ, _BYTES_TO_STREAM))
    if as_csv:
        lines = ((list(map(_flat, columns)), None) for columns in table.pieces())
        return Answer(write_csv(table.header, lines, None, is_ascii=False), "text/csv")
    rows = LongList(list(zip(*columns, strict=True)) for columns in table.pieces())
    return Answer(json_content({"columns": table.header, "rows": rows}))


def _flat(column: list[Any]) -> list[Any]:
    """With a vector as its JSON."""
    return [orjson.dumps(own).decode() if type(own) in (list, dict) else own for own in column]
