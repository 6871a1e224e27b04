"""JSON in its three shapes, and JSON Lines."""

import json
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import orjson

from linserve.readers.cells import cells_from_values
from linserve.readers.limits import MAX_ROWS, check_cells, check_shape
from linserve.readers.spelling import grouped, header_key
from linserve.readers.table import (
    Format,
    Reading,
    Table,
    column_name,
    numbered_table,
    positional_names,
)
from linserve_core.errors import LinserveError, Notice, counted, quote, quote_some
from linserve_core.limits import check_limit

TABLE_KEYS = ("rows", "columns", "labels")


def parse_document(body: bytes) -> dict[str, Any]:
    """The body's keys. A bare list, as pandas writes one, is taken as the rows."""
    document = _parse(_text(body), lines_before=0)
    if isinstance(document, list):
        return {"rows": document}
    if not isinstance(document, dict):
        _refuse('The body must be a JSON object, such as {"rows": […]}.')
    return document


def read_document(document: dict[str, Any]) -> Table:
    """The table in a parsed body, whose `rows` are objects or lists."""
    rows, columns, labels = (document.get(key) for key in TABLE_KEYS)
    if not isinstance(rows, list):
        _refuse("`rows` must be a list, with an object or a list for each row.")
    if rows and isinstance(rows[0], list):
        table = _from_lists(rows, columns)
    elif rows and columns is not None and isinstance(rows[0], dict):
        _refuse("`columns` goes with rows that are lists. Objects name their own columns.")
    else:
        table = _from_records(rows, "json")
    if labels is None:
        return table
    if not isinstance(labels, list) or len(labels) != len(rows):
        _refuse(f"`labels` must be a list with one label for each of {counted(len(rows), 'row')}.")
    return replace(table, labels=cells_from_values(labels))


def read_json_lines(body: bytes) -> Table:
    """Reads JSON Lines, with an object for each row."""
    text = _text(body).replace("\r\n", "\n").replace("\r", "\n")
    check_shape(text.count("\n"), 1)
    lines = text.split("\n")
    filled = [index for index, line in enumerate(lines) if line and not line.isspace()]
    table = _from_records([_parse(lines[index], index) for index in filled], "jsonl")
    return replace(table, lines=np.array(filled) + 1)


def check_json_size(body: bytes) -> None:
    """Refuses too many rows or cells before parsing, which takes far more memory than the body."""
    if len(body) <= MAX_ROWS:
        return
    check_cells(body.count(b","))
    containers = body.count(b"[") + body.count(b"{") - 1
    if containers > MAX_ROWS:
        containers -= sum(f'"{key}"'.encode() in body for key in TABLE_KEYS)
    check_limit(containers, MAX_ROWS, "rows", "Send fewer rows.")


def _text(body: bytes) -> str:
    """Windows tools write a byte-order mark, or UTF-16."""
    check_json_size(body)
    try:
        return body.decode(json.detect_encoding(body))
    except UnicodeDecodeError as error:
        raise LinserveError(
            "malformed_body",
            f"The JSON is not valid {error.encoding} at byte {error.start}. Save it as UTF-8.",
        ) from None


def _parse(text: str, lines_before: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        hint = ""
        if text.startswith(("NaN", "Infinity", "-Infinity"), error.pos):
            hint = " JSON has no NaN or Infinity; write null for a blank."
        elif error.msg.startswith("unexpected content after"):
            hint = " Send JSON Lines with the content type application/x-ndjson."
        raise LinserveError(
            "malformed_body",
            f"The body is not valid JSON at line {lines_before + error.lineno}, "
            f"column {error.colno}: {error.msg}.{hint}",
        ) from None


def _from_lists(rows: list[Any], columns: Any) -> Table:
    if columns is not None and not (
        isinstance(columns, list) and all(type(name) in (str, int) for name in columns)
    ):
        _refuse("`columns` must be a list of names.")
    width = len(rows[0] if columns is None else columns)
    check_shape(len(rows), width)
    _check_rows(rows, list, "a list, as the first row is")
    if set(map(len, rows)) != {width}:
        number, row = next((n, row) for n, row in enumerate(rows, 1) if len(row) != width)
        _refuse(
            f"Row {number} has {counted(len(row), 'value')}, but "
            f"{'the first row has' if columns is None else '`columns` names'} {width}. "
            "Write null for a blank.",
            number,
        )
    headers = positional_names(width) if columns is None else map(str, columns)
    cells = [cells_from_values([row[index] for row in rows]) for index in range(width)]
    table = numbered_table(list(headers), cells, len(rows), Reading(format="json"))
    return replace(table, is_bare=columns is None)


def _from_records(rows: list[Any], format: Format) -> Table:
    _check_rows(rows, dict, 'an object such as {"age": 41}, or every row a list such as [41]')
    counts = Counter(chain.from_iterable(rows))
    check_shape(len(rows), len(counts))
    spellings = _key_spellings(rows, counts)
    names = [column_name(keys[0], index) for index, keys in enumerate(spellings)]
    columns, absences, notices = [], {}, []
    for name, keys in zip(names, spellings, strict=True):
        values = [row.get(keys[0]) for row in rows]
        for key in keys[1:]:
            values = [row.get(key, value) for row, value in zip(rows, values, strict=True)]
        columns.append(cells_from_values(values))
        if sum(counts[key] for key in keys) < len(rows):
            absences[name] = np.array([row.keys().isdisjoint(keys) for row in rows])
        if len(keys) > 1:
            message = f"The keys {quote_some(keys)} were read as one column, {quote(name)}."
            notices.append(Notice(code="merged_spellings", message=message, column=name))
    table = numbered_table(names, columns, len(rows), Reading(format=format))
    return replace(table, absences=absences, notices=notices)


def _key_spellings(rows: list[dict[str, Any]], counts: Counter[str]) -> list[list[str]]:
    """Each column's keys, the commonest first. Keys spelt alike are one, unless a row has both."""
    if set(counts.values()) <= {len(rows)}:
        return [[key] for key in counts]
    alike = grouped((header_key(key), key) for key in counts)
    spellings = []
    for keys in alike.values():
        if len(keys) > 1 and any(sum(key in row for key in keys) > 1 for row in rows):
            spellings += [[key] for key in keys]
        else:
            spellings.append(sorted(keys, key=lambda key: -counts[key]))
    return spellings


def _check_rows(rows: list[Any], shape: type, description: str) -> None:
    if set(map(type, rows)) - {shape}:
        number = [type(row) is shape for row in rows].index(False) + 1
        _refuse(f"Row {number} must be {description}.", number)


def _refuse(detail: str, row: int | None = None) -> NoReturn:
    raise LinserveError("invalid_rows", detail, row=row)
