"""Running a route's work where its size calls for, within the budget of memory.

Work starts in a thread, with the memory that its body suggests. If a reader finds that it needs
more, it starts again with more, and past 32 MB in a process of its own. That process
takes its turn, holds up no small request, and sends its answer as it writes it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from linserve.api.answers import Answer
from linserve.api.context import services
from linserve.api.problems import HungUp
from linserve.jobs.memory import Reservation
from linserve.jobs.pool import Task
from linserve.logs import log, note
from linserve.readers.limits import GROWTH_WHEN_READ, OverAllowance, allowance
from linserve.registry.store import Stored
from linserve_core.errors import LinserveError

Result = TypeVar("Result")

_BYTES_UNCOUNTED = 2**20
# About a tenth of a second's work.
_MOST_BYTES_IN_THREAD = 2**25
_LEAST_GROWTH = 2


def as_response(answer: Answer) -> Response:
    content = answer.content if isinstance(answer.content, bytes) else b"".join(answer.content)
    return Response(content, 200, answer.headers or None, answer.media_type)


@dataclass
class Dispatched(Response):
    """A response that calls `work` with a predictor and the `arguments`, and sends its answer."""

    request: Request
    body_size: int
    work: Callable[..., Answer]
    arguments: tuple[Any, ...]

    def __post_init__(self) -> None:
        super().__init__()
        self._services, self._has_started = services(self.request), False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        budget = self._services.memory.work
        needed, memory = (
            max(GROWTH_WHEN_READ * self.body_size, _BYTES_UNCOUNTED),
            Reservation(budget),
        )
        try:
            while True:
                try:
                    if needed > _MOST_BYTES_IN_THREAD:
                        await memory.resize(needed)
                        allowed = needed if needed < budget.largest else None
                        return await while_connected(self.request, self._in_process(allowed, send))
                    limiter = self._services.threads if needed > _BYTES_UNCOUNTED else None
                    response = await anyio.to_thread.run_sync(self._here, needed, limiter=limiter)
                    return await response(scope, receive, send)
                except OverAllowance as over:
                    needed = max(over.args[0], _LEAST_GROWTH * needed)
        except LinserveError as error:
            if not self._has_started:
                raise
            # Left without its last chunk, the answer can't be taken for a whole one.
            log("An answer was cut short.", "warning", code=error.code)
        finally:
            memory.release()

    def _here(self, allowed: int) -> Response:
        allowance.set(allowed)
        return as_response(self.work(self._services.predictor, *self.arguments))

    async def _in_process(self, allowed: int | None, send: Send) -> None:
        async def observe(batch: Any) -> None:
            stored = next(own for own in self.arguments if isinstance(own, Stored))
            self._services.predictor.notify(stored, batch)
            await self._services.log_writer.keep_up()

        async def start(media_type: str, headers: dict[str, str], logged: dict[str, Any]) -> None:
            note(**logged)
            self._has_started, self.media_type, self.body = True, media_type, None  # type: ignore[assignment]
            self.init_headers(headers)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})

        async def write(piece: bytes) -> None:
            await send({"type": "http.response.body", "body": piece, "more_body": True})

        call = self.work, self.arguments, allowed
        handlers: dict[str, Any] = {"observe": observe, "start": start, "write": write}
        task = Task("linserve.api.large_work:answer", call, handlers)
        if over := await self._services.scorers.run(task):
            raise over
        await send({"type": "http.response.body"})


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """Awaits the work, unless the caller hangs up first. The body must have been read."""

    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        scope.cancel()

    with anyio.CancelScope() as scope:
        watcher = asyncio.create_task(cancel_on_disconnect())
        try:
            return await work
        finally:
            watcher.cancel()
    raise HungUp
