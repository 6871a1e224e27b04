"""Taking a request straight to its scoring route.

FastAPI's routing and dependencies take longer than scoring does. These routes read their own
requests, so all that they need from it is their entry in the OpenAPI document.
"""

from collections.abc import Iterable
from functools import lru_cache

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from linserve.api.problems import problem_response
from linserve.logs import note
from linserve.registry.names import model_name
from linserve_core.errors import LinserveError

_PATHS_REMEMBERED = 8192
_LONGEST_PATH = 200


class FastRouter:
    """Middleware that calls these routes' endpoints itself, and passes all else on."""

    def __init__(self, app: ASGIApp, routes: Iterable[APIRoute]) -> None:
        self._app = app
        self._routes = list(routes)
        self._match = lru_cache(_PATHS_REMEMBERED)(self._find)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_candidate = scope.get("method") == "POST" and len(scope["path"]) <= _LONGEST_PATH
        found = self._match(scope["path"]) if is_candidate else None
        if found is None:
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"], name = found
        note(model=name)
        try:
            response = await scope["route"].endpoint(name, Request(scope, receive))
            await response(scope, receive, send)
        except LinserveError as error:
            await problem_response(scope, error)(scope, receive, send)

    def _find(self, path: str) -> tuple[APIRoute, dict[str, str], str] | None:
        for route in self._routes:
            if parts := route.path_regex.match(path):
                try:
                    return route, parts.groupdict(), model_name(parts["name"])
                except LinserveError:
                    return None
        return None
