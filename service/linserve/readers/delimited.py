"""Delimited text, read as cells of text. What they mean is decided elsewhere."""

import csv
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from linserve.readers import footer
from linserve.readers.cells import Cells
from linserve.readers.dialect import Dialect, find_dialect, fits_header
from linserve.readers.encodings import as_utf8, detect_encoding
from linserve.readers.grid import grid_table
from linserve.readers.header import ROWS_TO_SAMPLE
from linserve.readers.limits import (
    MAX_CELL_LENGTH,
    MAX_CELLS,
    MAX_LINE_BYTES,
    check_cells,
    check_shape,
)
from linserve.readers.options import Expected, ReadOptions
from linserve.readers.table import Reading, Table
from linserve.readers.text_cells import cells_from_text
from linserve_core.errors import LinserveError, counted
from linserve_core.records import Indices

_CELLS_PER_BATCH = 500_000
_FEWEST_BYTES_FOR_ARROW = 2_000
_BLOCK_BYTES = 2**23
_LAST_BYTES = 2**16


def read_delimited(body: bytes, options: ReadOptions, expected: Expected) -> Table:
    """Reads a CSV file or the like, detecting whatever the options leave open."""
    _check_lines(body)
    of_training = expected.reading.encoding if expected.reading else None
    encoding = options.encoding or detect_encoding(body, of_training)
    data = as_utf8(body, encoding)
    dialect = find_dialect(data, options, expected)
    return read_rows(data, dialect, options.model_copy(update={"encoding": encoding}))


def read_rows(
    data: bytes,
    dialect: Dialect,
    options: ReadOptions,
    lines_skipped: int = 0,
    *,
    continues: bool = False,
) -> Table:
    """Reads UTF-8 whose layout is known.

    For a part of a file, `lines_skipped` is how many lines lay between the header and these rows.
    """
    width, start = len(dialect.header.names), dialect.bytes_before_rows
    notes = b"" if continues else _notes(data, dialect)
    data = data[: len(data) - len(notes)]
    if width == 1 and not continues:
        data = data.rstrip()  # Elsewhere an empty line is a blank cell, but not at the end.
    n_lines = _count_lines(data, start)
    check_shape(n_lines, width)
    if len(data) > MAX_CELLS:
        check_cells(data.count(dialect.delimiter.encode()))
    if not n_lines:
        raise LinserveError(
            "no_rows",
            "The file has a header and no rows. With curl, send a file with --data-binary: "
            "-d removes its line ends.",
        )

    header_end = dialect.lines_before_rows
    dialect = replace(dialect, lines_before_rows=header_end + lines_skipped)
    regular = _read_regular(data, dialect, n_lines)
    text, lines = regular or _read_row_by_row(data, dialect, lines_skipped)
    del data
    columns = _as_cells(text, parses=not options.decimal)
    reading = Reading(
        format="csv",
        encoding=options.encoding,
        delimiter=dialect.delimiter if width > 1 else None,
        header_line=dialect.header_line,
        last_header_line=header_end if len(dialect.header.rows) > 1 else None,
    )
    table = grid_table(dialect.header, columns, lines, reading)
    if notes:
        first_line = dialect.lines_before_rows + n_lines + 1
        table.notices.append(footer.notes_notice(_count_lines(notes.rstrip(), 0), first_line))
    row_numbers = (
        table.row_numbers + np.int64(lines_skipped) if lines_skipped else table.row_numbers
    )
    return replace(table, row_numbers=row_numbers, continues=continues)


def _as_cells(text: list[pa.ChunkedArray], *, parses: bool) -> list[Cells]:
    """It empties the list, so that each column's text is freed as soon as it is read."""
    at_once = max(_CELLS_PER_BATCH // len(text[0]), 1)
    if len(text) <= at_once:
        return cells_from_text(text, parses=parses)
    # Arrow works outside the interpreter's lock.
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        reads = []
        while text:
            reads.append(threads.submit(cells_from_text, text[:at_once], parses=parses))
            del text[:at_once]
    # Arrow would keep the text's memory for itself, while fitting needs it.
    pa.default_memory_pool().release_unused()
    return [cells for read in reads for cells in read.result()]


def _check_lines(body: bytes) -> None:
    """Refuses a line that is too long, before anything copies it."""
    start = 0
    while len(body) > (end := start + MAX_LINE_BYTES):
        last = max(body.rfind(b"\n", start, end + 1), body.rfind(b"\r", start, end + 1))
        if last < 0:
            raise LinserveError(
                "limit_exceeded",
                f"Line {_count_lines(body[:start], 0) + 1} is over the limit of "
                f"{MAX_LINE_BYTES // 2**20} MB, and a cell may have {MAX_CELL_LENGTH:,} "
                "characters. With curl, send a file with --data-binary: -d removes its line ends.",
            )
        start = last + 1


def _notes(data: bytes, dialect: Dialect) -> bytes:
    """The end of the file, from the first note beneath the table."""
    start = max(dialect.bytes_before_rows, len(data) - _LAST_BYTES)
    lines = data[start:].splitlines(keepends=True)[start > dialect.bytes_before_rows :]
    lines = lines[-ROWS_TO_SAMPLE:]
    # With an odd number of quotes still to come, a line starts inside a cell.
    to_come = list(accumulate(line.count(b'"') for line in reversed(lines)))[::-1]
    lines = lines[next((index for index, count in enumerate(to_come) if not count % 2), 0) :]
    reader = csv.reader(
        map(bytes.decode, lines), delimiter=dialect.delimiter, skipinitialspace=dialect.is_padded
    )
    rows, line_ends = [], [0]
    for row in reader:
        rows.append(row)
        line_ends.append(reader.line_num)
    n_notes = footer.count_notes(rows, len(dialect.header.names))
    return b"".join(lines[line_ends[len(rows) - n_notes] :])


def _count_lines(data: bytes, start: int) -> int:
    ends = data.count(b"\n", start)
    if b"\r" in data:
        ends += data.count(b"\r", start) - data.count(b"\r\n", start)
    return ends + (len(data) > start and not data.endswith((b"\n", b"\r")))


def _read_regular(
    data: bytes, dialect: Dialect, n_lines: int
) -> tuple[list[pa.ChunkedArray], Indices] | None:
    """Arrow is several times quicker, but is trusted only if each line gives one whole row.

    It lets an unclosed quote swallow the rows after it, and can't skip spaces before a quote.
    """
    last_line = data[-_LAST_BYTES:].rstrip().splitlines()[-1:]
    # It takes longer to start than a few rows take to read, and only quotes could read otherwise.
    is_tiny = len(data) < _FEWEST_BYTES_FOR_ARROW and b'"' not in data
    if is_tiny or dialect.is_padded or b"".join(last_line).count(b'"') % 2:
        return None
    names = [str(index) for index in range(len(dialect.header.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data).slice(dialect.bytes_before_rows),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=_BLOCK_BYTES, use_threads=len(data) > _BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != n_lines:
        return None
    return table.columns, np.arange(n_lines, dtype=np.int32) + dialect.lines_before_rows + 1


def _read_row_by_row(
    data: bytes, dialect: Dialect, rows_before: int
) -> tuple[list[pa.ChunkedArray], Indices]:
    chunks: list[list[pa.Array]] = [[] for _ in dialect.header.names]
    lines = []
    numbered_rows = _numbered_rows(data, dialect, rows_before)
    while batch := list(islice(numbered_rows, _CELLS_PER_BATCH // len(chunks))):
        lines.append(np.array([line for line, _ in batch], dtype=np.int32))
        for index, column in enumerate(chunks):
            column.append(pa.array([row[index] for _, row in batch], pa.string()))
    return [pa.chunked_array(column) for column in chunks], np.concatenate(lines)


def _numbered_rows(
    data: bytes, dialect: Dialect, rows_before: int
) -> Iterator[tuple[int, list[str]]]:
    stream = io.BytesIO(data)
    stream.seek(dialect.bytes_before_rows)
    reader = csv.reader(
        io.TextIOWrapper(stream, encoding="utf-8", newline=""),
        delimiter=dialect.delimiter,
        skipinitialspace=dialect.is_padded,
        strict=True,
    )
    width = len(dialect.header.names)
    line, number = dialect.lines_before_rows + 1, rows_before
    try:
        for row in reader:
            has_value = any(map(str.strip, row))
            number += has_value
            if len(row) != width:
                if has_value and not fits_header(row, dialect.header.names):
                    raise _ragged(number, line, len(row), dialect)
                row += [""] * (width - len(row))
            yield line, row
            line = dialect.lines_before_rows + reader.line_num + 1
    except csv.Error as error:
        too_long = f" The limit of a cell is {MAX_CELL_LENGTH:,} characters." * (
            "limit" in str(error)
        )
        raise LinserveError(
            "unreadable_file",
            f"A quote in row {number + 1} (line {line} of the file) is not closed at the end of "
            f'its cell. Close it, and write a quote inside a cell as "".{too_long}',
            row=number + 1,
        ) from None


def _ragged(number: int, line: int, n_cells: int, dialect: Dialect) -> LinserveError:
    others = f"the header on line {dialect.header_line} has" if dialect.header_line else "most have"
    return LinserveError(
        "invalid_rows",
        f"Row {number} (line {line} of the file) has {counted(n_cells, 'cell')}, but {others} "
        f"{len(dialect.header.names)}. Put quotes around a value that holds the delimiter "
        f"{dialect.delimiter!r}, and remove lines that aren't rows.",
        row=number,
    )
