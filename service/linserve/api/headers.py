"""Reading a request's headers, in a fraction of the time that Starlette's mapping takes."""

from starlette.types import Scope


def header(scope: Scope, name: bytes) -> str:
    """The value of the header with this lower-case name; empty if it was not sent."""
    known = scope.get("linserve.headers")
    if known is None:
        # Reversed, so that of a repeated header the first counts, as it does in Starlette.
        known = scope["linserve.headers"] = dict(reversed(scope["headers"]))
    return known.get(name, b"").decode("latin-1")
