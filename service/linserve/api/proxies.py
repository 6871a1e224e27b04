"""Serving under a proxy's prefix, and to the pages of other sites."""

from collections.abc import Collection

from starlette.middleware.cors import CORSMiddleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# The first segments of linserve's own paths that a prefix might share.
_OWN_FOLDERS = {"models", "jobs", "v2", "web", "static", "docs", "metrics", "compare", "preview"}
_OWN_FOLDERS |= {"health", "ready", "federation"}
_EXPOSED_HEADERS = [
    "Content-Disposition",
    "Idempotent-Replayed",
    "Inference-Header-Content-Length",
    "Linserve-Decimal",
    "Linserve-Encoding",
    "Linserve-Version",
    "Linserve-Warnings",
    "Location",
    "Preference-Applied",
    "Retry-After",
    "X-Request-ID",
]


class RootPath:
    """Middleware that takes the prefix off a path, unless the proxy has done so."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, prefix
        self._is_ambiguous = prefix.split("/")[1] in _OWN_FOLDERS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = "" if self._is_ambiguous else scope.get("path", "")
        if path == self._prefix:
            # The page's links are relative.
            return await RedirectResponse(f"{path}/")(scope, receive, send)
        if path.startswith(f"{self._prefix}/"):
            scope["path"] = path.removeprefix(self._prefix)
        await self._app(scope, receive, send)


def allowing(app: ASGIApp, origins: Collection[str]) -> ASGIApp:
    """Answers these origins' preflights, which carry no key, and lets them read the answers."""
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=["GET", "POST", "PUT", "DELETE"],
        allow_headers=["*"],
        allow_private_network=True,
        expose_headers=_EXPOSED_HEADERS,
    )
