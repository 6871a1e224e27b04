"""Rows that are sent as a file."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any


@dataclass(frozen=True)
class File:
    name: str
    stream: IO[bytes]

    @property
    def size(self) -> int:
        index, size = self.stream.tell(), self.stream.seek(0, os.SEEK_END)
        self.stream.seek(index)
        return size

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()


def open_file(rows: Any) -> File | None:
    """Opens a path, bytes or an open file, for the caller to close. None for any other rows."""
    if isinstance(rows, bytes):
        return File("rows", io.BytesIO(rows))
    if not isinstance(rows, str | os.PathLike):
        is_open = callable(getattr(rows, "read", None))
        return _read(rows, Path(str(getattr(rows, "name", "rows"))).name) if is_open else None
    path = Path(rows)
    if path.is_file():
        return File(path.name, path.open("rb"))
    with path.open("rb") as pipe:
        return _read(pipe, path.name)


def as_parquet(table: Any) -> File:
    import pyarrow as pa
    import pyarrow.parquet

    fields, columns = list(table.schema), list(table.columns)
    for index, field in enumerate(fields):
        if pa.types.is_dictionary(field.type):
            # A slice of a category would bring every level of the whole with it, and Parquet keeps
            # the order only of levels that are text.
            own = columns[index].combine_chunks()
            used = own.dictionary.take(own.indices.unique().drop_null().sort()).to_pylist()
            levels = {"linserve:levels": "\0".join(map(str, used))}
            columns[index] = own.cast(field.type.value_type)
            fields[index] = pa.field(field.name, field.type.value_type, metadata=levels)
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_arrays(columns, schema=pa.schema(fields)), stream)
    return File("rows.parquet", stream)


def _read(stream: IO[Any], name: str) -> File:
    content = stream.read()
    return File(name, io.BytesIO(content.encode() if isinstance(content, str) else content))
