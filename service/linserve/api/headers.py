"""Reading a request's headers, in a fraction of the time that Starlette's mapping takes."""

import re
from functools import lru_cache

from starlette.types import Scope

_KNOWN = "linserve.headers"
_QUALITY = re.compile(r";q=(\d?\.\d+|\d)")


def headers_of(scope: Scope) -> dict[bytes, bytes]:
    """By their lower-case names. Of a repeated header the first counts, as it does in Starlette."""
    if _KNOWN not in scope:
        scope[_KNOWN] = dict(reversed(scope["headers"]))
    return scope[_KNOWN]


def header(scope: Scope, name: bytes) -> str:
    """The value of the header with this lower-case name; empty if it was not sent."""
    known = scope.get(_KNOWN) or headers_of(scope)
    return known[name].decode("latin-1") if name in known else ""


def wants_csv(scope: Scope) -> bool:
    """Whether the Accept header puts CSV above JSON, or first where they are equal."""
    return _prefers_csv(header(scope, b"accept"))


@lru_cache(maxsize=32)
def _prefers_csv(accept: str) -> bool:
    qualities: dict[str, float] = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_range, quality = entry.partition(";")[0], _QUALITY.search(entry)
        qualities.setdefault(media_range, float(quality[1]) if quality else 1)

    def merit(media_type: str) -> tuple[float, int, int]:
        """The most specific range that matches decides, as RFC 9110 has it."""
        for vagueness, own in enumerate([media_type, f"{media_type.partition('/')[0]}/*", "*/*"]):
            if qualities.get(own):
                return qualities[own], -vagueness, -list(qualities).index(own)
            if own in qualities:
                break
        return 0, 0, 0

    return merit("text/csv") > merit("application/json")
