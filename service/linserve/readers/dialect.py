"""Working out how a text file is laid out, from its first lines."""

import csv
import re
from dataclasses import dataclass, replace
from itertools import islice

from linserve.readers.header import ROWS_TO_SAMPLE, Header, by_look_then_by_name, find_header
from linserve.readers.limits import MAX_COLUMNS, MAX_LINE_BYTES, check_shape
from linserve.readers.options import Expected, FileOptions
from linserve.readers.row_likeness import is_filled
from linserve_core.errors import LinserveError

# In order of preference: a file that two of them fit has the later one inside its cells.
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

_LINES_TO_SAMPLE, _USUAL_BYTES = 2_000, 2**18
_CELLS_TO_SAMPLE, _FEWEST_ROWS_SAMPLED = 60_000, 30
_SEP_LINE = re.compile(r'"?sep=([\t;|, ])"?[\t;|,]*\s*', re.IGNORECASE)

# The default of 131,072 characters is less than a cell of free text can hold.
csv.field_size_limit(MAX_LINE_BYTES)


@dataclass(frozen=True)
class Dialect:
    """One way to split a text file into a header and rows."""

    delimiter: str
    is_padded: bool
    """Whether spaces may follow a delimiter, as in `a, "b"` or in columns lined up by spaces."""
    header: Header
    header_line: int | None
    lines_before_rows: int
    bytes_before_rows: int
    fit: tuple[float, ...]
    """How well this reads the sample; greater is better."""
    is_certain: bool = False
    """Whether its first line has all of several expected names, and every row fits it."""


def find_dialect(data: bytes, options: FileOptions, expected: Expected) -> Dialect:
    """The delimiter and header that best read the first lines."""
    raw_lines = _first_lines(data)
    lines = [line.decode(errors="ignore") for line in raw_lines]
    stated = DELIMITERS[options.delimiter] if options.delimiter else None
    if lines and (sep_line := _SEP_LINE.fullmatch(lines[0])):
        lines[0], stated = "\n", stated or sep_line[1]
    if not any(map(str.strip, lines)):
        raise LinserveError("no_rows", "The file is empty. Send a header row and the data.")

    text = "".join(lines)
    # Those that aren't there all give one column, so the first stands for them.
    absent = [own for own in DELIMITERS.values() if own not in text]
    ways = []
    for delimiter in (
        [stated] if stated else [d for d in DELIMITERS.values() if d not in absent[1:]]
    ):
        is_space = delimiter == " "
        has_padded_quote = not is_space and b'"' in data and f'{delimiter} "'.encode() in data
        ways += [(delimiter, own) for own in ([False, True] if is_space else [has_padded_quote])]

    def best(expected: Expected) -> Dialect:
        tried = (_try(raw_lines, lines, *way, options.header, expected) for way in ways)
        return max(tried, key=lambda dialect: dialect.fit)

    # A file to score is most often laid out as training's was, which then spares the other tries.
    usual = expected.reading and (expected.reading.delimiter or ",")
    tried = (
        _try(raw_lines, lines, *way, options.header, expected)
        for way in ways
        if way[0] == usual != " "
    )
    if (dialect := next(tried, None)) is None or not dialect.is_certain:
        dialect = by_look_then_by_name(best, expected)
    check_shape(1, len(dialect.header.names))
    return dialect


def _first_lines(data: bytes) -> list[bytes]:
    lines = data[:_USUAL_BYTES].splitlines(keepends=True)
    if len(lines) <= _LINES_TO_SAMPLE and len(data) > _USUAL_BYTES:
        lines = data[:MAX_LINE_BYTES].splitlines(keepends=True)
    return lines[:_LINES_TO_SAMPLE]


def _try(
    raw_lines: list[bytes],
    lines: list[str],
    delimiter: str,
    is_padded: bool,
    has_header: bool | None,
    expected: Expected,
) -> Dialect:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded)
    rows, line_ends = [], [0]
    for row in islice(reader, ROWS_TO_SAMPLE):
        rows.append(row[: MAX_COLUMNS + 1])  # Spaces can split a long text into far more.
        line_ends.append(reader.line_num)
        if len(rows) >= max(_CELLS_TO_SAMPLE // (len(row) or 1), _FEWEST_ROWS_SAMPLED):
            break
    header = find_header(rows, has_header, expected)
    body = [row for row in rows[header.rows.stop :] if is_filled(row)]
    end = line_ends[header.rows.stop]
    if header.rows and _has_row_names(header.names, body, delimiter, lines[end - 1]):
        header = replace(header, names=["", *header.names])
    agreement = sum(fits_header(row, header.names) for row in body) / len(body) if body else 1
    is_table = len(header.names) > 1 and agreement >= 0.5
    # Spaces can split a wanted name out of a longer header, or out of a title.
    matches = header.count_matches(expected.names) if is_table or delimiter != " " else 0
    # With a delimiter from inside the cells, the true header passes for a title.
    n_titles = sum(is_filled(row) for row in rows[: header.rows.start])
    return Dialect(
        delimiter=delimiter,
        is_padded=is_padded,
        header=header,
        header_line=line_ends[header.rows.start] + 1 if header.rows else None,
        lines_before_rows=end,
        bytes_before_rows=sum(map(len, raw_lines[:end])),
        is_certain=agreement == 1 and not n_titles and matches == len(expected.names) > 1,
        fit=(
            matches,
            is_table,
            bool(body),
            bool(header.rows) or not n_titles,
            agreement,
            -n_titles,
        ),
    )


def fits_header(row: list[str], headers: list[str]) -> bool:
    """Whether a row is as long as the header, but for delimiters at the end of the line."""
    return not is_filled(row[len(headers) :] + headers[len(row) :])


def _has_row_names(headers: list[str], body: list[list[str]], delimiter: str, line: str) -> bool:
    """R's write.table gives each row a name, and the header no cell for it."""
    if not body or any(len(row) != len(headers) + 1 for row in body):
        return False
    names = [row[0] for row in body]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in body):
        return False
    # Without these signs, the extra cell is more likely an unquoted delimiter inside a value.
    is_quoted = line.startswith('"') and (len(headers) > 1 or delimiter != ",")
    return is_quoted or (len(headers) > 1 and delimiter in " \t")
