"""A request's options and rows, from its query string and its body."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Generic, Literal, TypeVar

import orjson
from pydantic import Field

from linserve.tables.options import ColumnOptions, IdOption, ReadOptions, TargetOption
from linserve.tables.readers.formats import detect_format, read_file, refuse_inapplicable
from linserve.tables.readers.json_rows import TABLE_KEYS, parse_document, read_document
from linserve.tables.spelling import grouped
from linserve.tables.table import Table
from linserve_core.labels import label_text
from linserve_core.options import (
    EvaluationOptions,
    FitOptions,
    Options,
    parse_options,
    refuse_option,
    refuse_unknown_options,
)
from linserve_core.records import Record

Query = Sequence[tuple[str, str]]


class NoOptions(Record):
    pass


class VersionOption(Record):
    version: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """The version to use. Default: the live one."""


class ExportOptions(VersionOption):
    format: Literal["joblib"] = "joblib"
    """The file's format."""


# Pydantic lists the fields of the last base first.
class TrainOptions(ReadOptions, EvaluationOptions, FitOptions, ColumnOptions):
    pass


class ScoreOptions(ReadOptions, IdOption, VersionOption):
    pass


class MetricsOptions(ReadOptions, TargetOption, VersionOption):
    pass


RowOptions = TypeVar("RowOptions", bound=ReadOptions)


@dataclass(frozen=True)
class Upload(Generic[RowOptions]):
    body: bytes
    media_type: str
    filename: str
    options: RowOptions
    """From the query string and any form fields. A JSON body may add more."""


def parse_query(schema: type[Options], query: Query) -> Options:
    """A list is a repeated parameter, and a mapping is JSON."""
    texts = grouped(query)
    refuse_unknown_options(list(texts), list(schema.model_fields))
    types = _json_types(schema)
    given = {name: _query_value(name, values, types[name]) for name, values in texts.items()}
    return parse_options(schema, given, strict=False)


def read_upload(
    upload: Upload[RowOptions],
    wanted_columns: Callable[[RowOptions], Sequence[str]],
) -> tuple[RowOptions, Table]:
    options, schema = upload.options, type(upload.options)
    format = detect_format(upload.body, upload.media_type, upload.filename)
    if format != "json":
        refuse_inapplicable(options, format)
        return options, read_file(upload.body, format, options, wanted_columns(options))

    document = parse_document(upload.body)
    if schema is ScoreOptions and (labelled := document.keys() & {"target", "labels"}):
        refuse_option(f"Scoring takes no `{labelled.pop()}`. Remove it, or post to …/metrics.")
    refuse_unknown_options(list(document), [*TABLE_KEYS, *schema.model_fields])
    in_body = {
        k: value for k, value in document.items() if k not in TABLE_KEYS and value is not None
    }
    in_query = options.model_dump(exclude_unset=True)
    if "version" in in_body:
        refuse_option("`version` goes in the query string, as ?version=2.")
    for name in in_query.keys() & in_body:
        # In a query string, the label 1 can only be text.
        if in_query[name] not in (in_body[name], label_text(in_body[name])):
            refuse_option(f"`{name}` differs between the query string and the body. Give it once.")
    options = parse_options(schema, in_query | in_body, strict=True)
    refuse_inapplicable(options, format)
    return options, read_document(document)


@cache
def _json_types(schema: type[Record]) -> dict[str, set[str]]:
    return {
        name: {choice["type"] for choice in field.get("anyOf", [field])}
        for name, field in schema.model_json_schema()["properties"].items()
    }


def _query_value(name: str, texts: list[str], types: set[str]) -> Any:
    if "object" in types and len(texts) == 1:
        try:
            return orjson.loads(texts[0])
        except orjson.JSONDecodeError:
            refuse_option(f'`{name}` must be JSON, such as {{"no": 0.9, "yes": 0.1}}.')
    if "array" in types:
        return texts
    if len(set(texts)) > 1:
        refuse_option(f"`{name}` is given more than once. Give it once.")
    return texts[0]
