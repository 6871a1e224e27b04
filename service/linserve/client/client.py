"""The client: a method for each thing that a server does."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self, overload

from linserve.client import responses
from linserve.client.connection import DEFAULT_URL, Connection, Progress, model_path
from linserve.client.errors import Error
from linserve.client.files import open_file
from linserve.client.frames import as_records, is_frame, is_series, series_as_rows
from linserve.client.request_body import Rows, as_fields, request_arguments
from linserve.client.scores import BatchScorer, CsvScores, JsonScores, Scores

_LOG = logging.getLogger("linserve")


class Client:
    """Trains, scores and manages the models of one linserve server.

    Usage:

        import linserve

        with linserve.Client("http://localhost:8000") as client:
            version = client.train("plans", "examples/customers.csv", target="Churn")
            print(version["metrics"]["auc"])

            row = {"Plan": "Yearly", "Months": 40, "Bill": 60}
            assert client.predict("plans", row)["predictions"] == ["No"]

    Args:
        url: The server's address, with the prefix of any proxy.
        key: Its admin key, or for scoring alone its predict key. None if it has no key.
        timeout: The seconds that one request may stay silent. None waits for ever.

    The methods share these parameters:
        name: The model's name.
        rows: A list of dictionaries or of lists, one dictionary, a numpy array, a pandas or polars
            frame, or a file or its path. NaN and None are blanks.
        progress: For training and scoring, a function that is called with a share from 0 to 1.
        **options: The API's options, by their names there. The server's /docs describes them.

    They return the API's answers as dictionaries. They raise `ServerError` if the server refuses
    or fails, `Unreachable` if no answer comes, and `Error` for what can't be sent.
    """

    def __init__(
        self, url: str = DEFAULT_URL, key: str | None = None, *, timeout: float | None = 3600
    ) -> None:
        self._connection = Connection(url, key, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections. A `with` block does this as it ends."""
        self._connection.close()

    def train(
        self,
        name: str,
        rows: Rows | None = None,
        *,
        progress: Progress | None = None,
        exist_ok: bool = True,
        **options: Any,
    ) -> responses.Version:
        """Trains a new version, making the model if it is new, and waits for it.

        Args:
            name: The model's name.
            rows: The labelled rows. None with the option `source` or `federated`.
            progress: Called with the share that is done.
            exist_ok: False refuses a name that is taken, so that no live version is replaced.
            **options: `target` names the column of labels, or `labels` gives one for each row.
                Others include `kind`, `l2`, `ignore`, `folds` and `promote`.

        Returns:
            The version, with its metrics and warnings. One that looks broken is held back: its
            `live` is false, and the logger "linserve" gives the reason.
        """
        headers = {} if exist_ok else {"If-None-Match": "*"}
        return self._make_version(name, "train", rows, options, progress, headers)

    def update(
        self, name: str, rows: Rows, *, progress: Progress | None = None, **options: Any
    ) -> responses.Version:
        """Makes a new version that has also learnt these rows, and waits for it.

        Args:
            name: The model's name.
            rows: The new labelled rows alone.
            progress: Called with the share that is done.
            **options: Such as `version`, the one to start from, `weights` and `promote`.
        """
        return self._make_version(name, "update", rows, options, progress)

    def import_json(self, name: str, export: Rows | bytes, **options: Any) -> responses.Version:
        """Makes a new version from a JSON export, as of another server.

        Args:
            name: The model's name here.
            export: What `export` gave, as bytes, a file, its path or a dictionary.
            **options: `promote`, whether it goes live.
        """
        if isinstance(export, Mapping):
            export = json.dumps(export).encode()
        return self._make_version(name, "import", export, options, None)

    def preview(self, rows: Rows, **options: Any) -> responses.Preview:
        """Tells how training would read a table, and what it would take each column for.

        Args:
            rows: The table.
            **options: Such as `target`, `flexible` and `sheet`.
        """
        return self._post("/preview", rows, options)

    def compare(self, rows: Rows, **options: Any) -> responses.Comparison:
        """Cross-validates several kinds or option sets on the same folds. Nothing is stored.

        Args:
            rows: The labelled rows.
            **options: Those of `train`; `candidates`, such as `[{"l2": 10}, {"kind": "lda"}]`; and
                `rank_by`, the figure that picks the best.
        """
        return self._post("/compare", rows, options)

    def predict(self, name: str, rows: Rows, **options: Any) -> responses.Predictions:
        """Predicts each row's class. Many rows go in batches, which one version answers.

        Args:
            name: The model's name.
            rows: Rows with the model's columns.
            **options: Such as `version`, `threshold`, `top`, `id_column` and `progress`.
        """
        return self._score_json(name, "predict", rows, options)

    def predict_proba(self, name: str, rows: Rows, **options: Any) -> responses.Probabilities:
        """Gives each row's class and its probability of each of `classes`. See `predict`."""
        return self._score_json(name, "predict_proba", rows, options)

    def explain(self, name: str, rows: Rows, **options: Any) -> responses.Explanations:
        """Gives each column's contribution to each row's score.

        The parameters are those of `predict`, and `class_`, the class whose score is explained.
        """
        return self._score_json(name, "explain", rows, options)

    def transform(self, name: str, rows: Rows, **options: Any) -> responses.Projections:
        """Projects rows onto an LDA model's discriminants. See `predict`; there is no threshold."""
        return self._score_json(name, "transform", rows, options)

    def predict_csv(self, name: str, rows: Rows, **options: Any) -> CsvScores:
        """Gives the predictions and probabilities as CSV that is safe to open in a spreadsheet.

        The parameters are those of `predict`. The file's bytes are in the result's `content`.
        """
        return self._score(name, "predict_proba", rows, options, CsvScores)

    def explain_csv(self, name: str, rows: Rows, **options: Any) -> CsvScores:
        """Gives what `explain` does as CSV, with a column for each contribution."""
        return self._score(name, "explain", rows, options, CsvScores)

    @overload
    def metrics(self, name: str, rows: None = None, **options: Any) -> responses.VersionMetrics: ...

    @overload
    def metrics(self, name: str, rows: Rows, **options: Any) -> responses.PostedMetrics: ...

    def metrics(self, name: str, rows: Rows | None = None, **options: Any) -> responses.Metrics:
        """Gives a version's confusion matrix, AUC and other figures.

        Args:
            name: The model's name.
            rows: Labelled rows to measure it on. None gives the metrics from training.
            **options: Such as `version` and `threshold`; with rows, also `target` and `weights`.
        """
        path = model_path(name, "metrics")
        return self._get(path, **options) if rows is None else self._post(path, rows, options)

    def drift(self, name: str, rows: Rows, **options: Any) -> responses.Drift:
        """Measures how far each column, and the score, have moved from the training rows.

        Args:
            name: The model's name.
            rows: Recent rows, which need no labels.
            **options: Such as `version` and `weights`.
        """
        return self._post(model_path(name, "drift"), rows, options)

    def match(self, name: str, rows: Rows, **options: Any) -> responses.Match:
        """Pairs each treated row with a control of a like propensity score.

        Args:
            name: A model of two classes, whose positive one is "treated".
            rows: Labelled rows, treated and not.
            **options: Such as `outcome`, the column whose difference is wanted, and `caliper`.
        """
        return self._post(model_path(name, "match"), rows, options)

    def start_log(
        self, name: str, days: float, columns: Sequence[str] | None = None
    ) -> responses.LogState:
        """Starts to keep a model's predictions with their inputs, or changes for how long.

        Args:
            name: The model's name.
            days: How long each prediction is kept.
            columns: Columns to keep too, besides those that the model's versions use.
        """
        body: dict[str, Any] = {"days": days}
        if columns is not None:
            body["columns"] = [columns] if isinstance(columns, str) else list(columns)
        return self._connection.send_for_json("PUT", model_path(name, "log"), json=body)

    def stop_log(self, name: str) -> None:
        """Stops the log of the model `name`, and erases it with its outcomes."""
        self._connection.send("DELETE", model_path(name, "log"))

    def log(self, name: str, **options: Any) -> responses.LoggedRows:
        """Gives the logged rows with their outcomes, as the `rows` and `columns` of `train`.

        Args:
            name: The model's name.
            **options: `since` and `until`; and `details`, for each row's time and prediction.
        """
        return self._get(model_path(name, "log"), **options)

    def log_csv(self, name: str, **options: Any) -> bytes:
        """Gives what `log` does as a CSV file."""
        path, headers = model_path(name, "log"), {"Accept": "text/csv"}
        answer = self._connection.send("GET", path, params=as_fields(options), headers=headers)
        return answer.content

    def outcomes(self, name: str, rows: Rows, **options: Any) -> responses.Joined:
        """Joins true labels to the logged predictions, and counts those that matched.

        Args:
            name: The model's name.
            rows: Each row's ID and its label.
            **options: Such as `id_column`, `target` and `before`.
        """
        return self._post(model_path(name, "outcomes"), rows, options)

    def performance(self, name: str, **options: Any) -> responses.Performance:
        """Measures the logged predictions against their outcomes, and their drift, over time.

        Args:
            name: The model's name.
            **options: `since`, `until` and `by`; and `version`, to try one on the same rows.
        """
        return self._get(model_path(name, "performance"), **options)

    def models(self) -> list[responses.Entry]:
        """Lists the models, each with the main figures of one version."""
        return list(self._get("/models")["models"])

    def versions(self, name: str) -> list[responses.Entry]:
        """Lists the versions of the model `name`, each with its main figures."""
        return list(self._get(model_path(name, "versions"))["versions"])

    def version(self, name: str, version: int | None = None) -> responses.Version:
        """Describes a `version` of the model `name` in full. Default: the live one."""
        return self._get(model_path(name), version=version)

    def effects(self, name: str, version: int | None = None) -> responses.Effects:
        """Gives a `version`'s curves and pairs as points to plot, and a text's strongest words."""
        return self._get(model_path(name, "effects"), version=version)

    def thresholds(self, name: str, **options: Any) -> responses.Thresholds:
        """Prices a two-class version's thresholds, and names the cheapest.

        Args:
            name: The model's name.
            **options: `cost_fp` and `cost_fn`, the prices of a false alarm and a miss; `version`.
        """
        return self._get(model_path(name, "thresholds"), **options)

    def promote(self, name: str, version: int) -> responses.Version:
        """Makes this `version` of the model `name` live, and returns it."""
        path = model_path(name, "live")
        return self._connection.send_for_json("PUT", path, json={"version": version})

    def rollback(self, name: str, version: int | None = None) -> responses.Version:
        """Makes the version that was live before live again, and returns it.

        Args:
            name: The model's name.
            version: The one that is meant, as `history` names it. The call is then safe to repeat,
                and is refused if it would lead to another.
        """
        body = None if version is None else {"version": version}
        return self._connection.send_for_json("POST", model_path(name, "rollback"), json=body)

    def history(self, name: str) -> responses.History:
        """Lists what went live for the model `name`, and names the `previous` version."""
        return self._get(model_path(name, "history"))

    def delete(self, name: str) -> None:
        """Deletes the model `name`, with every version."""
        self._connection.send("DELETE", model_path(name))

    def delete_version(self, name: str, version: int) -> None:
        """Deletes one `version` of the model `name`. The live one is refused."""
        self._connection.send("DELETE", model_path(name, "versions", int(version)))

    def report(self, name: str, **options: Any) -> str:
        """Gives a version's report as one HTML page. Save it as UTF-8.

        Args:
            name: The model's name.
            **options: `version`; and `cost_fp` and `cost_fn`, which price the thresholds.
        """
        path = model_path(name, "report")
        return self._connection.send("GET", path, params=as_fields(options)).text

    def export(
        self, name: str, format: str = "json", version: int | None = None, **options: Any
    ) -> bytes:
        """Gives a version as a file that can be used without linserve.

        Args:
            name: The model's name.
            format: A key of `linserve.export_formats.EXPORT_FORMATS`, such as "onnx".
            version: Default: the live one.
            **options: For "sql", the `dialect`, the `table` and its `id_column`.
        """
        params = as_fields({"format": format, "version": version} | options)
        return self._connection.send("GET", model_path(name, "export"), params=params).content

    def _get(self, path: str, **options: Any) -> Any:
        return self._connection.send_for_json("GET", path, params=as_fields(options))

    def _post(self, path: str, rows: Rows, options: dict[str, Any]) -> Any:
        with _opened(rows) as opened:
            request = request_arguments(opened, options)
            return self._connection.send_for_json("POST", path, **request)

    def _make_version(
        self,
        name: str,
        action: str,
        rows: Any,
        options: dict[str, Any],
        progress: Progress | None,
        headers: Mapping[str, str] | None = None,
    ) -> responses.Version:
        path = model_path(name, action)
        with _opened(rows) as opened:
            request = request_arguments(opened, options)
            request["headers"] = {**request.get("headers", {}), **(headers or {})}
            version = self._connection.run_job(path, progress, **request)
        if (promotion := version["promotion"]) and not promotion["promoted"]:
            number, reason = version["version"], promotion["reason"]
            _LOG.warning("Version %d of %r is stored, but not live. %s", number, name, reason)
        return version

    def _score(
        self, name: str, action: str, rows: Rows, options: dict[str, Any], form: type[Scores]
    ) -> Scores:
        path, progress = model_path(name, action), options.pop("progress", None)
        with _opened((is_frame(rows) and as_records(rows)) or rows) as opened:
            return BatchScorer(self._connection, path, opened, options, progress).score(form)

    def _score_json(self, name: str, action: str, rows: Rows, options: dict[str, Any]) -> Any:
        return self._score(name, action, rows, options, JsonScores).answer


@contextmanager
def _opened(rows: Any) -> Iterator[Any]:
    if (file := open_file(rows)) is None:
        if hasattr(rows, "toarray") or hasattr(rows, "column_names"):
            raise Error(
                "A sparse matrix or an Arrow table can't be sent. Make it an array or a frame."
            )
        if is_series(rows):
            rows = series_as_rows(rows)
        yield rows if rows is None or hasattr(rows, "__getitem__") else list(rows)
        return
    with file.stream:
        yield file
