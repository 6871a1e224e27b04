"""Access control: keys, their roles, and the guards against other hosts and sites.

It decides from the headers alone, so a refused request costs no reading of its body.
"""

import hashlib
import hmac
import re
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from linserve.api.docs_page import ASSETS_PATH
from linserve.api.headers import header, headers_of
from linserve.api.problems import problem_response
from linserve.api.web_page import WEB_PATH
from linserve.settings import Settings, is_loopback
from linserve_core.errors import LinserveError, Remedy

_FORWARDED_FOR = b"x-forwarded-for"
_SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}
# Probes and the pages that ask for the key can't send one, and hold nothing of the user's.
_OPEN_PATHS = {
    "/",
    "/health",
    "/ready",
    "/docs",
    "/openapi.json",
    "/v2/health/live",
    "/v2/health/ready",
    # Its messages are signed.
    "/federation",
}
_OPEN_FOLDERS = f"{ASSETS_PATH}/", f"{WEB_PATH}/"
_SCORING_PATH = re.compile(r"/models/[^/]+/(predict|predict_proba|explain|transform)|/v2(/.*)?")


class AccessControl:
    """Middleware that refuses a request unless its key, or its origin, allows that route."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._origins = app, settings.allowed_origins
        self._digests = [(role, _digest(key.encode())) for role, key in settings.roles_and_keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (problem_response(scope, refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> LinserveError | None:
        if not self._digests and not _is_local(scope):
            return LinserveError(
                "not_local",
                "No key is set, so only this machine is served, as localhost or 127.0.0.1. "
                "Set LINSERVE_ADMIN_KEY to serve others.",
            )
        if (
            scope["method"] not in _SAFE_METHODS
            and _is_cross_site(scope)
            and header(scope, b"origin") not in self._origins
        ):
            return LinserveError(
                "cross_site",
                "A page on another site may not post here. Call from a server, or list its origin "
                "in LINSERVE_ALLOWED_ORIGINS.",
            )
        path = scope["path"]
        if not self._digests or path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return None
        role = self._role(scope)
        if role is None:
            return LinserveError(
                "unauthorized",
                "The key is missing or wrong. On the server, `linserve key` prints it.",
                remedies=[Remedy(goal="give it", request="'Authorization: Bearer KEY'")],
            )
        if role == "predict" and not _SCORING_PATH.fullmatch(path):
            return LinserveError("forbidden", "This key may only score. Use the admin key.")
        if role == "metrics" and path != "/metrics":
            return LinserveError("forbidden", "This key may only read /metrics. Use the admin key.")
        return None

    def _role(self, scope: Scope) -> str | None:
        """Digests are compared, so that the time taken says nothing even of a key's length."""
        scheme, _, key = header(scope, b"authorization").partition(" ")
        sent = _digest(key.strip().encode("latin-1"))
        roles = [role for role, own in self._digests if hmac.compare_digest(sent, own)]
        return roles[0] if roles and scheme.lower() == "bearer" else None


def _is_local(scope: Scope) -> bool:
    """Whether the caller is on this machine, and so is anyone for whom a proxy says it calls.

    The Host matters too: any site can point its own name at 127.0.0.1.
    """
    addresses = [(scope.get("client") or [""])[0], header(scope, b"host")]
    if _FORWARDED_FOR in headers_of(scope):
        lines = b",".join(value for name, value in scope["headers"] if name == _FORWARDED_FOR)
        addresses += lines.decode("latin-1").replace(",", " ").split()
    return all(map(_is_this_machine, addresses))


@lru_cache(maxsize=64)
def _is_this_machine(address: str) -> bool:
    """With or without its port."""
    try:
        return is_loopback(address) or is_loopback(urlsplit(f"//{address}").hostname or "")
    except ValueError:
        return False


def _is_cross_site(scope: Scope) -> bool:
    # The browser's own verdict holds behind a proxy that rewrites Host. Over plain HTTP, it
    # sends only Origin.
    if site := header(scope, b"sec-fetch-site"):
        return site not in ("same-origin", "none")
    if not (origin := header(scope, b"origin")):
        return False
    sender, host = origin.partition("://")[2], header(scope, b"host")
    # A proxy may drop the port, as nginx's $host does. Only a key then tells two ports apart.
    lacks_port = sender.rpartition(":")[0] == host and header(scope, b"authorization")
    return sender != host and not lacks_port


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
