"""What a call can raise."""


class Error(Exception):
    """The base of the others. On its own, it is for what couldn't even be sent."""


class Unreachable(Error):
    """No answer came from the server."""


class ServerError(Error):
    """The server refused, or failed. As text it is the server's own sentence."""

    def __init__(
        self, status: int, code: str, detail: str, column: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(status, code, detail, column, row)
        self.status = status
        self.code = code
        self.detail = detail
        self.column = column
        self.row = row

    def __str__(self) -> str:
        return self.detail
