"""Parquet files, whole or some row groups at a time."""

import base64
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from decimal import Decimal
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from linserve.readers.cells import (
    LARGEST_EXACT_INTEGER,
    Cells,
    ListCells,
    NestedCells,
    NumberCells,
    cells_from_values,
)
from linserve.readers.damage import refusing_damage
from linserve.readers.limits import MAX_UNPACKED_BYTES, check_cells, check_shape, check_unpacked
from linserve.readers.spelling import header_key, tidy
from linserve.readers.table import Reading, Table, column_names, numbered_table
from linserve.readers.text_cells import TextCells
from linserve_core.limits import MAX_LEVELS

_ROWS_PER_BATCH = 8192
# With a buffer, a large row group is read a page at a time.
_BUFFER_BYTES = 2**16
# What pandas calls an index that has no name.
_UNNAMED_INDEX = "__index_level_0__"


def read_parquet(body: bytes) -> Table:
    """Reads a whole file, once its metadata shows it to be within the limits."""
    with _refusing_damage():
        metadata = pq.read_metadata(pa.BufferReader(body))
        check_shape(metadata.num_rows, metadata.num_columns)
        groups = range(metadata.num_row_groups)
        check_unpacked(sum(metadata.row_group(index).total_byte_size for index in groups))
        check_cells(sum(n_cells for _, n_cells in row_group_sizes(pa.BufferReader(body))))
        tables = list(parquet_tables(pa.BufferReader(body), groups, None, None))
        if sum(map(len, tables)) != metadata.num_rows:
            raise ValueError("the wrong number of rows")
    return tables[0] if tables else numbered_table([], [], 0, Reading(format="parquet"))


def row_group_sizes(source: pa.NativeFile) -> list[tuple[int, int]]:
    """The rows and the cells of each row group, counting every element of a list."""
    with _refusing_damage():
        metadata = pq.read_metadata(source)
        check_shape(1, metadata.num_columns)
        schema = metadata.schema
        lists = [i for i in range(metadata.num_columns) if schema.column(i).max_repetition_level]
        sizes = []
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            n_flat = group.num_rows * (group.num_columns - len(lists))
            sizes.append((group.num_rows, n_flat + sum(group.column(i).num_values for i in lists)))
        return sizes


def parquet_tables(
    source: pa.NativeFile, groups: range, wanted: Collection[str] | None, rows_at_once: int | None
) -> Iterator[Table]:
    """Reads these row groups, as tables of `rows_at_once` rows, or else as one.

    A column whose header key is not `wanted` is left unread.
    """
    with _refusing_damage():
        plain = pq.ParquetFile(source)
        fields = list(plain.schema_arrow)
        # The index goes first, as pandas puts it in CSV.
        order = sorted(range(len(fields)), key=lambda index: fields[index].name != _UNNAMED_INDEX)
        headers = ["" if fields[i].name == _UNNAMED_INDEX else fields[i].name for i in order]
        # Arrow reads columns by name, and so reads namesakes together.
        used = {
            fields[index].name
            for index, name in zip(order, column_names(headers), strict=True)
            if wanted is None or header_key(name) in wanted
        }
        used -= {own.name for own in fields if not (_is_flat(own) or _has_number_lists(own))}
        indices = [index for index, own in enumerate(fields) if own.name in used]
        indices.sort(key=lambda index: fields[index].name)
        flat = {fields[index].name for index in indices if _is_flat(fields[index])}
        delta_bytes = _delta_bytes(plain.metadata, groups)
        # Text is read as a dictionary, so that a long value repeated in every row is held once.
        file = pq.ParquetFile(
            source,
            metadata=plain.metadata,
            read_dictionary=list(flat - delta_bytes.keys()),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
        )
        # Each value of a delta column may repeat all the bytes before it.
        most_rows = MAX_UNPACKED_BYTES // max(sum(delta_bytes.get(name, 0) for name in flat), 1)
        batch_rows = max(min(rows_at_once or _ROWS_PER_BATCH, most_rows), 1)
        batches = file.iter_batches(batch_rows, row_groups=groups, columns=sorted(used))
        categories = _categories(file, flat, groups)
        at_once = rows_at_once and rows_at_once // batch_rows
        while groups and (taken := _take(islice(batches, at_once)))[0]:
            n_rows, cells = taken[0], dict(zip(indices, taken[1], strict=True))
            unread = NestedCells(n_rows, 0, is_throughout=True)
            columns = [cells.get(index, unread) for index in order]
            table = numbered_table(headers, columns, n_rows, Reading(format="parquet"))
            yield replace(table, categories=categories)


def _categories(file: pq.ParquetFile, names: set[str], groups: range) -> dict[str, list[str]]:
    """Arrow gives back a category of numbers as plain numbers, but the schema that it stored tells.

    The file keeps their order only for text, so linserve's client writes it beside the field.
    """
    if not (groups and (stored := (file.metadata.metadata or {}).get(b"ARROW:schema"))):
        return {}
    found = {}
    for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))):
        if field.name not in names:
            continue
        if listed := (field.metadata or {}).get(b"linserve:levels"):
            found[tidy(field.name)] = listed.decode().split("\0")
        elif pa.types.is_dictionary(field.type):
            batches = file.iter_batches(1, row_groups=groups, columns=[field.name])
            first = next((batch.column(0) for batch in batches), None)
            levels = first.dictionary if isinstance(first, pa.DictionaryArray) else pa.array([])
            found[tidy(field.name)] = list(map(str, levels[:MAX_LEVELS].to_pylist()))
    return found


def _delta_bytes(metadata: pq.FileMetaData, groups: range) -> dict[str, int]:
    """The largest chunk of each column of text that Arrow can't read as a dictionary."""
    sizes: dict[str, int] = {}
    for group in map(metadata.row_group, groups):
        for chunk in map(group.column, range(group.num_columns)):
            if {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & set(chunk.encodings):
                size = chunk.total_uncompressed_size * ("DELTA_BYTE_ARRAY" in chunk.encodings)
                sizes[chunk.path_in_schema] = max(sizes.get(chunk.path_in_schema, 0), size)
    return sizes


def _refusing_damage() -> AbstractContextManager[None]:
    cause = "The file is not Parquet, or is damaged. Write it again."
    return refusing_damage(cause, pa.ArrowException, OSError, ValueError, KeyError)


def _has_number_lists(field: pa.Field) -> bool:
    is_list = isinstance(field.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and any(
        test(field.type.value_type) for test in (pa.types.is_floating, pa.types.is_integer)
    )


def _is_flat(field: pa.Field) -> bool:
    type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    # An extension that isn't loaded, such as pandas's periods, would pass for its storage type.
    if b"ARROW:extension:name" in (field.metadata or {}):
        return False
    is_bytes = pa.types.is_binary(type) or pa.types.is_large_binary(type)
    is_opaque = pa.types.is_fixed_size_binary(type) or isinstance(type, pa.BaseExtensionType)
    return not (pa.types.is_nested(type) or is_bytes or is_opaque)


def _take(batches: Iterator[pa.RecordBatch]) -> tuple[int, list[Cells]]:
    columns: list[list[pa.Array]] = []
    n_rows, unpacked = 0, 0
    for batch in batches:
        columns = columns or [[] for _ in batch.columns]
        for chunks, chunk in zip(columns, batch.columns, strict=True):
            chunks.append(_without_unused(chunk))
            unpacked += chunks[-1].nbytes
            check_unpacked(unpacked)
        n_rows += len(batch)
    return n_rows, [_cells(pa.chunked_array(columns.pop(0))) for _ in range(len(columns))]


def _without_unused(chunk: pa.Array) -> pa.Array:
    """Each batch of text brings its row group's whole dictionary."""
    if pa.types.is_dictionary(chunk.type):
        used = pc.unique(chunk.indices).drop_null()
        indices = pc.index_in(chunk.indices, used)
        chunk = pa.DictionaryArray.from_arrays(indices, chunk.dictionary.take(used))
    chunk.validate(full=True)
    return chunk


def _cells(column: pa.ChunkedArray) -> Cells:
    type = column.type
    if pa.types.is_nested(type):
        lengths = pc.list_value_length(column).fill_null(ListCells.BLANK).to_numpy()
        numbers = pc.list_flatten(column).cast(pa.float64(), safe=False).to_numpy()
        return ListCells(lengths, numbers, is_throughout=True)
    if pa.types.is_boolean(type) or pa.types.is_null(type):
        return cells_from_values(column.to_pylist())
    if pa.types.is_timestamp(type) and type.tz:
        # A machine may not know the zone.
        try:
            return TextCells.from_arrow(column.cast(pa.string()))
        except pa.ArrowInvalid:
            in_utc = column.cast(pa.timestamp(type.unit)).cast(pa.string())
            return TextCells.from_arrow(pc.binary_join_element_wise(in_utc, "Z", ""))
    if pa.types.is_integer(type) or (pa.types.is_decimal(type) and not type.scale):
        low, high = pc.min_max(column).as_py().values()
        if low is not None and max(-low, high) >= LARGEST_EXACT_INTEGER:
            return cells_from_values(list(map(_whole, column.to_pylist())))
    if pa.types.is_float32(type) or pa.types.is_decimal(type):
        # Through text, a float32 0.1 becomes 0.1 as in any other format, not 0.10000000149.
        column = column.cast(pa.string())
    elif not (pa.types.is_floating(type) or pa.types.is_integer(type)):
        is_text = pa.types.is_dictionary(type)
        return TextCells.from_arrow(column if is_text else column.cast(pa.string()))
    return NumberCells(column.cast(pa.float64()).to_numpy())


def _whole(number: int | Decimal | None) -> int | str | None:
    """Past 64 bits, which JSON's writers refuse, it is kept as its digits."""
    return None if number is None else int(number) if -(2**63) <= number < 2**64 else str(number)
