"""Scores as CSV that is safe to open in a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import orjson

from linserve.readers.cells import Value, value_text
from linserve_core.records import Floats, Indices

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# A spreadsheet may split on semicolons and tabs as well.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_ORDINARY = re.compile(r"(?:\w[\w .:/-]*+\0)*+")


# Some rows: their columns of text, and then their numbers, if they have any.
Lines = tuple[Sequence[Sequence[Value]], Floats | None]


def write_csv(
    header: Sequence[str], pieces: Iterable[Lines], gaps: Indices | None, is_ascii: bool
) -> Iterator[bytes]:
    """A CSV file, a piece at a time, with a line for each row.

    `gaps` get empty lines, so that the answer stays level with the file that was sent.
    """
    # Without the byte-order mark, Excel reads anything beyond ASCII in the local code page.
    yield (",".join(map(_cell, header)) + "\r\n").encode("ascii" if is_ascii else "utf-8-sig")
    rows_after_gaps = np.zeros(0, np.intp) if gaps is None else gaps - np.arange(len(gaps))
    start = 0
    for texts, numbers in pieces:
        columns = list(map(_cells, texts))
        if numbers is not None:
            columns.append(_numbers(numbers))
        lines = list(map(",".join, zip(*columns, strict=True)))
        own = rows_after_gaps[slice(*rows_after_gaps.searchsorted([start, start + len(lines)]))]
        for row, count in Counter((own - start).tolist()).items():
            lines[row] = "\r\n" * count + lines[row]
        start += len(lines)
        yield "\r\n".join([*lines, ""]).encode()


def _numbers(numbers: Floats) -> list[str]:
    """Each row's. orjson writes them many times quicker than `repr`, to the same digits."""
    text = orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)
    return text.decode()[2:-2].split("],[")


def _cells(column: Sequence[Value]) -> list[str]:
    """Each distinct value is worked out once, unless true could be taken for 1."""
    if len(set(map(type, column))) > 1:
        return list(map(_cell, column))
    distinct = dict.fromkeys(column)
    # Most IDs need nothing, which one search of them all can tell.
    if type(column[0]) is str and _ORDINARY.fullmatch("\0".join(map(str, distinct)) + "\0"):
        return list(map(str, column))
    return list(map({value: _cell(value) for value in distinct}.__getitem__, column))


def _cell(value: Value) -> str:
    text = value_text(value)
    if isinstance(value, str) and _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
