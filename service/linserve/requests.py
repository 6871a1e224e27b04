"""A request's options and rows, from its query string and its body."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from typing import Annotated, Any, Generic, Literal, TypeVar

import orjson
from pydantic import BeforeValidator, Field

from linserve.export_formats import EXPORT_FORMATS
from linserve.readers.encodings import is_text_encoding
from linserve.readers.formats import detect_format, finish_table, read_file, refuse_inapplicable
from linserve.readers.json_rows import TABLE_KEYS, parse_document, read_document
from linserve.readers.options import (
    Expected,
    FeatureOptions,
    IdOption,
    ReadOptions,
    SegmentOption,
    TargetOption,
    WeightsOption,
)
from linserve.readers.spelling import grouped
from linserve.readers.table import Format, Table
from linserve.schema.column_typing.overrides import TypingOptions
from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, did_you_mean, quote
from linserve_core.limits import MAX_CLASSES, MAX_WEIGHT
from linserve_core.options import (
    Criterion,
    EvaluationOptions,
    FitOptions,
    Options,
    Share,
    option_names,
    parse_options,
    refuse_option,
    refuse_unknown_options,
)
from linserve_core.records import OPTIONAL, Label, Record

VersionNumber = Annotated[int, Field(ge=1, lt=2**31)]
Cost = Annotated[float, Field(gt=0, le=MAX_WEIGHT)]
Moment = Annotated[datetime, BeforeValidator(lambda given: _moment(given))]
ColumnTypes = dict[str, Literal["number"] | Annotated[list[Label], Field(min_length=1)]]
ReadTable = Callable[[ReadOptions, Expected], Table]
Query = Sequence[tuple[str, str]]

# Options that say nothing of the model, and so pass to no other version.
OF_ONE_REQUEST = {"like", "source", "federated", "sites", "schema", "promote", "promote_by"}
_IN_PLACE_OF_ROWS = "source", "federated"

# Of UTF-8 and UTF-16, which are then detected. That of UTF-32 starts alike.
_BYTE_ORDER_MARK = re.compile(rb"\xef\xbb\xbf|\xfe\xff|\xff\xfe(?!\0\0)")
_ZONE_AFTER_SPACE = re.compile(r"(:[\d.]+) ")
_LIST_OF_NUMBERS = re.compile(r"\[[-+\d.eE,\s]*]")


class NoOptions(Record):
    """The options of a call that takes none."""


class VersionOption(Record):
    version: VersionNumber | None = None
    """The version to use. Default: the live one."""


class ExportChoices(VersionOption):
    dialect: Literal["postgres", "sqlite", "duckdb", "mysql", "bigquery", "snowflake"] | None = None
    """SQL: the database that is to run it. Default `postgres`."""
    table: Annotated[str, Field(min_length=1, max_length=1_000)] | None = None
    """SQL: the table to score, such as `customers` or `sales.customers`. Default: the model's
    name."""
    id_column: Annotated[str, Field(min_length=1, max_length=1_000)] | None = None
    """SQL: the table's column to give beside the scores. Default: the model's ID column."""


class ExportOptions(ExportChoices):
    format: Literal[*EXPORT_FORMATS] = Field(  # type: ignore[valid-type]
        default="joblib",
        description=" ".join(f"`{name}` is {f.description}." for name, f in EXPORT_FORMATS.items()),
    )


class ReportOptions(VersionOption):
    cost_fp: Cost | None = None
    """With two classes, the price of a false alarm. Default: that of the version's `threshold`, if
    costs chose it, or else 1."""

    cost_fn: Cost | None = None
    """The same for a miss."""


class ImportOptions(Record):
    promote: bool | None = None
    """Whether the new version goes live. Unset, it does unless the evidence shows it to be broken
    and the live one sound."""


class PreviewOptions(ReadOptions):
    target: str | None = None
    """The column that will hold the labels, if it is known. It can sway the others' types."""
    flexible: bool | None = None
    """Whether to type the columns for a flexible fit, which learns dates and text."""


class PromoteOptions(Record):
    promote: bool | Literal["if_better"] | None = None
    """Whether the new version goes live. Unset, it does unless the evidence shows it to be broken
    and the live one sound. With `if_better` it does only if it clearly beats the live one, on
    posted rows that neither has learnt."""
    promote_by: Criterion | None = None
    """The figure that `if_better` compares. Default `auc`."""


# Pydantic lists the fields of the last base first.
class LearnOptions(ReadOptions, EvaluationOptions, TypingOptions):
    @property
    def sets_rows_aside(self) -> bool:
        """For the metrics or for tuning."""
        return self.folds != 0 or bool(self.tuned)

    @property
    def may_infer_groups(self) -> bool:
        """Whether copies, or rows that share an ID, are to be looked for and kept in one fold."""
        return self.sets_rows_aside and not self.group_by

    @property
    def n_folds(self) -> int:
        """How many folds rows that lie elsewhere are dealt into. A holdout is one of two."""
        return 2 if self.holdout else self.folds or 1


class SourceOption(Record):
    source: Annotated[str, Field(min_length=1)] | None = OPTIONAL
    """In place of rows: a Parquet or CSV file, or a folder of them, of any size, as a path under
    the server's LINSERVE_SOURCE_ROOT."""


class FederationOptions(Record):
    federated: Annotated[str, Field(min_length=1)] | None = OPTIONAL
    """In place of rows: a share of the server's LINSERVE_FEDERATION. Its sites fit one model
    together, and no row leaves its site."""
    sites: list[str] | None = OPTIONAL
    """With `federated`, the sites that take part. Default: the share's, in this server's file."""
    column_types: ColumnTypes | None = Field(None, alias="schema", exclude_if=operator.not_)
    """With `federated`, the columns to learn from and the target: each `number`, or the list of
    its levels, as in {"age": "number", "sex": ["f", "m"], "relapse": ["no", "yes"]}."""


class LikeOption(Record):
    like: Literal["live"] | VersionNumber | None = OPTIONAL
    """Start from the options and column types of the live version, or of the one with this number.
    Other options override those, and lists of columns add to them."""


class TrainOptions(FederationOptions, SourceOption, PromoteOptions, LearnOptions, LikeOption):
    """The options of training."""


class UpdateOptions(ReadOptions, ImportOptions, WeightsOption, TargetOption):
    version: VersionNumber | None = None
    """The version to start from. Default: the one that is live when the batch's turn comes."""


class MatchOptions(ReadOptions, IdOption, TargetOption, VersionOption):
    outcome: str | None = None
    """A column of numbers, or of two words such as yes and no, whose matched difference is wanted.
    It must not be one of the model's features."""

    caliper: Annotated[float, Field(gt=0, le=1)] | None = None
    """The widest gap in probability within a pair. A treated row with no control that near stays
    unpaired. Default: none."""


class CandidateOptions(FitOptions, FeatureOptions):
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None


class CandidatesOption(Record):
    candidates: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=20)] | None = None
    """The option sets to compare, such as [{"l2": 10}, {"kind": "lda"}]. Each may have a `name`,
    any option of fitting, and `features`, `ignore`, `categorical` or `numeric`. Options given
    beside `candidates` apply to them all. Default: the kinds that suit the data."""
    rank_by: Criterion | None = None
    """The figure that picks the best candidate. Default `auc`."""


class CompareOptions(LearnOptions, CandidatesOption):
    """The options of comparing candidates."""


class ThresholdOptions(VersionOption):
    threshold: Share | None = None
    """With two classes, the least probability predicted as positive, for this request only.
    Default: the version's own."""


class TransformOptions(ReadOptions, IdOption, VersionOption):
    """The options of projecting rows."""


class PredictOptions(TransformOptions, ThresholdOptions):
    log: bool | None = None
    """False keeps these rows out of the model's prediction log, as for a trial."""


class ScoreOptions(PredictOptions):
    top: Annotated[int, Field(ge=1, le=MAX_CLASSES)] | None = None
    """Also give each row's likeliest classes, this many, with their probabilities."""


class ExplainOptions(PredictOptions):
    label: Label | None = Field(default=None, alias="class")
    """The class whose score is explained. Default: the positive one of two classes, or else each
    row's prediction."""


class DriftOptions(ReadOptions, WeightsOption, VersionOption):
    """The options of measuring drift."""


class MetricsOptions(ReadOptions, SegmentOption, WeightsOption, TargetOption, ThresholdOptions):
    """The options of measuring a version on labelled rows."""


class LogOptions(Record):
    days: Annotated[float, Field(gt=0, le=3_660)]
    """How long each prediction is kept."""
    columns: Annotated[list[str], Field(max_length=1_000)] | None = None
    """Columns to keep too, if they are sent, besides those that the model's versions use. Default:
    those that are kept already."""


class SpanOptions(Record):
    since: Moment | None = None
    """Only the predictions from this time on, such as `2027-01-31` or `2027-01-31T09:00Z`. With no
    zone it is in UTC."""
    until: Moment | None = None
    """Only those before this time."""


class LoggedRowsOptions(SpanOptions):
    details: bool | None = None
    """Also give each row's time, version, prediction and probabilities, which a training must not
    learn from."""


class PerformanceOptions(SpanOptions):
    by: Literal["hour", "day", "week", "month"] = "week"
    """The length of a period, in UTC. Weeks start on Monday."""
    version: VersionNumber | None = None
    """Score the logged rows again with this version, and compare it with what was served."""


class OutcomeOptions(ReadOptions, TargetOption):
    id_column: str | None = None
    """The column that holds the predictions' IDs. Default: the model's ID column, or `id`."""
    before: Moment | None = None
    """When the outcomes came about, such as `2027-01-31`. Each joins its ID's latest prediction
    before then. Default: now."""


RowOptions = TypeVar("RowOptions", bound=ReadOptions)


@dataclass(slots=True)
class Upload(Generic[Options]):
    body: bytes
    media_type: str
    filename: str
    options: Options
    """From the query string and any form fields. A JSON body may add more."""
    charset: str | None = None
    """From the content type."""


def parse_query(schema: type[Options], query: Query) -> Options:
    """A list is a repeated parameter, and a mapping is JSON."""
    texts = grouped(query)
    refuse_unknown_options(list(texts), option_names(schema))
    types = _json_types(schema)
    given = {name: _query_value(name, values, types[name]) for name, values in texts.items()}
    return parse_options(schema, given, strict=False)


def read_upload(upload: Upload[RowOptions], expected: Expected) -> tuple[RowOptions, Table]:
    """The options, to which a JSON body may add, and the rows."""
    options, read = open_upload(upload)
    return options, read(options, expected)


def open_upload(upload: Upload[RowOptions]) -> tuple[RowOptions, ReadTable]:
    """The options, and what reads the rows, given options and columns that they should have."""
    options, schema = upload.options, type(upload.options)
    body = upload.body or (b"{}" if _in_place_of_rows(options) else b"")
    format = detect_format(body, upload.media_type if upload.body else "", upload.filename)
    if format != "json":
        _refuse_rows_beside_source(options)
        refuse_inapplicable(options, format)
        return options, partial(_read, partial(_read_file, upload, format))

    document = parse_document(body)
    known = [*TABLE_KEYS, *option_names(schema)]
    unknown = [key for key in document if key not in known]
    needs_no_rows = document.keys() & _IN_PLACE_OF_ROWS or _in_place_of_rows(options)
    if not needs_no_rows and "rows" not in document and unknown:
        raise LinserveError(
            "unknown_option",
            f"The body has {quote(unknown[0])} and no `rows`.{did_you_mean(unknown[0], known)} "
            'Send a list of rows, even of one, as {"rows": [{"age": 41}]}.',
        )
    if issubclass(schema, TransformOptions) and (
        labelled := document.keys() & {"target", "labels"}
    ):
        refuse_option(f"Scoring takes no `{labelled.pop()}`. Remove it, or post to …/metrics.")
    refuse_unknown_options(list(document), known)
    in_body = {k: own for k, own in document.items() if k not in TABLE_KEYS and own is not None}
    in_query = options.model_dump(exclude_unset=True)
    if "version" in in_body:
        refuse_option("`version` goes in the query string, as ?version=2.")
    for name in in_query.keys() & in_body:
        # In a query string, the label 1 can only be text.
        if in_query[name] not in (in_body[name], label_text(in_body[name])):
            refuse_option(
                f"The JSON itself gives `{name}` another value. It differs between the query "
                "string and the body. Give it once."
            )
    # A null is no value, but it does undo what `like` would bring.
    nulls = dict.fromkeys(document.keys() - TABLE_KEYS)
    options = parse_options(schema, nulls | in_query | in_body, strict=True)
    if document.keys() & TABLE_KEYS:
        _refuse_rows_beside_source(options)
        refuse_inapplicable(options, format)
    return options, partial(_read, lambda *_: read_document(document))


def _read(reader: ReadTable, options: ReadOptions, expected: Expected) -> Table:
    return finish_table(reader(options, expected), options.na_values, expected)


def _read_file(
    upload: Upload[Any], format: Format, options: ReadOptions, expected: Expected
) -> Table:
    # The charset is of this body alone, so it is kept out of the options that a version stores.
    # Libraries add one of their own accord, so a byte-order mark outweighs it.
    is_open = format == "csv" and not (options.encoding or _BYTE_ORDER_MARK.match(upload.body))
    if is_open and upload.charset not in (None, "binary"):
        if not is_text_encoding(upload.charset or ""):
            cause = f"The content type's charset, {quote(upload.charset)}, is no text encoding."
            raise LinserveError("unsupported_format", cause)
        options = options.model_copy(update={"encoding": upload.charset})
    return read_file(upload.body, format, options, expected)


def _refuse_rows_beside_source(options: Record) -> None:
    if name := _in_place_of_rows(options):
        refuse_option(f"`{name}` takes the place of rows, so send one or the other.")


def _in_place_of_rows(options: Record) -> str | None:
    return next((name for name in _IN_PLACE_OF_ROWS if getattr(options, name, None)), None)


@cache
def _json_types(schema: type[Record]) -> dict[str, set[str]]:
    """The types that each option may have, such as "number" or "array of string"."""
    return {
        name: {
            f"array of {choice['items'].get('type', 'string')}"
            if "items" in choice
            else choice["type"]
            for choice in field.get("anyOf", [field])
        }
        for name, field in schema.model_json_schema()["properties"].items()
    }


def _query_value(name: str, texts: list[str], types: set[str]) -> Any:
    if "array of array" in types:
        parsed = [_from_json(name, text) for text in texts]
        is_nested = (
            len(parsed) == 1
            and isinstance(parsed[0], list)
            and all(isinstance(own, list) for own in parsed[0])
        )
        return parsed[0] if is_nested else parsed
    if "array of object" in types:
        parsed = [_from_json(name, text) for text in texts]
        return [item for part in parsed for item in (part if isinstance(part, list) else [part])]
    if "array of string" in types or ("array of number" in types and len(texts) > 1):
        return texts
    if len(set(texts)) > 1:
        refuse_option(f"`{name}` is given more than once. Give it once.")
    text = texts[0].strip()
    is_mapping = "object" in types and text.startswith("{")
    is_list = "array of number" in types and _LIST_OF_NUMBERS.fullmatch(text)
    return _from_json(name, text) if is_mapping or is_list else texts[0]


def _moment(given: object) -> datetime:
    """Pydantic would take 20270131 for Unix time. A + in a query string arrives as a space."""
    try:
        moment = datetime.fromisoformat(_ZONE_AFTER_SPACE.sub(r"\1+", str(given).strip()))
    except ValueError:
        raise ValueError("It should be a time such as 2027-01-31 or 2027-01-31T09:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _from_json(name: str, text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        example = '["a", "b"]' if name == "interactions" else '{"key": 0.9}'
        refuse_option(f"`{name}` is not valid JSON. Write it as in {example}.")
