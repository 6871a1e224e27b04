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

    # A slice of a category would bring every level of the whole with it.
    columns = [
        own.cast(own.type.value_type) if pa.types.is_dictionary(own.type) else own
        for own in table.columns
    ]
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_arrays(columns, table.column_names), stream)
    return File("rows.parquet", stream)


def _read(stream: IO[Any], name: str) -> File:
    content = stream.read()
    return File(name, io.BytesIO(content.encode() if isinstance(content, str) else content))
