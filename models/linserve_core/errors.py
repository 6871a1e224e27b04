"""What is said to the user: errors, which stop the work, and notices, which come with it."""

import difflib
from collections.abc import Callable, Iterable, Sequence

from linserve_core.records import Record

LONGEST_QUOTE = 60
MOST_LISTED = 10


class LinserveError(ValueError):
    """A refusal: a stable `code`, and a `detail` that names the cause, place and remedy."""

    def __init__(
        self, code: str, detail: str, column: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(code, detail, column, row)
        self.code = code
        self.detail = detail
        self.column = column
        self.row = row

    def __str__(self) -> str:
        return self.detail


class Notice(Record):
    """Something to know about a result."""

    code: str
    """A stable name for this kind of warning, such as `separation`."""
    message: str
    """What happened, and what to do about it."""
    column: str | None = None
    """The column concerned, if there is one."""


def quote(value: object) -> str:
    """A user's name or value, cut short and escaped so that it is safe in a sentence."""
    if isinstance(value, str) and len(value) > LONGEST_QUOTE:
        value = value[:LONGEST_QUOTE] + "…"
    return repr(value)


def quote_some(values: Sequence[object]) -> str:
    listed = ", ".join(map(quote, values[:MOST_LISTED]))
    more = len(values) - MOST_LISTED
    return f"{listed} and {more:,} more" if more > 0 else listed


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:LONGEST_QUOTE], choices, n=1)
    return f" Did you mean {quote(close[0])}?" if close else ""


def notices_for(code: str, columns: Sequence[str], message: Callable[[str], str]) -> list[Notice]:
    """One for each of the first few columns and one for the rest, so wide data stays legible."""
    notices = [Notice(code=code, message=message(c), column=c) for c in columns[:MOST_LISTED]]
    if rest := columns[MOST_LISTED:]:
        notices.append(Notice(code=code, message=f"The same holds for {quote_some(rest)}."))
    return notices
