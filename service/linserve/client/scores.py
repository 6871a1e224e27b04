"""Scoring any number of rows, a batch at a time, as if in one call."""

from dataclasses import dataclass, field
from typing import Any

import httpx

from linserve.client.batches import batches
from linserve.client.connection import Connection, Progress
from linserve.client.errors import ServerError
from linserve.client.payloads import File, payload

_BYTES_PER_BATCH, _FEWEST_BYTES = 2**24, 2**10
_OF_EACH_ROW = ("ids", "predictions", "probabilities", "projections", "explanations")


@dataclass
class CsvScores:
    """What `Accept: text/csv` gives."""

    version: int = 0
    warnings: list[str] = field(default_factory=list)
    """Their codes."""
    _lines: list[str] = field(default_factory=list, repr=False)

    @property
    def content(self) -> bytes:
        """The file. It starts with a byte-order mark if it has anything beyond ASCII."""
        text = "".join(self._lines)
        return text.encode("ascii" if text.isascii() else "utf-8-sig")

    def add(self, response: httpx.Response) -> int:
        header, end, lines = response.content.decode("utf-8-sig").partition("\r\n")
        self._lines += [lines] if self._lines else [header + end, lines]
        self.version = int(response.headers["Linserve-Version"])
        codes = response.headers.get_list("Linserve-Warnings", split_commas=True)
        self.warnings = list(dict.fromkeys(self.warnings + codes))
        return sum(map(bool, lines.split("\r\n")))


@dataclass
class JsonScores:
    connection: Connection
    answer: Any = None
    version: int = 0

    def add(self, response: httpx.Response) -> int:
        part = self.connection.decoded(response)
        lists = [key for key in _OF_EACH_ROW if key in part]
        if self.answer is None:
            self.answer, self.version = part, part["version"]
        else:
            for key in lists:
                self.answer.setdefault(key, []).extend(part[key])
            self.answer["warnings"] += [
                warning for warning in part["warnings"] if warning not in self.answer["warnings"]
            ]
        return len(part[lists[-1]])


@dataclass(frozen=True)
class Scoring:
    connection: Connection
    path: str
    rows: Any
    options: dict[str, Any]
    progress: Progress | None

    def as_json(self) -> Any:
        scores = self._within_limit(as_csv=False)
        assert isinstance(scores, JsonScores)
        return scores.answer

    def as_csv(self) -> CsvScores:
        scores = self._within_limit(as_csv=True)
        assert isinstance(scores, CsvScores)
        return scores

    def _within_limit(self, *, as_csv: bool) -> CsvScores | JsonScores:
        """A server's limits are its own, so batches that are too large are made smaller."""
        size = _BYTES_PER_BATCH
        while True:
            scores = CsvScores() if as_csv else JsonScores(self.connection)
            try:
                self._fill(scores, size, "text/csv" if as_csv else "application/json")
            except ServerError as error:
                is_too_large = error.status == 413 or error.code == "limit_exceeded"
                if not is_too_large or (size := size // 8) < _FEWEST_BYTES:
                    raise
            else:
                return scores

    def _fill(self, scores: CsvScores | JsonScores, size: int, accept: str) -> None:
        n_rows = 0
        for batch, share in batches(self.rows, size, self._header_line):
            try:
                # One version answers throughout, whatever goes live meanwhile.
                n_rows += scores.add(self._post(batch, accept, scores.version))
            except ServerError as error:
                if not (n_rows and error.row):
                    raise
                row = n_rows + error.row
                detail = f"{error} That counts within a batch: of all the rows, it is row {row}."
                raise ServerError(error.status, error.code, detail, error.column, row) from None
            if self.progress:
                self.progress(share)

    def _header_line(self, start: File) -> int:
        answer = self.connection.decoded(self._post(start, "application/json"))
        return int(answer["input"]["header_line"])

    def _post(self, batch: Any, accept: str, version: int = 0) -> httpx.Response:
        request = payload(batch, self.options | ({"version": version} if version else {}))
        headers = request.pop("headers", {}) | {"Accept": accept}
        return self.connection.send("POST", self.path, headers=headers, **request)
