"""Receiving a request's body, raw or multipart, within the size limit."""

import asyncio
from collections.abc import AsyncGenerator

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from linserve.api.context import query_options, services
from linserve.api.headers import header
from linserve.requests import RowOptions, Upload, parse_query
from linserve.tables.readers.json_rows import parse_document
from linserve_core.errors import LinserveError
from linserve_core.options import Options, parse_options

_LARGEST_OBJECT = 10_000
_SECONDS_OF_SILENCE = 20
# Copying a large body would hold up every other request.
_CHUNKS_JOINED_IN_PLACE = 16


async def receive_upload(request: Request, schema: type[RowOptions]) -> Upload[RowOptions]:
    options = query_options(request, schema)  # First, so that a bad one costs no large body.
    media_type = _media_type(header(request.scope, b"content-type"))
    if media_type != "multipart/form-data":
        return Upload(await receive_body(request), media_type, "", options)

    advice = "Send one part that is a file, as curl -F file=@data.csv does."
    chunks = _bounded(request)
    parser = MultiPartParser(request.headers, chunks, max_files=1)
    parser.spool_max_size = 0  # Never spills, so that no row reaches the disk.
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError, LookupError):
        raise LinserveError(
            "malformed_body", f"The multipart body can't be read. {advice}"
        ) from None
    try:
        fields = [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
        if fields:
            options = parse_query(schema, [*request.query_params.multi_items(), *fields])
        for _, part in form.multi_items():
            if isinstance(part, UploadFile):
                body = await part.read()
                return Upload(body, _media_type(part.content_type), part.filename or "", options)
    finally:
        await form.close()
    raise LinserveError("no_rows", f"The multipart body has no file. {advice}")


async def receive_object(request: Request, schema: type[Options]) -> Options:
    """A small JSON object. An empty body is an empty one."""
    body = (await receive_body(request)).strip() or b"{}"
    if len(body) > _LARGEST_OBJECT or body.startswith(b"["):
        raise LinserveError("malformed_body", "This call takes no rows, only a small JSON object.")
    return parse_options(schema, parse_document(body), strict=True)


async def receive_body(request: Request) -> bytes:
    parts = [chunk async for chunk in _bounded(request)]
    if len(parts) < _CHUNKS_JOINED_IN_PLACE:
        return b"".join(parts)
    return await asyncio.to_thread(b"".join, parts)


async def _bounded(request: Request) -> AsyncGenerator[bytes, None]:
    """Starlette's own limit answers in plain text, and says neither the limit nor the remedy."""
    max_mb = services(request).settings.max_body_mb
    allowance, has_more = max_mb * 2**20, True
    if int(header(request.scope, b"content-length") or 0) > allowance:
        raise _too_large(max_mb)
    while has_more:
        try:
            # A caller that has stalled would hold up a shutdown for ever.
            async with asyncio.timeout(_SECONDS_OF_SILENCE):
                message = await request.receive()
        except TimeoutError:
            detail = f"Nothing more of the body came for {_SECONDS_OF_SILENCE} seconds."
            raise LinserveError("body_stalled", detail) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk, has_more = message.get("body", b""), message.get("more_body", False)
        allowance -= len(chunk)
        if allowance < 0:
            raise _too_large(max_mb)
        yield chunk


def _too_large(max_mb: float) -> LinserveError:
    return LinserveError(
        "body_too_large",
        f"The body is over the limit of {max_mb:g} MB. Send fewer rows, or raise "
        "LINSERVE_MAX_BODY_MB.",
    )


def _media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].strip().lower()
