"""A request's rows and options: from a raw body, or a multipart one."""

import re
from dataclasses import replace
from functools import lru_cache, partial

from fastapi import Request
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from linserve.api.bodies import Body
from linserve.api.context import query_options
from linserve.api.headers import header
from linserve.readers.archives import is_archive, unpack
from linserve.readers.json_rows import parse_document
from linserve.requests import Upload, parse_query
from linserve_core.errors import LinserveError
from linserve_core.options import Options, parse_options

_LARGEST_OBJECT = 10_000
_CHARSET = re.compile(r';\s*charset\s*=\s*"?([^\s";]+)')


async def receive_upload(
    request: Request, schema: type[Options], body: Body | None = None
) -> Upload[Options]:
    """A request's body, or the file in its form, with the options of its query and its form."""
    options = query_options(request, schema)  # First, so that a bad one costs no large body.
    media_type, charset = _content_type(header(request.scope, b"content-type"))
    body = body or Body(request)
    if media_type == "multipart/form-data":
        upload = await _from_form(request, body, options)
    else:
        upload = Upload(await body.whole(), media_type, "", options, charset)
    if is_archive(upload.body):
        upload = await body.unpacked(partial(_unpacked, upload))
    if body.reservation:
        await body.reserve(len(upload.body))
    return upload


def _unpacked(upload: Upload[Options], most_bytes: int) -> Upload[Options]:
    body, filename = unpack(upload.body, upload.filename, most_bytes)
    media_type = "" if "zip" in upload.media_type else upload.media_type
    return replace(upload, body=body, filename=filename, media_type=media_type)


async def _from_form(request: Request, body: Body, options: Options) -> Upload[Options]:
    advice = "Send one part that is a file, as curl -F file=@data.csv does."
    parser = MultiPartParser(request.headers, body.chunks(), max_files=1)
    parser.spool_max_size = 0  # Never spills, so that no row reaches the disk.
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError, LookupError):
        cause = f"The multipart body can't be read. {advice}"
        raise LinserveError("malformed_body", cause) from None
    try:
        fields = [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
        if fields:
            options = parse_query(type(options), [*request.query_params.multi_items(), *fields])
        file = next((part for _, part in form.multi_items() if isinstance(part, UploadFile)), None)
        if file is None:
            raise LinserveError("no_rows", f"The multipart body has no file. {advice}")
        content = file.file._file.getvalue()  # type: ignore[attr-defined]  # Without a copy.
    finally:
        await form.close()
    media_type, charset = _content_type(file.content_type)
    return Upload(content, media_type, file.filename or "", options, charset)


async def receive_object(request: Request, schema: type[Options]) -> Options:
    """A body that is a small JSON object, validated. An empty body is an empty object."""
    body = (await Body(request).whole()).strip() or b"{}"
    if len(body) > _LARGEST_OBJECT or body.startswith(b"["):
        raise LinserveError("malformed_body", "This call takes no rows, only a small JSON object.")
    return parse_options(schema, parse_document(body), strict=True)


@lru_cache(maxsize=32)
def _content_type(header: str | None) -> tuple[str, str | None]:
    """Its media type and its charset."""
    text = (header or "").lower()
    charset = _CHARSET.search(text)
    return text.partition(";")[0].strip(), charset[1] if charset else None
