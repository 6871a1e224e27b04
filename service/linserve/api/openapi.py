"""Describing routes that read their own query and body.

FastAPI's parsing would make a Python object of every cell, and takes one content type per route.
The descriptions here come from the same pydantic models that do the validating.
"""

from collections.abc import Callable
from functools import cache
from itertools import chain
from typing import Any

from fastapi import FastAPI
from fastapi.security import HTTPBearer

from linserve.api.problems import PROBLEM_JSON
from linserve.errors import Problem
from linserve.readers.formats import MEDIA_TYPES
from linserve.readers.options import FileOptions
from linserve_core.records import Record

FILE = {"type": "string", "format": "binary"}
# Only gives the page its Authorize button; AccessControl does the checking.
KEY = HTTPBearer(
    auto_error=False,
    scheme_name="Key",
    description="The key that `linserve key` prints. A server on loopback with no key needs none.",
)

_PUT_OFF: list[Callable[[], Any]] = []
_NOT_IN_JSON = {"version", *FileOptions.model_fields}
_PROBLEM = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/Problem"}}}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused; `detail` says why and what to do.", "content": _PROBLEM},
    "503": {
        "description": "The database, a training process, a source, the cluster or a site failed.",
        "content": _PROBLEM,
    },
    "507": {"description": "The database's disk is full.", "content": _PROBLEM},
}


def query_of(schema: type[Record]) -> dict[str, Any]:
    """The `openapi_extra` of a route whose query string holds these options."""
    return _later("parameters", lambda: [_parameter(*field) for field in _fields(schema).items()])


def upload_of(rows: type[Record], options: type[Record], example: object) -> dict[str, Any]:
    """The `openapi_extra` of a route that takes rows, as JSON or a file, and these options."""
    return query_of(options) | _later("requestBody", lambda: _body(rows, options, example))


def _body(rows: type[Record], options: type[Record], example: object) -> dict[str, Any]:
    fields = _fields(rows) | _fields(options)
    json_schema = {
        "type": "object",
        "required": [] if "source" in fields else ["rows"],
        "additionalProperties": False,
        "properties": {k: field for k, field in fields.items() if k not in _NOT_IN_JSON},
    }
    formats = "Delimited text, xlsx, xls, ods, Parquet, JSON Lines or JSON, maybe in gzip or zip."
    file = FILE | {"description": formats}
    form = {"type": "object", "required": ["file"], "properties": {"file": file}}
    content: dict[str, Any] = {
        "application/json": {"schema": json_schema, "example": example},
        "multipart/form-data": {"schema": form},
    }
    content |= {media: {"schema": FILE} for media in MEDIA_TYPES.values() if media not in content}
    description = (
        "JSON, or a file with its options as query parameters. "
        "To pick a file here, choose `multipart/form-data`."
    )
    return {"description": description, "required": True, "content": content}


def export_body() -> dict[str, Any]:
    """The `openapi_extra` of a route that takes a JSON export."""
    form = {"file": FILE | {"description": "The export."}}
    content = {
        "multipart/form-data": {"schema": {"type": "object", "properties": form}},
        "application/json": {"schema": {"type": "object"}},
    }
    description = "The file that `export?format=json` gives."
    return {"requestBody": {"description": description, "required": True, "content": content}}


def json_body_of(schema: type[Record], example: object) -> dict[str, Any]:
    """The `openapi_extra` of a route whose body is this record, as JSON."""

    def body() -> dict[str, Any]:
        fields = _inlined(schema.model_json_schema())
        content = {"application/json": {"schema": fields, "example": example}}
        return {"required": "required" in fields, "content": content}

    return _later("requestBody", body)


def complete_document(app: FastAPI) -> None:
    """Makes the app fill in the descriptions that were put off, when its document is first read."""
    generate = app.openapi

    @cache
    def completed() -> dict[str, Any]:
        document = generate()
        # FastAPI would list it under application/json.
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= problem.pop("$defs") | {"Problem": problem}
        for operation in chain.from_iterable(map(dict.values, document["paths"].values())):
            if (index := operation.pop("x-later-parameters", None)) is not None:
                parameters = operation.get("parameters", []) + _PUT_OFF[index]()
                operation["parameters"] = sorted(parameters, key=_most_needed_first)
            if (index := operation.pop("x-later-requestBody", None)) is not None:
                operation["requestBody"] = _PUT_OFF[index]()
        return document

    app.openapi = completed  # type: ignore[method-assign]


def _most_needed_first(parameter: dict[str, Any]) -> tuple[int, bool]:
    return ["path", "query", "header"].index(parameter["in"]), parameter["name"] != "target"


def _later(key: str, describe: Callable[[], Any]) -> dict[str, Any]:
    """Left until the document is asked for, since it would add a tenth to the server's start."""
    _PUT_OFF.append(describe)
    return {f"x-later-{key}": len(_PUT_OFF) - 1}


def _inlined(node: Any, definitions: dict[str, Any] | None = None) -> Any:
    """Pydantic's references point to definitions that the OpenAPI document doesn't hold."""
    definitions = node.pop("$defs", {}) if definitions is None else definitions
    if isinstance(node, list):
        return [_inlined(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inlined(definitions[node["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in node.items()}


def _fields(schema: type[Record]) -> dict[str, dict[str, Any]]:
    """Without null, which only stands for "not given", and without titles that repeat the name."""
    fields = {}
    for name, field in schema.model_json_schema()["properties"].items():
        description = " ".join(field.pop("description").split())
        del field["title"]
        choices = [choice for choice in field.get("anyOf", [field]) if choice["type"] != "null"]
        shape = choices[0] if len(choices) == 1 else {"anyOf": choices}
        fields[name] = shape | {"description": description}
    return fields


def _parameter(name: str, field: dict[str, Any]) -> dict[str, Any]:
    description = field.pop("description")
    choices = field.get("anyOf", [field.get("items", field)])
    has_mapping = any(choice.get("type") == "object" for choice in choices)
    if has_mapping:
        description += " A mapping goes as JSON."
    # A choice of types is typed as text, and would get no input box as anything else.
    schema: dict[str, Any] = {"type": "string"} if "anyOf" in field or has_mapping else field
    if "anyOf" in schema.get("items", ()):
        schema = field | {"items": {"type": "string"}}
    return {"name": name, "in": "query", "description": description, "schema": schema}
