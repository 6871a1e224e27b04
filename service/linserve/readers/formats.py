"""Telling a body's format, and handing a file to its reader."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import PurePath

from linserve.readers.cells import Value
from linserve.readers.header import are_positional
from linserve.readers.json_rows import read_json_lines
from linserve.readers.namesakes import settle_namesakes
from linserve.readers.options import Expected, FileOptions, ReadOptions
from linserve.readers.signatures import refuse_binary, signed_format
from linserve.readers.table import WORKBOOKS, Format, Table
from linserve.readers.workbook import read_workbook
from linserve_core.errors import LinserveError, quote
from linserve_core.options import refuse_option

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
    "parquet": "application/vnd.apache.parquet",
    "jsonl": "application/x-ndjson",
}
_BY_MEDIA_TYPE: dict[str, Format] = {
    **{media_type: format for format, media_type in MEDIA_TYPES.items()},
    "text/tab-separated-values": "csv",
    "application/csv": "csv",
    "application/x-parquet": "parquet",
    "application/parquet": "parquet",
    "application/jsonl": "jsonl",
    "application/jsonlines": "jsonl",
    "application/x-jsonlines": "jsonl",
    "application/ndjson": "jsonl",
}
_BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
}
# What curl and browsers send when they don't know. On Windows, a CSV file is "ms-excel".
_SAYS_NOTHING = {
    "",
    "application/octet-stream",
    "application/x-www-form-urlencoded",
    "application/vnd.ms-excel",
    "text/plain",
}
_OPTION_FORMATS: dict[str, Sequence[Format]] = {
    "delimiter": ["csv"],
    "encoding": ["csv"],
    "header": ["csv", *WORKBOOKS],
    "sheet": WORKBOOKS,
}


def detect_format(body: bytes, media_type: str, filename: str) -> Format:
    """A body's format: by its first bytes, which can't be mislabelled, then its name or type."""
    if not body:
        raise LinserveError("no_rows", "The body is empty. Send rows as JSON, or a file.")
    if signed := signed_format(body):
        return signed
    if named := _BY_SUFFIX.get(PurePath(filename).suffix.lower()) or _BY_MEDIA_TYPE.get(media_type):
        return named
    if media_type not in _SAYS_NOTHING and not filename:
        raise LinserveError(
            "unsupported_format",
            f"The content type {quote(media_type)} can't be read. "
            f"Send one of: {', '.join(MEDIA_TYPES.values())}.",
        )
    start = body[:64].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
    return "json" if start.startswith((b"{", b"[")) else "csv"


def may_be_json(media_type: str, filename: str) -> bool:
    """Whether a body is worth trying as JSON, going by its headers alone."""
    return not filename and (media_type == MEDIA_TYPES["json"] or media_type in _SAYS_NOTHING)


def finish_table(table: Table, na_values: Sequence[Value] | None, expected: Expected) -> Table:
    """The steps that follow any reader, for posted rows, a source and a site's share alike."""
    return settle_namesakes(table, expected).adding_na_values(na_values)


def refuse_inapplicable(options: FileOptions, format: Format) -> None:
    """Refuses an option that is for another format, rather than pass over it in silence."""
    for name, applies_to in _OPTION_FORMATS.items():
        if getattr(options, name) is not None and format not in applies_to:
            refuse_option(
                f"`{name}` applies to {', '.join(applies_to)} files, and this is {format}."
            )


def read_file(body: bytes, format: Format, options: ReadOptions, expected: Expected) -> Table:
    """Hands a file to the reader of its format."""
    if format == "jsonl":
        return read_json_lines(body)
    # Imported here so that a process that only scores JSON never loads Arrow.
    if format == "parquet":
        from linserve.readers.parquet import read_parquet

        return read_parquet(body)
    if format == "csv":
        from linserve.readers.delimited import read_delimited

        if not options.encoding:
            refuse_binary(body)
        table = read_delimited(body, options, expected)
    else:
        with import_module(f"linserve.readers.{format}").open_workbook(body) as book:
            table = read_workbook(book, options, expected)
    # Named columns are taken by their order only if that was asked for.
    goes_in_order = options.header is False or are_positional(expected.names)
    return replace(table, is_bare=goes_in_order and not table.reading.header_line)
