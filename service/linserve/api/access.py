"""Who is served. Decided from the headers alone, before any of the body is read."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from linserve.api.problems import problem_response
from linserve_core.errors import LinserveError

ASSETS_PATH = "/static"

_SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}
# Probes and the page with the Authorize button can't send a key, and hold nothing of the user's.
_OPEN_PATHS = {"/", "/health", "/ready", "/docs", "/openapi.json"}


class AccessControl:
    def __init__(self, app: ASGIApp, admin_key: str | None) -> None:
        self._app = app
        self._key = None if admin_key is None else admin_key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            challenge = {"WWW-Authenticate": "Bearer"} if refusal.code == "unauthorized" else None
            await problem_response(refusal, challenge)(scope, receive, send)

    def _refusal(self, scope: Scope) -> LinserveError | None:
        headers = Headers(scope=scope)
        if self._key is None and not _is_local(scope, headers):
            return LinserveError(
                "not_local",
                "No key is set, so only this machine is served, as localhost or 127.0.0.1. "
                "Set LINSERVE_ADMIN_KEY to serve others.",
            )
        if scope["method"] not in _SAFE_METHODS and _is_cross_site(headers):
            return LinserveError(
                "cross_site", "A page on another site may not post here. Call from a server."
            )
        is_open = scope["path"] in _OPEN_PATHS or scope["path"].startswith(f"{ASSETS_PATH}/")
        if self._key is not None and not is_open and not _has_key(headers, self._key):
            return LinserveError(
                "unauthorized",
                "The key is missing or wrong. Send it as 'Authorization: Bearer KEY'. "
                "On the server, `linserve key` prints it.",
            )
        return None


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _is_local(scope: Scope, headers: Headers) -> bool:
    """The Host matters too: any site can point its own name at 127.0.0.1."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        return False
    return bool(scope.get("client")) and is_loopback(scope["client"][0]) and is_loopback(host)


def _is_cross_site(headers: Headers) -> bool:
    # The browser's own verdict holds behind a proxy that rewrites Host. Old ones send Origin.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _has_key(headers: Headers, key: bytes) -> bool:
    scheme, _, sent = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(sent.strip().encode("latin-1"), key)
