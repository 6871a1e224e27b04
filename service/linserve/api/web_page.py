"""Serving the web page, which is static files that call the public API."""

from importlib.resources import files

import orjson
from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

from linserve.export_formats import EXPORT_FORMATS

WEB_PATH = "/web"

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_FILES = {
    folder + file.name: file.read_bytes()
    for folder in ("", "vendor/")
    for file in (files("linserve") / "web" / folder).iterdir()
    if file.name.rpartition(".")[2] in _MEDIA_TYPES
}
_TITLES = {name: format.title for name, format in EXPORT_FORMATS.items()}
_FILES["export_formats.js"] = b"export default %b;" % orjson.dumps(_TITLES)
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


@router.get(WEB_PATH + "/{name:path}")
def asset(name: str) -> Response:
    """One of the page's files."""
    if name not in _FILES:
        raise HTTPException(404)
    media_type = _MEDIA_TYPES[name.rpartition(".")[2]]
    return Response(_FILES[name], headers=_HEADERS, media_type=media_type)
