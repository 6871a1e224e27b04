"""Finding the notes beneath a table, such as its source or a count of its rows."""

import re
from collections.abc import Sequence

from linserve.readers.row_likeness import BLANK, NUMBER, cell_kind, is_filled
from linserve_core.errors import Notice, counted

TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totaal|合计|总计)( ?\(.*\))?:?", re.IGNORECASE
)
AVERAGE = re.compile(r"(average|mean|平均):?", re.IGNORECASE)

_MOST_NOTES = 50
# A footnote's mark, a heading such as "Source:", or seven words.
_PROSE = re.compile(r"[(\[#*©†].* |[^\d:]+(:( |$)|：)|(\S+\s+){6}\S")


def count_notes(rows: Sequence[Sequence[str]], width: int) -> int:
    """How many of a table's last rows, from the first note on, are no part of it.

    A row of data that is nearly blank must still be scored, so it takes evidence to be a note.
    """
    start = len(rows)
    while start > max(1, len(rows) - _MOST_NOTES) and _may_be_note(rows[start - 1], width):
        start -= 1
    if not any(map(is_filled, rows[start:])):
        return 0
    above = [row for row in rows[:start] if is_filled(row)]
    columns = [{cell_kind(row[i]) for row in above if i < len(row)} - {BLANK} for i in range(width)]
    first = len(rows)
    for index in reversed(range(start, len(rows))):
        if is_filled(row := rows[index]):
            kinds = list(map(cell_kind, row))
            if any(own in seen for own, seen in zip(kinds, columns, strict=False) if own != NUMBER):
                break
            if _is_note(row, kinds, columns, follows_gap=not is_filled(rows[index - 1])):
                first = index
    return len(rows) - first


def notes_notice(n_lines: int, first_line: int) -> Notice:
    """The warning that they were passed over. It quotes none, as they may name people."""
    what = counted(n_lines, "line")
    message = f"Passed over {what} of notes beneath the table, from line {first_line:,}."
    return Notice(code="footer_notes", message=message)


def _may_be_note(row: Sequence[str], width: int) -> bool:
    """Whether it is empty, or opens with a word and doesn't fill the table. Totals are rows."""
    filled = [cell.strip() for cell in row if cell.strip()]
    if not filled:
        return True
    is_word = cell_kind(filled[0]) not in (BLANK, NUMBER)
    if not is_word or TOTAL.fullmatch(filled[0]) or AVERAGE.fullmatch(filled[0]):
        return False
    return len(filled) <= max(1, width // 2) or len(row) < width or len(filled) > width


def _is_note(
    row: Sequence[str], kinds: list[str], columns: list[set[str]], *, follows_gap: bool
) -> bool:
    index, text = next((i, cell.strip()) for i, cell in enumerate(row) if cell.strip())
    if index >= len(columns) or any(columns[:index]):
        return follows_gap and " " in text and NUMBER not in kinds
    seen = columns[index]
    holds_prose = any(len(own.split()) > 2 or _PROSE.match(own) for own in seen)
    is_prose = bool(_PROSE.match(text)) and not holds_prose
    if len(columns) == 1:
        return is_prose and (follows_gap or seen == {NUMBER})
    if any(own == NUMBER and NUMBER in above for own, above in zip(kinds, columns, strict=False)):
        return is_prose and (follows_gap or len(row) != len(columns))
    stands_apart = follows_gap and (" " in text or len(row) < len(columns))
    return is_prose or stands_apart or seen == {NUMBER}
