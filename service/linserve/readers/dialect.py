"""Working out how a text file is laid out, from its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from linserve.readers.header import ROWS_TO_SEARCH, find_header
from linserve.readers.limits import check_shape
from linserve_core.errors import LinserveError

# In order of preference: a file that two of them fit has the later one inside its cells.
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

_SAMPLE_BYTES = 4 * 2**20
_SAMPLE_ROWS = ROWS_TO_SEARCH + 20
_SAMPLE_LINES = re.compile(rb"(?:[^\r\n]*(?:\r\n|\r|\n|\Z)){1,2000}")
_SEP_LINE = re.compile(r'"?sep=([\t;|, ])"?[\t;|,]*\s*', re.IGNORECASE)

# The default of 131,072 characters is less than a cell of free text can hold.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Dialect:
    """One way to split a text file into a header and rows."""

    delimiter: str
    is_padded: bool
    """Whether spaces may follow a delimiter, as in `a, "b"` or in columns lined up by spaces."""
    headers: list[str]
    header_line: int
    lines_before_rows: int
    bytes_before_rows: int
    fit: tuple[int, bool, float]
    """How well this reads the sample; greater is better."""


def find_dialect(data: bytes, delimiter_name: str | None, wanted: Sequence[str]) -> Dialect:
    """The delimiter and header that best read the first lines, given the `wanted` column names."""
    sample = _SAMPLE_LINES.match(data, 0, _SAMPLE_BYTES)
    raw_lines = sample[0].splitlines(keepends=True) if sample else []
    lines = [line.decode(errors="ignore") for line in raw_lines]
    delimiters = [DELIMITERS[delimiter_name]] if delimiter_name else list(DELIMITERS.values())
    if lines and (stated := _SEP_LINE.fullmatch(lines[0])):
        lines[0] = "\n"
        delimiters = delimiters if delimiter_name else [stated[1]]
    if not any(map(str.strip, lines)):
        raise LinserveError("no_rows", "The file is empty. Send a header row and the data.")

    candidates = []
    for delimiter in delimiters:
        is_space = delimiter == " "
        has_padded_quote = not is_space and b'"' in data and f'{delimiter} "'.encode() in data
        for is_padded in [False, True] if is_space else [has_padded_quote]:
            candidates.append(_try(raw_lines, lines, delimiter, is_padded, wanted))
    best = max(candidates, key=lambda dialect: dialect.fit)
    check_shape(1, len(best.headers))
    return best


def _try(
    raw_lines: list[bytes], lines: list[str], delimiter: str, is_padded: bool, wanted: Sequence[str]
) -> Dialect:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded)
    rows, line_ends = [], [0]
    for row in islice(reader, _SAMPLE_ROWS):
        rows.append(row)
        line_ends.append(reader.line_num)
    header = find_header(rows, wanted)
    body = [row for row in rows[header.row + 1 :] if any(map(str.strip, row))]
    headers = rows[header.row]
    end = line_ends[header.row + 1]
    if _has_row_names(headers, body, delimiter, lines[end - 1]):
        headers = ["", *headers]
    agreement = sum(fits_header(row, headers) for row in body) / len(body) if body else 1
    is_table = len(headers) > 1 and agreement >= 0.5
    # Spaces can split a wanted name out of a longer header, or out of a title.
    matches = header.matches if is_table or delimiter != " " else 0
    return Dialect(
        delimiter=delimiter,
        is_padded=is_padded,
        headers=headers,
        header_line=line_ends[header.row] + 1,
        lines_before_rows=end,
        bytes_before_rows=sum(map(len, raw_lines[:end])),
        fit=(matches, is_table, agreement),
    )


def fits_header(row: list[str], headers: list[str]) -> bool:
    """Whether a row is as long as the header, but for delimiters at the end of the line."""
    return not any(map(str.strip, row[len(headers) :] + headers[len(row) :]))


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
