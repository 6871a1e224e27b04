"""The formats that a version is exported in. The API, the page and the command line read this."""

from typing import NamedTuple


class ExportFormat(NamedTuple):
    title: str
    description: str
    writer: str | None
    """The function that makes the file, by name, so that listing the formats loads none of them.
    It is given the version with the request's options. None for the artifact as it is stored."""
    extra: str | None = None
    """The extra that the writer needs, which is named for its package."""
    media_type: str = "application/octet-stream"
    runs_apart: bool = False
    """Whether the writer runs in another process, so that the server never loads its packages."""
    options: tuple[str, ...] = ()
    """Those that only it takes."""


# By the file's suffix.
EXPORT_FORMATS = {
    "json": ExportFormat(
        "JSON",
        "the artifact as `import` takes it",
        "linserve.exports.json_file:write",
        media_type="application/json",
    ),
    "onnx": ExportFormat(
        "ONNX",
        "a graph for an ONNX runtime",
        "linserve.exports.onnx_file:write",
        extra="onnx",
        runs_apart=True,
    ),
    "sql": ExportFormat(
        "SQL",
        "one SELECT that scores a table in a database",
        "linserve.exports.sql.select:write",
        media_type="application/sql",
        runs_apart=True,
        options=("dialect", "table", "id_column"),
    ),
    "joblib": ExportFormat("joblib", "the artifact as it is stored", None),
}
