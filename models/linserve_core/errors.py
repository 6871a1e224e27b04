"""What is said to the user: errors, which stop the work, and notices, which come with it."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from linserve_core.records import OPTIONAL, Label, Record

LONGEST_QUOTE = 60
MOST_LISTED = 10


class Remedy(Record):
    """A way out of an error or a warning: an option to set, or a request to send.

    It is data, so that a command line can word it with its flag, and a page with its control.
    """

    goal: str
    """What it achieves, with no name from the API. It completes "To …"."""
    option: str | None = OPTIONAL
    """The option to set."""
    value: Label | None = OPTIONAL
    """The value to give it. Absent where that is the caller's to choose."""
    lists_column: bool | None = OPTIONAL
    """True if the option is a list, to which the error's or the warning's `column` is added."""
    request: str | None = OPTIONAL
    """In place of an option, what to send, such as `GET /models`."""

    def __str__(self) -> str:
        """In the words of the API."""
        if self.request:
            return f"To {self.goal}, send {self.request}."
        if self.lists_column:
            return f"To {self.goal}, list it in `{self.option}`."
        value = str(self.value).lower() if isinstance(self.value, bool) else quote(self.value)
        return f"To {self.goal}, set `{self.option}`{f' to {value}' * (self.value is not None)}."


IGNORE_COLUMN = Remedy(goal="leave the column out", option="ignore", lists_column=True)
AS_CATEGORY = Remedy(goal="learn the column as a category", option="categorical", lists_column=True)
AS_NUMBERS = Remedy(goal="learn the column as numbers", option="numeric", lists_column=True)
NAME_VERSION = Remedy(goal="name a version", option="version")


@dataclass(eq=False)
class LinserveError(ValueError):
    """A refusal, with a stable `code`. As text it is the cause and then the remedies."""

    code: str
    cause: str
    """What is wrong and where. It makes sense without the remedies."""
    column: str | None = None
    row: int | None = None
    option: str | None = None
    """The option at fault."""
    remedies: Sequence[Remedy] = ()

    def __post_init__(self) -> None:
        # Another process makes the error again from these, so keywords must be among them.
        self.args = self.code, self.cause, self.column, self.row, self.option, self.remedies

    @property
    def detail(self) -> str:
        return " ".join([self.cause, *map(str, self.remedies)])

    def __str__(self) -> str:
        return self.detail

    def as_notice(self, code: str) -> "Notice":
        """For work that goes on without the part that was refused."""
        return Notice(code=code, message=self.cause, column=self.column).offering(*self.remedies)


class Notice(Record):
    """Something to know about a result."""

    code: str
    """A stable name for this kind of warning, such as `separation`."""
    message: str
    """What happened, and what to do about it."""
    column: str | None = None
    """The column concerned, if there is one."""
    cause: str | None = OPTIONAL
    """Beside `remedies`: the message without them."""
    remedies: list[Remedy] | None = OPTIONAL
    """The ways out that the message ends with, as data."""

    def offering(self, *remedies: Remedy) -> Self:
        """This notice, with the remedies as data and also in words at the end of its message."""
        message = " ".join([self.message, *map(str, remedies)])
        offer = {"message": message, "cause": self.message, "remedies": list(remedies)}
        return self.model_copy(update=offer) if remedies else self

    def prefixed(self, start: str) -> Self:
        """This notice, with words before it that say where it arose."""
        cause = self.cause and start + self.cause
        return self.model_copy(update={"message": start + self.message, "cause": cause})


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


def notices_for(
    code: str, columns: Sequence[str], message: Callable[[str], str], *remedies: Remedy
) -> list[Notice]:
    """One for each of the first few columns and one for the rest, so wide data stays legible."""
    first = columns[:MOST_LISTED]
    notices = [Notice(code=code, message=message(c), column=c).offering(*remedies) for c in first]
    if rest := columns[MOST_LISTED:]:
        notices.append(Notice(code=code, message=f"The same holds for {quote_some(rest)}."))
    return notices
