"""Reading a request's headers, in a fraction of the time that Starlette's mapping takes."""

from functools import lru_cache

from starlette.types import Scope


def header(scope: Scope, name: bytes) -> str:
    """The value of the header with this lower-case name; empty if it was not sent."""
    known = scope.get("linserve.headers")
    if known is None:
        # Reversed, so that of a repeated header the first counts, as it does in Starlette.
        known = scope["linserve.headers"] = dict(reversed(scope["headers"]))
    return known.get(name, b"").decode("latin-1")


def wants_csv(scope: Scope) -> bool:
    """Whether the Accept header puts CSV above JSON, or first where they are equal."""
    return _prefers_csv(header(scope, b"accept"))


@lru_cache(maxsize=32)
def _prefers_csv(accept: str) -> bool:
    qualities = {}
    for entry in accept.lower().replace(" ", "").split(","):
        media_type, *parameters = entry.split(";")
        quality = next((p.removeprefix("q=") for p in parameters if p.startswith("q=")), "1")
        if media_type in ("text/csv", "application/json") and quality.strip("0."):
            # A quality is 1 or a decimal below it, so its digits sort as its value does.
            qualities[media_type] = quality.rstrip("0").rstrip(".")
    return max(qualities, key=qualities.__getitem__, default="") == "text/csv"
