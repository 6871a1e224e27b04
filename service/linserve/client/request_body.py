"""Rows and options as the arguments of an httpx request."""

import math
import os
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import IO, Any, Protocol

import orjson

from linserve.client.errors import Error
from linserve.client.files import File
from linserve.client.frames import from_frame, is_frame

_IN_QUERY = ("version", "threshold")
_COLUMN_LISTS = (
    "features",
    "ignore",
    "categorical",
    "numeric",
    "verbatim",
    "segment_by",
    "splines",
    "dates",
    "text",
)
_CELL_LISTS = ("classes", "na_values")
_COLUMN_NAMES = ("target", "id_column", "group_by", "order_by", "outcome")


class ArrayLike(Protocol):
    """A numpy array, or a pandas or polars frame."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Rows = Sequence[Any] | Mapping[str, Any] | ArrayLike | str | os.PathLike[str] | IO[bytes]


def request_arguments(rows: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The query and the body that send the options with a `File`, frame, array, list or None."""
    given = {name.removesuffix("_"): value for name, value in options.items() if value is not None}
    params = as_fields({name: given.pop(name) for name in _IN_QUERY if name in given})
    # A frame's columns may have numbers or tuples as their names.
    given |= {name: str(given[name]) for name in _COLUMN_NAMES if name in given}
    for name in given.keys() & _COLUMN_LISTS:
        given[name] = [given[name]] if isinstance(given[name], str) else list(map(str, given[name]))
    for name in given.keys() & {"class_weight", "priors"}:
        if isinstance(given[name], Mapping):
            given[name] = {k.item() if hasattr(k, "item") else k: v for k, v in given[name].items()}
    for name in given.keys() & _CELL_LISTS:
        given[name] = _as_texts(given[name])
    if given.get("features") == []:
        raise Error("`features` is empty. Name some columns, or leave it out.")
    if rows is None:
        # In a query string text will do for any type, and the command line has only text.
        return {"params": params | as_fields(given)}
    if is_frame(rows):
        rows, given = from_frame(rows, given)
    if isinstance(rows, File):
        rows.stream.seek(0)
        files = {"file": (rows.name, rows.stream)}
        return {"params": params, "data": as_fields(given), "files": files}
    body = _json(given | {"rows": [rows] if isinstance(rows, Mapping) else rows})
    return {"params": params, "content": body, "headers": {"Content-Type": "application/json"}}


def as_fields(options: Mapping[str, Any]) -> dict[str, str | list[str]]:
    """As a query string has them: a list of names repeated, and anything else but text as JSON."""
    plain = orjson.loads(_json(options))
    return {
        name: value
        if isinstance(value, str) or (type(value) is list and all(type(v) is str for v in value))
        else orjson.dumps(value).decode()
        for name, value in plain.items()
        if value is not None
    }


def _as_texts(cells: Any) -> list[str]:
    """One cell or several, each as its text, which is all that a repeated field can hold."""
    plain = orjson.loads(_json(cells))
    listed = plain if isinstance(plain, list) else [plain]
    return [own if type(own) is str else _json(own).decode() for own in listed]


def _json(body: Any) -> bytes:
    try:
        text = orjson.dumps(
            body, default=_json_default, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        )
    except TypeError as error:
        raise Error(f"The rows or options can't be sent as JSON: {error}.") from None
    # JSON has one word for NaN and for infinity, and only the first is a blank.
    if b"null" in text and _has_infinity(body):
        raise Error("A number is infinite. Correct it, or make it None or NaN for a blank.")
    return text


def _json_default(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | timedelta) or type(value).__name__ in ("Period", "Interval"):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value)


def _has_infinity(value: Any) -> bool:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_has_infinity, value))
    return isinstance(value, float) and math.isinf(value)
