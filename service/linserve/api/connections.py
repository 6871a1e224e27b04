"""Closing connections that would otherwise stay for ever, which uvicorn leaves to a proxy."""

import asyncio
import sys
from contextlib import suppress
from functools import cache
from typing import ClassVar, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from linserve.api.corking import CorkedTransport

_SECONDS_BETWEEN_LOOKS = 5
# Counted in looks, so that a stall of this process uses up only one.
_LOOKS_FOR_HEADERS, _LOOKS_FOR_READER, _LOOKS_FOR_UNWANTED_BODY, _LOOKS_AT_SHUTDOWN = 2, 6, 12, 2
# For the database, the pools' pipes and the like.
_DESCRIPTORS_SPARED = 200
_DESCRIPTORS_WANTED = 2**16


class Connection(HttpToolsProtocol):
    """One whose caller must keep up: in sending its headers, and in reading its answer."""

    _open: ClassVar[dict["Connection", None]] = {}
    """The oldest first."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, CorkedTransport(transport, self.loop))
        self._seen: object = None
        self._n_idle_looks, self._is_stopping = 0, False
        self._watch = self.loop.call_later(_SECONDS_BETWEEN_LOOKS, self._look)
        self._open[self] = None
        if len(self._open) > _most_connections():
            oldest = next(own for own in self._open if own._is_idle)
            del self._open[oldest]
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        self._open.pop(self, None)
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._n_idle_looks = 0
        super().resume_writing()

    def shutdown(self) -> None:
        self._is_stopping = True
        super().shutdown()

    @property
    def _is_idle(self) -> bool:
        is_answered = self.cycle is None or self.cycle.response_complete
        return is_answered and not self.transport.get_write_buffer_size()

    def _look(self) -> None:
        self._watch = self.loop.call_later(_SECONDS_BETWEEN_LOOKS, self._look)
        if unsent := self.transport.get_write_buffer_size():
            most = _LOOKS_AT_SHUTDOWN if self._is_stopping else _LOOKS_FOR_READER
        elif self._is_idle and self.timeout_keep_alive_task is None:
            # A caller may send all of a body before it reads the refusal.
            is_sending = self.cycle is not None and self.cycle.more_body
            most = _LOOKS_FOR_UNWANTED_BODY if is_sending else _LOOKS_FOR_HEADERS
        else:
            self._seen = None
            return
        seen = self.cycle, unsent
        self._seen, self._n_idle_looks = seen, self._n_idle_looks + 1 if seen == self._seen else 0
        if self._n_idle_looks >= most:
            self.transport.abort()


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
