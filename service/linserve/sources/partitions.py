"""Cutting files into partitions, each of which can be read on its own."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from linserve.readers.cells import Cells, ValueCells
from linserve.readers.delimited import read_delimited, read_rows
from linserve.readers.dialect import Dialect, find_dialect
from linserve.readers.encodings import as_utf8, cells_beyond_ascii, detect_encoding
from linserve.readers.formats import detect_format, refuse_inapplicable
from linserve.readers.options import Expected, ReadOptions
from linserve.readers.parquet import parquet_tables, row_group_sizes
from linserve.readers.table import Table
from linserve.sources.files import PARQUET_SUFFIXES, SourceFile
from linserve.sources.line_ends import LineEnds, cuts, line_end_of, scan
from linserve_core.errors import LinserveError, quote

Map = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# Reading either takes about 100 MB.
_BYTES_OF_TEXT, _CELLS_OF_PARQUET = 2**23, 1_500_000
_BYTES_TO_FIND_HEADER = 2**20
_BYTES_OF_WORDS = 2**14
_LONGEST_RUN_WITHOUT_A_CUT = 4


@dataclass(frozen=True)
class _SmallFile:
    """Delimited text that is read in one go, as if it had been posted."""

    options: ReadOptions
    target: str

    def tables(self, file: Any, _: object) -> Iterator[Table]:
        body = file.read_at(file.size(), 0)
        yield _noting_ascii(read_delimited(body, self.options, Expected([self.target])), body)


@dataclass(frozen=True)
class _Lines:
    """Some lines of a large file, which are read as its start showed it to be laid out."""

    start: int
    end: int
    options: ReadOptions
    dialect: Dialect
    header_bytes: bytes
    line_end: bytes
    lines_skipped: int = 0

    def tables(self, file: Any, _: object) -> Iterator[Table]:
        body, continues = file.read_at(self.end - self.start, self.start), self.end < file.size()
        try:
            data = as_utf8(body, self.options.encoding or "utf-8")
            table = read_rows(
                data, self.dialect, self.options, self.lines_skipped, continues=continues
            )
        except LinserveError as error:
            if not (error.code == "unreadable_file" and error.row):
                raise
            detail = f"{error} In a file this large, a stray quote further up can also cause this."
            raise LinserveError(error.code, detail, row=error.row) from None
        yield _noting_ascii(table, body)


def _noting_ascii(table: Table, body: bytes) -> Table:
    """Such text can't disagree with another file's encoding."""
    update = {"encoding": "ascii"} if body.isascii() else {}
    return replace(table, reading=table.reading.model_copy(update=update))


@dataclass(frozen=True)
class _RowGroups:
    indices: range
    rows_before: int
    rows_at_once: int

    def tables(self, file: Any, wanted: Collection[str] | None) -> Iterator[Table]:
        before = self.rows_before
        for table in parquet_tables(file, self.indices, wanted, self.rows_at_once):
            yield replace(table, row_numbers=table.row_numbers.astype(np.int64) + before)
            before += len(table)


@dataclass(frozen=True)
class Partition:
    file: SourceFile
    content: _SmallFile | _Lines | _RowGroups

    def tables(self, wanted: Collection[str] | None = None) -> Iterator[Table]:
        """Its rows, if it has any. Columns whose keys are not `wanted` may be left unread."""
        with self.file.open() as file:
            try:
                for table in self.content.tables(file, wanted):
                    yield replace(table, columns=self._constants(len(table)) | table.columns)
            except LinserveError as error:
                if error.code != "no_rows":
                    raise

    def _constants(self, n_rows: int) -> dict[str, Cells]:
        codes = np.zeros(n_rows, np.uint8)
        return {name: ValueCells([value], codes) for name, value in self.file.constants.items()}


@contextmanager
def blaming(file: SourceFile) -> Iterator[None]:
    try:
        yield
    except LinserveError as error:
        raise replace(error, cause=about(file, error.cause)) from None


def about(file: SourceFile, sentence: str) -> str:
    return f"{quote(file.name[-60:])}: {sentence}"


def plan(files: list[SourceFile], options: ReadOptions, target: str, each: Map) -> list[Partition]:
    """`each` calls a function on every item, wherever the files are read."""
    planned = each(partial(_of_file, options, target), [file for file in files if file.size])
    return [part for own in planned for whole in own for part in _cut(whole, each)]


def _of_file(options: ReadOptions, target: str, source: SourceFile) -> list[Partition]:
    with blaming(source), source.open() as file:
        start = file.read_at(min(_BYTES_TO_FIND_HEADER, source.size), 0)
        format = "parquet" if start.startswith(b"PAR1") else detect_format(start, "", source.name)
        if format not in ("csv", "parquet"):
            raise LinserveError("unsupported_format", "A source is Parquet or delimited text.")
        refuse_inapplicable(options, format)
        if source.name.lower().endswith(PARQUET_SUFFIXES) or format == "parquet":
            return [Partition(source, groups) for groups in _grouped(row_group_sizes(file))]
        if source.size <= _BYTES_OF_TEXT:
            return [Partition(source, _SmallFile(options, target))]
        return [Partition(source, _below_header(start, source.size, options, target))]


def _grouped(sizes: list[tuple[int, int]]) -> Iterator[_RowGroups]:
    """`sizes` are each row group's rows and cells. Small ones go together."""
    before, first, cells = [0, *accumulate(n_rows for n_rows, _ in sizes)], 0, 0
    for index, (_, own) in enumerate(sizes, 1):
        cells += own
        if index == len(sizes) or cells + sizes[index][1] > _CELLS_OF_PARQUET:
            if n_rows := before[index] - before[first]:
                n_tables = -(-cells // _CELLS_OF_PARQUET) or 1
                yield _RowGroups(range(first, index), before[first], -(-n_rows // n_tables))
            first, cells = index, 0


def _below_header(start: bytes, size: int, options: ReadOptions, target: str) -> _Lines:
    """What the file's start shows is settled for all its partitions."""
    if b"\0" in start[:100]:
        raise LinserveError(
            "unreadable_file", "A file this large can't be UTF-16. Save it as UTF-8."
        )
    line_end = line_end_of(start)
    start = start[: start.rfind(line_end) + 1] or start
    text = as_utf8(start, options.encoding or detect_encoding(start))
    dialect = find_dialect(text, options, Expected([target]))
    header_bytes = b"".join(start.splitlines(keepends=True)[: dialect.lines_before_rows])
    dialect = replace(dialect, bytes_before_rows=0)
    return _Lines(len(header_bytes), size, options, dialect, header_bytes, line_end)


def _cut(whole: Partition, each: Map) -> list[Partition]:
    lines = whole.content
    if not isinstance(lines, _Lines):
        return [whole]
    starts = range(lines.start, lines.end, _BYTES_OF_TEXT)
    scans = each(partial(_scan, whole.file, lines.line_end, _BYTES_OF_TEXT), starts)
    indices = [(lines.start, 0), *cuts(starts, [ends for ends, _ in scans]), (lines.end, 0)]
    # One partition's few words could pass for another encoding than the file's.
    words = b"".join([lines.header_bytes, *(own for _, own in scans)])
    encoding = lines.options.encoding or detect_encoding(words)
    lines = replace(lines, options=lines.options.model_copy(update={"encoding": encoding}))
    parts = [
        replace(lines, start=start, end=end, lines_skipped=n_lines)
        for (start, n_lines), (end, _) in pairwise(indices)
        if end > start
    ]
    if any(part.end - part.start > _LONGEST_RUN_WITHOUT_A_CUT * _BYTES_OF_TEXT for part in parts):
        raise LinserveError("unreadable_file", about(whole.file, "A line is too long to be a row."))
    return [Partition(whole.file, part) for part in parts]


def _scan(source: SourceFile, line_end: bytes, size: int, start: int) -> tuple[LineEnds, bytes]:
    with blaming(source), source.open() as file:
        run = file.read_at(min(size, source.size - start), start)
    # The run's ends may lie inside a character.
    words = cells_beyond_ascii(run[run.find(line_end) + 1 : run.rfind(line_end) + 1])
    return scan(run, line_end), words[: words.find(b"\n", _BYTES_OF_WORDS) + 1 or None]
