"""Receiving a request's bytes, within the size limit, the memory budget and a limit on silence."""

import asyncio
import io
import zlib
from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from anyio.to_thread import run_sync
from fastapi import Request

from linserve.api.connections import HAS_STALLED, SECONDS_FOR_BODY
from linserve.api.context import services
from linserve.api.headers import header
from linserve.api.problems import HungUp
from linserve.jobs.memory import Budget, Reservation
from linserve.readers.archives import decompress
from linserve_core.errors import LinserveError

Unpacked = TypeVar("Unpacked")

_BYTES_AT_ONCE = 2**18
# uvicorn holds this much for a connection anyway.
_BYTES_UNCOUNTED = 2**16
# A body of unknown size counts as this much, and once it is past that, as the largest.
_USUAL_BYTES = 2**22
# For one that is packed, which can be unpacked again with more room.
_SIZES_TRIED = _USUAL_BYTES, 2**24, 2**26
_CODINGS, _OTHER_CODINGS = {"gzip", "x-gzip", "deflate"}, {"br", "zstd", "compress"}


class Body:
    """A request's body, whole or in chunks, with any Content-Encoding undone.

    It keeps the size limit itself, since Starlette's answers in plain text, and says neither the
    limit nor the remedy.
    """

    def __init__(
        self, request: Request, max_mb: float | None = None, budget: Budget | None = None
    ) -> None:
        found = services(request)
        self.reservation: Reservation | None = None
        """Its memory, which is held until the request ends. A small body needs none."""
        self._receive, self._budget = request.receive, budget or found.memory.bodies
        self._max_mb, self._threads = max_mb or found.settings.max_body_mb, found.threads
        self._advice = "" if max_mb else " Send fewer rows, or raise LINSERVE_MAX_BODY_MB."
        self._most_bytes = int(self._max_mb * 2**20)
        self._coding = header(request.scope, b"content-encoding").lower()
        self._length = int(header(request.scope, b"content-length") or 0)
        self._n_received, self._n_reserved = 0, _BYTES_UNCOUNTED
        self._scope, self._has_more = request.scope, True
        if self._length > self._most_bytes:
            raise self._too_large()

    async def whole(self) -> bytes:
        parts = [await self._next()]
        while self._has_more and self._n_received < _USUAL_BYTES:
            parts.append(await self._next())
        body = b"".join(parts)
        if self._has_more:
            # It grows in place, and gives its bytes without a copy, which would hold up the loop.
            buffer = io.BytesIO()
            buffer.write(body)
            while self._has_more:
                buffer.write(await self._next())
            body = buffer.getvalue()
        if self._coding and body:
            body = await self.unpacked(lambda most_bytes: self._decoded(body, most_bytes))
        if self.reservation and len(body) < self._n_reserved:
            await self.reserve(len(body))
        return body

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        if self._coding:
            body = await self.whole()
            for start in range(0, len(body), _BYTES_AT_ONCE):
                yield body[start : start + _BYTES_AT_ONCE]
                await asyncio.sleep(0)
        while self._has_more:
            yield await self._next()

    async def unpacked(self, unpack: Callable[[int], Unpacked]) -> Unpacked:
        """Calls `unpack` in a thread, with the most bytes that it may come to."""
        for n_bytes in _SIZES_TRIED:
            if self._n_received < n_bytes < self._most_bytes:
                await self.reserve(n_bytes)
                try:
                    return await run_sync(unpack, n_bytes, limiter=self._threads)
                except LinserveError as error:
                    if error.code != "body_too_large":
                        raise
        await self.reserve(self._most_bytes)
        return await run_sync(unpack, self._most_bytes, limiter=self._threads)

    async def reserve(self, n_bytes: int) -> None:
        """Makes it count as this much, and waits for room if there is none."""
        if self.reservation is None and n_bytes > _BYTES_UNCOUNTED:
            task, self.reservation = asyncio.current_task(), Reservation(self._budget)
            assert task
            self.reservation.hold_for(task)
        if self.reservation:
            await self.reservation.resize(n_bytes)
            self._n_reserved = n_bytes

    async def _next(self) -> bytes:
        if self._length > self._n_reserved:
            await self.reserve(self._length)
        elif self._n_received > self._n_reserved:
            await self.reserve(
                _USUAL_BYTES if self._n_received < _USUAL_BYTES else self._most_bytes
            )
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise HungUp
        chunk: bytes = message.get("body", b"")
        self._has_more = message.get("more_body", False)
        if not chunk and self._has_more and HAS_STALLED in self._scope:
            detail = f"Nothing more of the body came for {SECONDS_FOR_BODY} seconds."
            raise LinserveError("body_stalled", detail)
        self._n_received += len(chunk)
        if self._n_received > self._most_bytes:
            raise self._too_large()
        return chunk

    def _decoded(self, body: bytes, most_bytes: int) -> bytes:
        if self._coding in _OTHER_CODINGS:
            cause = f"The Content-Encoding {self._coding} can't be read. Use gzip."
            raise LinserveError("unsupported_format", cause)
        # Some callers put their charset here.
        if self._coding not in _CODINGS:
            return body
        try:
            return decompress(body, most_bytes)
        except (OSError, EOFError, zlib.error):
            cause = (
                "The body has a Content-Encoding, but is not one whole stream of gzip or deflate."
            )
            raise LinserveError("malformed_body", cause) from None

    def _too_large(self) -> LinserveError:
        cause = f"The body is over the limit of {self._max_mb:g} MB."
        return LinserveError("body_too_large", cause + self._advice)
