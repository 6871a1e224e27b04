"""Scoring any number of rows, a batch at a time, as if in one call."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import httpx

from linserve.client.batches import batches, can_be_split
from linserve.client.connection import Connection, Progress, parse_json
from linserve.client.errors import Error, ServerError
from linserve.client.files import File
from linserve.client.request_body import request_arguments

# A file goes whole if a server may take it, since any cell can settle how the others are read.
_LARGEST_WHOLE_FILE = 2**28
_BYTES_PER_BATCH, _FEWEST_BYTES = 2**24, 2**10
_SCORES = ("predictions", "probabilities", "projections", "explanations", "top")


@dataclass
class CsvScores:
    """Scores as a CSV file, with the version that gave them."""

    media_type = "text/csv"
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
        """Appends a batch's scores, and returns how many rows it had."""
        header, end, lines = response.content.decode("utf-8-sig").partition("\r\n")
        if self._lines and self._lines[0] != header + end:
            raise Error("Only some of the rows have the ID column. Give it to all, or to none.")
        self._lines += [lines] if self._lines else [header + end, lines]
        self.version = int(response.headers["Linserve-Version"])
        codes = response.headers.get_list("Linserve-Warnings", split_commas=True)
        self.warnings = list(dict.fromkeys(self.warnings + codes))
        return sum(map(bool, lines.split("\r\n")))


@dataclass
class JsonScores:
    """The JSON answers of the batches, joined into one."""

    media_type = "application/json"
    answer: Any = None
    version: int = 0

    def add(self, response: httpx.Response) -> int:
        part = parse_json(response)
        lists = [key for key in _SCORES if key in part]
        n_rows, whole = len(part[lists[0]]), self.answer
        if whole is None:
            self.answer, self.version = part, part["version"]
            return n_rows
        if "gaps" in part:
            start = len(whole[lists[0]]) + len(whole.setdefault("gaps", []))
            whole["gaps"] += [start + gap for gap in part["gaps"]]
        if "ids" in whole or "ids" in part:
            whole["id_column"] = whole.get("id_column") or part.get("id_column")
            whole.setdefault("ids", [None] * len(whole[lists[0]])).extend(
                part.get("ids", [None] * n_rows)
            )
        for key in lists:
            whole[key] += part[key]
        whole["warnings"] += [own for own in part["warnings"] if own not in whole["warnings"]]
        if "input" in whole and "input" in part:
            whole["input"]["empty_rows"] += part["input"]["empty_rows"]
        return n_rows


Scores = TypeVar("Scores", CsvScores, JsonScores)


@dataclass(frozen=True)
class BatchScorer:
    """Posts one call's rows in batches that the server takes, and joins the scores."""

    connection: Connection
    path: str
    rows: Any
    options: dict[str, Any]
    progress: Progress | None

    def score(self, form: type[Scores]) -> Scores:
        """A server's limits are its own, so batches that are too large are made smaller."""
        is_whole = isinstance(self.rows, File) and self.rows.size <= _LARGEST_WHOLE_FILE
        size = _LARGEST_WHOLE_FILE if is_whole else _BYTES_PER_BATCH
        while True:
            try:
                return self._in_batches(form(), size)
            except ServerError as error:
                is_too_large = error.status == 413 or error.code == "limit_exceeded"
                size = min(size, self.rows.size if isinstance(self.rows, File) else size) // 8
                if not (is_too_large and size >= _FEWEST_BYTES and can_be_split(self.rows)):
                    raise

    def _in_batches(self, scores: Scores, size: int) -> Scores:
        n_rows, read_as = 0, dict[str, str]()
        for batch, share in batches(self.rows, size, self._header_line):
            try:
                # One version answers throughout, whatever goes live meanwhile.
                response = self._post(batch, scores.media_type, scores.version)
            except ServerError as error:
                if not (n_rows and error.row):
                    raise
                row = n_rows + error.row
                note = f" That counts within a batch: of all the rows, it is row {row}."
                cause = error.cause and error.cause + note
                raise replace(error, detail=error.detail + note, cause=cause, row=row) from None
            if batch is not self.rows:
                _check_same_reading(read_as, batch, response)
            n_rows += scores.add(response)
            if self.progress:
                self.progress(share)
        return scores

    def _header_line(self, start: File) -> int:
        # These rows are scored again in their batch, and must be logged only then.
        unlogged = {} if self.path.endswith("/transform") else {"log": False}
        trial = replace(self, options=self.options | unlogged)
        reading = parse_json(trial._post(start, JsonScores.media_type))["input"]
        return int(reading.get("last_header_line") or reading["header_line"] or 0)

    def _post(self, batch: Any, accept: str, version: int = 0) -> httpx.Response:
        request = request_arguments(batch, self.options | ({"version": version} if version else {}))
        headers = request.pop("headers", {}) | {"Accept": accept}
        return self.connection.send("POST", self.path, headers=headers, **request)


def _check_same_reading(before: dict[str, str], batch: Any, response: httpx.Response) -> None:
    """Refuses batches that the server read with different decimal marks or encodings."""
    found = {name: response.headers.get(f"Linserve-{name}") for name in ("decimal", "encoding")}
    if found["encoding"] and batch.stream.getvalue().isascii():
        del found["encoding"]
    for option, own in found.items():
        if own and before.setdefault(option, own) != own:
            raise Error(
                f"The rows went in batches, and one was read with the {option} {before[option]}, "
                f"but another with {own}. Say which is right, as the option `{option}`."
            )
