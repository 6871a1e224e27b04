"""Receiving a request's bytes, within the size limit and a limit on silence."""

import asyncio
import zlib
from collections.abc import AsyncGenerator

from fastapi import Request

from linserve.api.context import services
from linserve.api.headers import header
from linserve.api.problems import hung_up
from linserve.readers.archives import decompress
from linserve_core.errors import LinserveError

_SECONDS_OF_SILENCE = 20
# Copying a large body would hold up every other request.
_CHUNKS_JOINED_IN_PLACE = 16
_BYTES_AT_ONCE = 2**18
_CODINGS, _OTHER_CODINGS = {"gzip", "x-gzip", "deflate"}, {"br", "zstd", "compress"}


async def joined(chunks: list[bytes]) -> bytes:
    """The chunks as one body. Many are joined in a thread."""
    if len(chunks) < _CHUNKS_JOINED_IN_PLACE:
        return b"".join(chunks)
    return await asyncio.to_thread(b"".join, chunks)


class Body:
    """A request's body, whole or in chunks, with any Content-Encoding undone.

    It keeps the size limit itself, since Starlette's answers in plain text, and says neither the
    limit nor the remedy.
    """

    def __init__(self, request: Request, max_mb: float | None = None) -> None:
        self._receive = request.receive
        self._max_mb = max_mb or services(request).settings.max_body_mb
        self.most_bytes = self._allowance = int(self._max_mb * 2**20)
        self._coding = header(request.scope, b"content-encoding").lower()
        self._has_more, self._has_stalled = True, False
        if int(header(request.scope, b"content-length") or 0) > self._allowance:
            raise self._too_large()

    async def whole(self) -> bytes:
        parts = []
        while self._has_more:
            parts.append(await self._next())
        body = parts[0] if len(parts) == 1 else await joined(parts)
        return await asyncio.to_thread(self._decoded, body) if self._coding and body else body

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        if self._coding:
            body = await self.whole()
            for start in range(0, len(body), _BYTES_AT_ONCE):
                yield body[start : start + _BYTES_AT_ONCE]
                await asyncio.sleep(0)
        while self._has_more:
            yield await self._next()

    async def _next(self) -> bytes:
        # A caller that has stalled would hold up a shutdown for ever. This is asyncio.timeout by
        # hand, since that would add a tenth to the time of a small request.
        task = asyncio.current_task()
        assert task
        timer = task.get_loop().call_later(_SECONDS_OF_SILENCE, self._give_up, task)
        try:
            message = await self._receive()
        except asyncio.CancelledError:
            if not self._has_stalled or task.uncancel():
                raise
            detail = f"Nothing more of the body came for {_SECONDS_OF_SILENCE} seconds."
            raise LinserveError("body_stalled", detail) from None
        finally:
            timer.cancel()
        if message["type"] == "http.disconnect":
            raise hung_up()
        chunk: bytes = message.get("body", b"")
        self._has_more = message.get("more_body", False)
        self._allowance -= len(chunk)
        if self._allowance < 0:
            raise self._too_large()
        return chunk

    def _decoded(self, body: bytes) -> bytes:
        if self._coding in _OTHER_CODINGS:
            cause = f"The Content-Encoding {self._coding} can't be read. Use gzip."
            raise LinserveError("unsupported_format", cause)
        # Some callers put their charset here.
        if self._coding not in _CODINGS:
            return body
        try:
            return decompress(body, self.most_bytes)
        except (OSError, EOFError, zlib.error):
            cause = (
                "The body has a Content-Encoding, but is not one whole stream of gzip or deflate."
            )
            raise LinserveError("malformed_body", cause) from None

    def _give_up(self, task: asyncio.Task[object]) -> None:
        self._has_stalled = True
        task.cancel()

    def _too_large(self) -> LinserveError:
        return LinserveError(
            "body_too_large",
            f"The body is over the limit of {self._max_mb:g} MB. Send fewer rows, or raise "
            "LINSERVE_MAX_BODY_MB.",
        )
