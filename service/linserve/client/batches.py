"""Cutting rows into batches that a server takes with ease."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from linserve.client.files import File, as_parquet
from linserve.client.frames import frame_columns, is_frame

# Each with the share of the rows that it completes.
Batches = Iterator[tuple[Any, float]]

_BYTES_PER_CELL = 20
_BYTES_TO_FIND_HEADER = 2**16
# A quote opens a cell only at its start. The group is the closing one.
_QUOTED_CELL = re.compile(rb'(?:^|[,;\t| ])"(?:[^"]|"")*+("?)')
# UTF-16, zip, xls and gzip.
_NOT_LINES = (b"\xff\xfe", b"\xfe\xff", b"PK\x03\x04", b"\xd0\xcf", b"\x1f\x8b")
_JSON_LINES = (".jsonl", ".ndjson")


def batches(rows: Any, size: int, header_line_of: Callable[[File], int]) -> Batches:
    """Splits rows into batches of about `size` bytes.

    `header_line_of` asks the server, which alone can tell a header from the titles above it.
    """
    if not isinstance(rows, File):
        return _split_memory(rows, size)
    if rows.size <= size or not can_be_split(rows):
        return iter([(rows, 1.0)])
    if _magic_bytes(rows) == b"PAR1":
        return _split_parquet(rows, size)
    if rows.suffix in _JSON_LINES:
        return _split_records(rows, b"", iter(rows.stream), size)
    return _split_delimited(rows, size, header_line_of)


def can_be_split(rows: Any) -> bool:
    if not isinstance(rows, File):
        return not isinstance(rows, Mapping) and len(rows) > 1
    may_be_json = rows.suffix not in (".csv", ".tsv", *_JSON_LINES)
    return not _magic_bytes(rows).startswith(_NOT_LINES + (b"{", b"[") * may_be_json)


def _magic_bytes(file: File) -> bytes:
    file.stream.seek(0)
    start = file.stream.read(4)
    file.stream.seek(0)
    return start


def _split_memory(rows: Any, size: int) -> Batches:
    if isinstance(rows, Mapping) or not len(rows):
        yield rows, 1
        return
    by_index = getattr(rows, "iloc", rows)
    first = (
        next(zip(*frame_columns(by_index[:1])[1], strict=True), ()) if is_frame(rows) else rows[0]
    )
    step = max(size // (_BYTES_PER_CELL * _count_cells(first)), 1)
    for start in range(0, len(rows), step):
        yield by_index[start : start + step], min((start + step) / len(rows), 1)


def _count_cells(cell: Any) -> int:
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if isinstance(cell, str | bytes) or not isinstance(cell, Iterable):
        return 1
    return sum(map(_count_cells, cell.values() if isinstance(cell, Mapping) else cell)) or 1


def _split_parquet(file: File, size: int) -> Batches:
    import pyarrow as pa
    import pyarrow.parquet

    n_bytes, parquet, done = file.size, pyarrow.parquet.ParquetFile(file.stream), 0
    n_rows = parquet.metadata.num_rows
    for batch in parquet.iter_batches(max(n_rows * size // n_bytes // 2, 1)):
        done += len(batch)
        yield as_parquet(pa.Table.from_batches([batch])), done / n_rows


def _split_delimited(file: File, size: int, header_line_of: Callable[[File], int]) -> Batches:
    records = _records(file.stream)
    first = _take_records(records, min(size, _BYTES_TO_FIND_HEADER))
    n_lines, header = header_line_of(File(file.name, io.BytesIO(b"".join(first)))), b""
    while first and header.count(b"\n") < n_lines:
        header += first.pop(0)
    if not first:
        yield file, 1  # Its lines end in some other way, so it can't be cut.
        return
    yield from _split_records(file, header, chain(first, records), size)


def _split_records(file: File, header: bytes, records: Iterator[bytes], size: int) -> Batches:
    n_bytes = file.size
    while any(map(_is_filled, taken := _take_records(records, size - len(header)))):
        yield File(file.name, io.BytesIO(header + b"".join(taken))), file.stream.tell() / n_bytes


def _records(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Lines, joined where a line end lies inside quotes."""
    record, is_quoted = bytearray(), False
    for line in lines:
        record += line
        if b'"' in line:
            is_quoted = b"" in _QUOTED_CELL.findall(b'"' * is_quoted + line)
        if not is_quoted:
            yield bytes(record)
            record = bytearray()
    if record:
        yield bytes(record)


def _take_records(records: Iterator[bytes], size: int) -> list[bytes]:
    """The next `size` bytes of records. It never ends on an empty row, which gets no score."""
    taken = []
    for record in records:
        taken.append(record)
        size -= len(record)
        if size <= 0 and len(taken) > 1 and _is_filled(record):
            break
    return taken


def _is_filled(record: bytes) -> bool:
    return bool(record.strip(b' \t\r\n,;|"'))
