"""Serving the web page, which is static files that call the public API."""

from importlib.resources import files

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

WEB_PATH = "/web"

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_FILES = {file.name: file for file in (files("linserve") / "web").iterdir() if file.is_file()}
_HEADERS = {
    # A report's frame inherits this, and its styles are inline. No other site may frame the page,
    # where a stray click could roll a model back.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # After an upgrade, a browser must not mix old modules with new.
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
def page() -> Response:
    return asset("index.html")


@router.get(WEB_PATH + "/{name}")
def asset(name: str) -> Response:
    """One of the page's files."""
    if name not in _FILES:
        raise HTTPException(404)
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    return Response(_FILES[name].read_bytes(), headers=_HEADERS, media_type=media_type)
