"""Every time limit on a connection, most of which uvicorn leaves to a proxy."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import ClassVar, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from linserve.api.corking import CorkedTransport

HAS_STALLED = "linserve.has_stalled"
"""Put in a request's scope when its body has stopped coming. Its reader gets an empty chunk."""
SECONDS_FOR_BODY = 20

_INVALID = "Invalid HTTP request received."
_SECONDS_FOR_HEADERS, _SECONDS_FOR_READER, _SECONDS_FOR_UNWANTED_BODY = 10, 30, 60
_SECONDS_AT_SHUTDOWN = 10
_SECONDS_BETWEEN_CHECKS = 5
# For the database, the pools' pipes and the like.
_DESCRIPTORS_SPARED = 200
_DESCRIPTORS_WANTED = 2**16


class Connection(HttpToolsProtocol):
    """One whose caller must keep up: in sending its request, and in reading its answer."""

    _open: ClassVar[dict["Connection", None]] = {}
    """The oldest first."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, CorkedTransport(transport, self.loop))
        self._seen: object = None
        self._waited, self._n_chunks, self._is_stopping = 0, 0, False
        self._watch = self.loop.call_later(_SECONDS_BETWEEN_CHECKS, self._check)
        self._open[self] = None
        if len(self._open) > _most_connections():
            oldest = next(own for own in self._open if own._is_idle)
            del self._open[oldest]
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        self._open.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                try:
                    return self.parser.feed_data(rest)
                except httptools.HttpParserUpgrade as upgrade:
                    rest = rest[upgrade.args[0] :]
                    self._decline_upgrade()
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.logger.warning(_INVALID)
            self.send_400_response(_INVALID)

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting a request that has an Upgrade header."""
        return True

    def _decline_upgrade(self) -> None:
        """The parser skips the body of such a request, so it is given the rest of the head again.

        Java's client and `curl --http2` offer HTTP/2 in this way.
        """
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn does.
        self.parser.feed_data(b"\r\n".join([*lines, b"", b""]))

    def eof_received(self) -> None:
        """Sends an answer that is held. One that is still being worked on is given up."""
        self.transport.close()

    def on_body(self, body: bytes) -> None:
        self._n_chunks += 1
        super().on_body(body)

    def on_message_complete(self) -> None:
        """uvicorn doesn't note the end of a body that comes after its answer."""
        super().on_message_complete()
        if not self.parser.should_upgrade():
            self.cycle.more_body = False

    def on_response_complete(self) -> None:
        """Without uvicorn's timer for an idle connection, which `_check` makes needless."""
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:
            self.flow.resume_reading()

    def resume_writing(self) -> None:
        self._waited = 0
        super().resume_writing()

    def shutdown(self) -> None:
        self._is_stopping = True
        super().shutdown()

    @property
    def _is_idle(self) -> bool:
        is_answered = self.cycle is None or self.cycle.response_complete
        return is_answered and not self.transport.get_write_buffer_size()

    @property
    def _awaits_body(self) -> bool:
        """Whether the request has read all that has come, and it is the caller's turn to send."""
        cycle = self.cycle
        is_held_up = cycle.body or cycle.waiting_for_100_continue or self.flow.read_paused
        return cycle.more_body and not is_held_up

    @property
    def _seconds_for_next_request(self) -> int:
        if self.cycle is None or self.cycle.scope is not self.scope:
            return _SECONDS_FOR_HEADERS
        # A caller may send all of a body before it reads the refusal.
        return _SECONDS_FOR_UNWANTED_BODY if self.cycle.more_body else self.timeout_keep_alive

    def _check(self) -> None:
        self._watch = self.loop.call_later(_SECONDS_BETWEEN_CHECKS, self._check)
        if unsent := self.transport.get_write_buffer_size():
            most = _SECONDS_AT_SHUTDOWN if self._is_stopping else _SECONDS_FOR_READER
            self._wait(unsent, most, self.transport.abort)
        elif self._is_idle:
            self._wait(None, self._seconds_for_next_request, self.transport.close)
        elif self._awaits_body:
            self._wait(self._n_chunks, SECONDS_FOR_BODY, self._give_up_body)
        else:
            self._seen = None

    def _wait(self, progress: int | None, most_seconds: int, give_up: Callable[[], None]) -> None:
        """Time is counted in checks, so that a stall of this process uses up only one."""
        seen = self.cycle, progress, most_seconds
        self._waited = self._waited + _SECONDS_BETWEEN_CHECKS if seen == self._seen else 0
        self._seen = seen
        if self._waited >= most_seconds:
            give_up()

    def _give_up_body(self) -> None:
        self.cycle.scope[HAS_STALLED] = True  # type: ignore[literal-required]
        self.cycle.message_event.set()


@cache
def _most_connections() -> int:
    """As many as there are descriptors for, once the customary limit of 1,024 has been lifted."""
    if sys.platform == "win32":
        return _DESCRIPTORS_WANTED
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = (
        _DESCRIPTORS_WANTED if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS_WANTED)
    )
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        soft = max(soft, wanted)
    else:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return max(soft - _DESCRIPTORS_SPARED, soft // 2)
