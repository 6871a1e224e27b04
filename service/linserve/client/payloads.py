"""Rows and options as the arguments of an httpx request."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Protocol

import orjson

from linserve.client.errors import Error

_IN_QUERY = ("version", "threshold")
_OF_EACH_ROW = ("labels", "weights")


class ArrayLike(Protocol):
    """A numpy array, or a pandas or polars frame."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Rows = Sequence[Any] | Mapping[str, Any] | ArrayLike | str | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class File:
    name: str
    stream: IO[bytes]

    @property
    def size(self) -> int:
        return self.stream.seek(0, os.SEEK_END)


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") and hasattr(rows, "shape")


def open_file(rows: Any) -> File | None:
    """None if the rows are not a path, bytes or an open file. The caller closes it."""
    if isinstance(rows, bytes):
        return File("rows", io.BytesIO(rows))
    if not isinstance(rows, str | os.PathLike):
        is_open = hasattr(rows, "read") and not is_frame(rows)
        return _read(rows, Path(str(getattr(rows, "name", "rows"))).name) if is_open else None
    path = Path(rows)
    if path.is_file():
        return File(path.name, path.open("rb"))
    with path.open("rb") as pipe:
        return _read(pipe, path.name)


def payload(rows: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """`rows` is a `File`, a frame, an array, a list, or None."""
    given = {name.removesuffix("_"): value for name, value in options.items() if value is not None}
    params = as_fields({name: given.pop(name) for name in _IN_QUERY if name in given})
    if is_frame(rows):
        rows, given = _from_frame(rows, given)
    if isinstance(rows, File):
        rows.stream.seek(0)
        return {
            "params": params,
            "data": as_fields(given),
            "files": {"file": (rows.name, rows.stream)},
        }
    body = (
        given if rows is None else given | {"rows": [rows] if isinstance(rows, Mapping) else rows}
    )
    return {
        "params": params,
        "content": _json(body),
        "headers": {"Content-Type": "application/json"},
    }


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


def as_parquet(table: Any) -> File:
    import pyarrow.parquet

    stream = io.BytesIO()
    pyarrow.parquet.write_table(table, stream)
    return File("rows.parquet", stream)


def _read(stream: IO[Any], name: str) -> File:
    content = stream.read()
    return File(name, io.BytesIO(content.encode() if isinstance(content, str) else content))


def _from_frame(frame: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """As Parquet, which keeps every type and digit; as JSON if a column's types are mixed."""
    import pyarrow as pa

    if any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index(allow_duplicates=True)
    names = list(map(str, frame.columns))
    is_pandas = hasattr(frame, "iloc")
    columns = [frame.iloc[:, p] if is_pandas else frame[:, p].to_arrow() for p in range(len(names))]
    own = dict(given)
    for option in _OF_EACH_ROW:
        if (values := own.get(option)) is None or isinstance(values, str):
            continue
        if len(values) != len(frame):
            raise Error(f"There are {len(frame):,} rows but {len(values):,} `{option}`.")
        name = str(getattr(values, "name", None) or option)
        while name in names:
            name += "_"
        names.append(name)
        columns.append(values)
        del own[option]
        own["target" if option == "labels" else option] = name
    try:
        arrays = [pa.array(column, from_pandas=True) for column in columns]
    except (pa.ArrowException, OverflowError):
        return list(zip(*columns, strict=True)), own | {"columns": names}
    return as_parquet(pa.Table.from_arrays(arrays, names)), own


def _json(body: Any) -> bytes:
    try:
        text = orjson.dumps(
            body, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        )
    except TypeError as error:
        raise Error(f"The rows or options can't be sent as JSON: {error}.") from None
    # JSON has one word for NaN and for infinity, and only the first is a blank.
    if b"null" in text and _has_infinity(body):
        raise Error("A number is infinite. Correct it, or make it None or NaN for a blank.")
    return text


def _plain(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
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
