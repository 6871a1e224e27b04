"""The client: a method for each thing that a server does."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, cast, overload

from linserve.client import answers
from linserve.client.connection import DEFAULT_URL, Connection, Progress, model_path
from linserve.client.errors import Error
from linserve.client.files import open_file
from linserve.client.payloads import Rows, as_fields, payload
from linserve.client.scores import CsvScores, Scoring

_LOG = logging.getLogger("linserve")


class Client:
    """Calls one server.

    Rows are a list of dictionaries or of lists, a numpy array, a pandas or polars frame, or a file
    or its path. Options are keywords with the API's names. `progress` is called with a share from
    0 to 1. Answers are the API's, as dictionaries.
    """

    def __init__(
        self, url: str = DEFAULT_URL, key: str | None = None, *, timeout: float | None = 3600
    ) -> None:
        """`timeout` is the seconds that one request may stay silent."""
        self._connection = Connection(url, key, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def train(
        self,
        name: str,
        rows: Rows | None = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> answers.Version:
        """Waits for the new version. Name a `target`, or give `labels`.

        One that looks broken is held back: its `live` is false, and a warning is logged.
        """
        return self._make_version(name, "train", rows, options, progress)

    def update(
        self, name: str, rows: Rows, *, progress: Progress | None = None, **options: Any
    ) -> answers.Version:
        """Waits for a new version that has also learnt these rows."""
        return self._make_version(name, "update", rows, options, progress)

    def import_json(self, name: str, export: Rows | bytes, **options: Any) -> answers.Version:
        """A JSON export, as bytes, a file or a dictionary, becomes a new version."""
        if isinstance(export, Mapping):
            export = json.dumps(export).encode()
        return self._make_version(name, "import", export, options, None)

    def compare(self, rows: Rows, **options: Any) -> answers.Comparison:
        return cast(answers.Comparison, self._post("/compare", rows, options))

    def predict(self, name: str, rows: Rows, **options: Any) -> answers.Predictions:
        """Like the four methods below, it sends many rows in batches, and takes `progress`."""
        return cast(answers.Predictions, self._score(name, "predict", rows, options))

    def predict_proba(self, name: str, rows: Rows, **options: Any) -> answers.Probabilities:
        return cast(answers.Probabilities, self._score(name, "predict_proba", rows, options))

    def explain(self, name: str, rows: Rows, **options: Any) -> answers.Explanations:
        """Write the option `class` as `class_`."""
        return cast(answers.Explanations, self._score(name, "explain", rows, options))

    def transform(self, name: str, rows: Rows, **options: Any) -> answers.Projections:
        return cast(answers.Projections, self._score(name, "transform", rows, options))

    def predict_csv(self, name: str, rows: Rows, **options: Any) -> CsvScores:
        """The predictions and probabilities as a file that is safe to open in a spreadsheet."""
        with self._scoring(name, "predict_proba", rows, options) as scoring:
            return scoring.as_csv()

    @overload
    def metrics(self, name: str, rows: None = None, **options: Any) -> answers.VersionMetrics: ...

    @overload
    def metrics(self, name: str, rows: Rows, **options: Any) -> answers.PostedMetrics: ...

    def metrics(self, name: str, rows: Rows | None = None, **options: Any) -> answers.Metrics:
        """Those measured at training, or on these labelled rows."""
        path = model_path(name, "metrics")
        answer = self._get(path, **options) if rows is None else self._post(path, rows, options)
        return cast(answers.Metrics, answer)

    def drift(self, name: str, rows: Rows, **options: Any) -> answers.Drift:
        return cast(answers.Drift, self._post(model_path(name, "drift"), rows, options))

    def match(self, name: str, rows: Rows, **options: Any) -> answers.Match:
        return cast(answers.Match, self._post(model_path(name, "match"), rows, options))

    def models(self) -> list[answers.Entry]:
        return list(self._get("/models")["models"])

    def versions(self, name: str) -> list[answers.Entry]:
        return list(self._get(model_path(name, "versions"))["versions"])

    def version(self, name: str, version: int | None = None) -> answers.Version:
        """The live one, unless another is named."""
        return cast(answers.Version, self._get(model_path(name), version=version))

    def promote(self, name: str, version: int) -> answers.Version:
        answer = self._connection.ask("PUT", model_path(name, "live"), json={"version": version})
        return cast(answers.Version, answer)

    def rollback(self, name: str) -> answers.Version:
        return cast(answers.Version, self._connection.ask("POST", model_path(name, "rollback")))

    def delete(self, name: str) -> None:
        """The model, with every version."""
        self._connection.send("DELETE", model_path(name))

    def delete_version(self, name: str, version: int) -> None:
        self._connection.send("DELETE", model_path(name, "versions", int(version)))

    def report(self, name: str, **options: Any) -> str:
        """The HTML page. Save it as UTF-8."""
        path = model_path(name, "report")
        return self._connection.send("GET", path, params=as_fields(options)).text

    def export(self, name: str, format: str = "json", version: int | None = None) -> bytes:
        params = as_fields({"format": format, "version": version})
        return self._connection.send("GET", model_path(name, "export"), params=params).content

    def _get(self, path: str, **options: Any) -> Any:
        return self._connection.ask("GET", path, params=as_fields(options))

    def _post(self, path: str, rows: Rows, options: dict[str, Any]) -> Any:
        with _opened(rows) as opened:
            return self._connection.ask("POST", path, **payload(opened, options))

    def _make_version(
        self, name: str, action: str, rows: Any, options: dict[str, Any], progress: Progress | None
    ) -> answers.Version:
        path = model_path(name, action)
        with _opened(rows) as opened:
            version = self._connection.run_job(path, progress, **payload(opened, options))
        if (promotion := version["promotion"]) and not promotion["promoted"]:
            number, reason = version["version"], promotion["reason"]
            _LOG.warning("Version %d of %r is stored, but not live. %s", number, name, reason)
        return cast(answers.Version, version)

    def _score(self, name: str, action: str, rows: Rows, options: dict[str, Any]) -> Any:
        with self._scoring(name, action, rows, options) as scoring:
            return scoring.as_json()

    @contextmanager
    def _scoring(
        self, name: str, action: str, rows: Rows, options: dict[str, Any]
    ) -> Iterator[Scoring]:
        progress = options.pop("progress", None)
        with _opened(rows) as opened:
            yield Scoring(self._connection, model_path(name, action), opened, options, progress)


@contextmanager
def _opened(rows: Any) -> Iterator[Any]:
    if (file := open_file(rows)) is None:
        if hasattr(rows, "toarray") or hasattr(rows, "column_names"):
            raise Error(
                "A sparse matrix or an Arrow table can't be sent. Make it an array or a frame."
            )
        yield rows if rows is None or hasattr(rows, "__getitem__") else list(rows)
        return
    with file.stream:
        yield file
