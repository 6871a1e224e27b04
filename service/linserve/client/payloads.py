"""Rows and options as the arguments of an httpx request."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Protocol

import orjson

from linserve.client.errors import Error

_IN_QUERY = ("version", "threshold")
_BESIDE_THE_ROWS = ("labels", "weights")
_COLUMN_LISTS = ("features", "ignore", "categorical", "numeric", "verbatim")
_COLUMN_NAMES = ("target", "id_column", "group_by", "order_by", "outcome")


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

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()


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
    # A frame's columns may have numbers or tuples as their names.
    given |= {name: str(given[name]) for name in _COLUMN_NAMES if name in given}
    for name in given.keys() & _COLUMN_LISTS:
        given[name] = [given[name]] if isinstance(given[name], str) else list(map(str, given[name]))
    for name in given.keys() & {"class_weight", "priors"}:
        if isinstance(given[name], Mapping):
            given[name] = {k.item() if hasattr(k, "item") else k: v for k, v in given[name].items()}
    if given.get("features") == []:
        raise Error("`features` is empty. Name some columns, or leave it out.")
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
    import pyarrow as pa
    import pyarrow.parquet

    # A slice of a category would bring every level of the whole with it.
    types = [
        getattr(field.type, "value_type", None) if pa.types.is_dictionary(field.type) else None
        for field in table.schema
    ]
    columns = [
        own.cast(type) if type else own for own, type in zip(table.columns, types, strict=True)
    ]
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_arrays(columns, table.column_names), stream)
    return File("rows.parquet", stream)


def _read(stream: IO[Any], name: str) -> File:
    content = stream.read()
    return File(name, io.BytesIO(content.encode() if isinstance(content, str) else content))


def frame_columns(frame: Any) -> tuple[list[str], list[Any]]:
    names = list(map(str, frame.columns))
    by_place = getattr(frame, "iloc", frame)
    columns = [by_place[:, place] for place in range(len(names))]
    for level in filter(None, getattr(getattr(frame, "index", None), "names", ())):
        if str(level) not in names:
            names.insert(0, str(level))
            columns.insert(0, frame.index.get_level_values(level).to_series())
    return names, columns


def _from_frame(frame: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """As Parquet, which keeps every type and digit; as JSON if a column's types are mixed."""
    import pyarrow as pa

    if "labels" in given and "target" in given:
        raise Error("Name a `target` or give `labels`, not both.")
    (names, columns), own = frame_columns(frame), dict(given)
    for option in _BESIDE_THE_ROWS:
        if (values := own.get(option)) is None or isinstance(values, str):
            continue
        if getattr(values, "shape", (len(values),)) != (len(frame),):
            raise Error(f"`{option}` must be flat, with one for each of the {len(frame):,} rows.")
        name = str(getattr(values, "name", None) or option)
        # If it is the frame's own column, that must not be learnt from as well.
        if name not in names or _json(list(values)) != _json(list(columns[names.index(name)])):
            while name in names:
                name += "_"
            names, columns = [*names, name], [*columns, values]
        del own[option]
        own["target" if option == "labels" else option] = name
    try:
        return as_parquet(pa.Table.from_arrays(list(map(_as_arrow, columns)), names)), own
    except (pa.ArrowException, OverflowError):
        return list(zip(*columns, strict=True)), own | {"columns": names}


def _as_arrow(column: Any) -> Any:
    import pyarrow as pa

    array = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)
    type = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    # As pandas's intervals and periods, which are known by their text.
    if isinstance(type, pa.ExtensionType):
        is_filled = array.is_valid().to_pylist()
        return pa.array(
            [str(v) if ok else None for v, ok in zip(column, is_filled, strict=True)], pa.string()
        )
    return array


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
