"""Parquet files."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from linserve.tables.cells import (
    LARGEST_EXACT_INTEGER,
    Cells,
    NestedCells,
    NumberCells,
    cells_from_values,
)
from linserve.tables.limits import check_shape, check_unpacked
from linserve.tables.table import Reading, Table, numbered_table
from linserve.tables.text_cells import TextCells
from linserve_core.errors import LinserveError

_ROWS_PER_BATCH = 8192
# What pandas calls an index that has no name.
_UNNAMED_INDEX = "__index_level_0__"


def read_parquet(body: bytes) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(body))
        n_rows = _checked_rows(file.metadata)
        # The index goes first, as pandas puts it in CSV.
        fields = sorted(file.schema_arrow, key=lambda field: field.name != _UNNAMED_INDEX)
        flat = list(dict.fromkeys(f.name for f in fields if _is_flat(f) and n_rows))
        cells = {name: _cells(column) for name, column in _read(body, file.metadata, flat).items()}
    except LinserveError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError):
        raise LinserveError(
            "unreadable_file", "The file is not Parquet, or is damaged. Write it again."
        ) from None
    headers = ["" if field.name == _UNNAMED_INDEX else field.name for field in fields]
    columns = [cells.get(f.name) or NestedCells(n_rows, 0, is_throughout=True) for f in fields]
    return numbered_table(headers, columns, n_rows, Reading(format="parquet"))


def _checked_rows(metadata: pq.FileMetaData) -> int:
    check_shape(metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_unpacked(sum(group.total_byte_size for group in groups))
    if metadata.num_rows < 0:
        raise ValueError("a negative number of rows")
    return int(metadata.num_rows)


def _is_flat(field: pa.Field) -> bool:
    type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    # An extension that isn't loaded, such as pandas's periods, would pass for its storage type.
    if b"ARROW:extension:name" in (field.metadata or {}):
        return False
    is_bytes = pa.types.is_binary(type) or pa.types.is_large_binary(type)
    is_opaque = pa.types.is_fixed_size_binary(type) or isinstance(type, pa.BaseExtensionType)
    return not (pa.types.is_nested(type) or is_bytes or is_opaque)


def _read(body: bytes, metadata: pq.FileMetaData, names: list[str]) -> dict[str, pa.ChunkedArray]:
    """Text is read as a dictionary, so that a long value repeated in every row is held once."""
    file = pq.ParquetFile(pa.BufferReader(body), metadata=metadata, read_dictionary=names)
    chunks: dict[str, list[pa.Array]] = {name: [] for name in names}
    unpacked = 0
    for batch in file.iter_batches(_ROWS_PER_BATCH, columns=names) if names else ():
        for name, chunk in dict(zip(batch.schema.names, batch.columns, strict=True)).items():
            chunks[name].append(_without_unused(chunk))
            unpacked += chunks[name][-1].nbytes
            check_unpacked(unpacked)
    columns = {name: pa.chunked_array(chunks[name]) for name in names}
    if any(len(column) != metadata.num_rows for column in columns.values()):
        raise ValueError("a column with the wrong number of rows")
    return columns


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
    if pa.types.is_boolean(type) or pa.types.is_null(type):
        return cells_from_values(column.to_pylist())
    if pa.types.is_integer(type):
        low, high = pc.min_max(column).as_py().values()
        if low is not None and max(-low, high) >= LARGEST_EXACT_INTEGER:
            return cells_from_values(column.to_pylist())
    elif pa.types.is_float32(type) or pa.types.is_decimal(type):
        # Through text, a float32 0.1 becomes 0.1 as in any other format, not 0.10000000149.
        column = column.cast(pa.string())
    elif not pa.types.is_floating(type):
        is_text = pa.types.is_dictionary(type)
        return TextCells.from_arrow(column if is_text else column.cast(pa.string()))
    return NumberCells(column.cast(pa.float64()).to_numpy())
