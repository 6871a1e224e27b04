"""What a call can raise."""

from collections.abc import Sequence
from dataclasses import dataclass

from linserve.client.responses import Remedy


class Error(Exception):
    """The base of the others. On its own, it is for what couldn't even be sent."""


class Unreachable(Error):
    """No answer came from the server."""


@dataclass(eq=False)
class ServerError(Error):
    """The server refused, or failed. As text it is the server's own sentence, `detail`."""

    status: int
    code: str
    detail: str
    column: str | None = None
    row: int | None = None
    option: str | None = None
    """The option at fault."""
    cause: str | None = None
    """Beside `remedies`: the detail without them, for a program that words them itself."""
    remedies: Sequence[Remedy] = ()

    def __post_init__(self) -> None:
        # Pickle calls the class with these, even where they were given as keywords.
        self.args = self.status, self.code, self.detail

    def __str__(self) -> str:
        return self.detail
