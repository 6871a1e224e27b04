"""Giving each request an ID, a log line and its counts for Prometheus."""

import asyncio
import random
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linserve.api.headers import header
from linserve.api.problems import problem_response
from linserve.errors import internal_error
from linserve.logs import BufferedLog, fault_fields, log, request_fields
from linserve.monitoring.prometheus import Monitor
from linserve_core.errors import LinserveError

_STOPPED = "The server was stopped before it could answer. Send the request again."
_ID_HEADER = b"x-request-id"
_USABLE_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
# Logged only when they fail, since they would drown the rest.
_PROBES = {"/health", "/ready", "/metrics", "/v2/health/live", "/v2/health/ready"}


class RequestLogger:
    """Middleware around all the rest. It turns any fault into a logged 500, so none escapes."""

    def __init__(self, app: ASGIApp, monitor: Monitor) -> None:
        self._app = app
        self._monitor = monitor
        self._log = BufferedLog()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, id, status = time.perf_counter(), _id_of(scope), 0
        request_fields.set({"request_id": id})

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (_ID_HEADER, id.encode())]
                # Before the answer leaves, so that a scrape which follows it has it counted.
                self._record(scope, status, time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except asyncio.CancelledError:
            # A second Ctrl-C.
            if not status:
                stopped = LinserveError("training_stopped", _STOPPED)
                await problem_response(scope, stopped)(scope, receive, send_with_id)
        except Exception as error:
            log("A request failed through a fault of linserve's.", "error", **fault_fields(error))
            if not status:
                await problem_response(scope, internal_error())(scope, receive, send_with_id)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Counts and logs by the route's pattern, since a path or a query may hold anything."""
        route = getattr(scope.get("route"), "path", "(none)")
        self._monitor.count_request(route, scope["method"], status, seconds)
        if route not in _PROBES or status >= 400:
            ms = round(1e5 * seconds) / 100
            fields = {"method": scope["method"], "route": route, "status": status, "ms": ms}
            self._log.add("request", "error" if status >= 500 else "info", fields)


def _id_of(scope: Scope) -> str:
    sent = header(scope, _ID_HEADER)
    return sent if sent and _USABLE_ID.fullmatch(sent) else random.getrandbits(64).to_bytes(8).hex()
