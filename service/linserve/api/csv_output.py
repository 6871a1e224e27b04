"""Scores as CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Sequence

from linserve.readers.cells import Value, value_text
from linserve_core.records import Floats, Indices

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# A spreadsheet may split on semicolons and tabs as well.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def write_csv(
    header: Sequence[str], texts: Sequence[Sequence[Value]], numbers: Floats, gaps: Indices | None
) -> bytes:
    """A CSV file with a line per row: the `texts` columns, then that row of `numbers`.

    `gaps` get empty lines, so that the answer stays level with the file that was sent.
    """
    empty = set() if gaps is None else set((gaps + 1).tolist())
    lines = [",".join(map(_cell, header))]
    for *values, row in zip(*texts, numbers, strict=True):
        while len(lines) in empty:
            lines.append("")
        lines.append(",".join([*map(_cell, values), *map(repr, row.tolist())]))
    text = "\r\n".join([*lines, ""])
    # Without the byte-order mark, Excel reads anything beyond ASCII in the local code page.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _cell(value: Value) -> str:
    text = value_text(value)
    if isinstance(value, str) and _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
