"""A version as a file: its report, and its exports."""

import asyncio
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from linserve.api.context import Name, query_options, services
from linserve.api.openapi import FILE, query_of
from linserve.errors import missing_extra
from linserve.exports import json_file
from linserve.jobs.pool import Task
from linserve.registry import store
from linserve.registry.store import Stored
from linserve.requests import ExportOptions, ReportOptions

_BYTES, _JSON = "application/octet-stream", "application/json"

router = APIRouter(tags=["Report and export"])


@router.get(
    "/models/{name}/report",
    summary="Read a version's report",
    response_class=HTMLResponse,
    response_description="The page.",
    openapi_extra=query_of(ReportOptions),
)
async def report(name: Name, request: Request) -> Response:
    """One HTML page with the verdict, the plots and the coefficients, to mail or to print."""
    options, found = query_options(request, ReportOptions), services(request)
    stored = await found.catalog.get(name, options.version)
    kept = await found.database.read(store.kept, name, stored.identity.version, "points")
    points = kept.get("points")
    page = await _draw(request, "linserve.report.page:render", (stored.bare(), points, options))
    return HTMLResponse(page, headers=_saved_as("inline", stored, "html"))


@router.get(
    "/models/{name}/export",
    summary="Download a version",
    response_class=Response,
    responses={
        200: {"description": "The file.", "content": {_BYTES: {"schema": FILE}, _JSON: {}}},
        501: {"description": "ONNX needs the server to have the extra `onnx`."},
    },
    openapi_extra=query_of(ExportOptions),
)
async def export(name: Name, request: Request) -> Response:
    """Each format can be used without linserve, and holds no training rows."""
    options, found = query_options(request, ExportOptions), services(request)
    # Opened first: the caller's joblib.load would run whatever a planted artifact held.
    stored = await found.catalog.get(name, options.version)
    if options.format == "joblib":
        content = await found.database.read(store.dump, name, stored.identity.version)
    elif options.format == "json":
        content = await asyncio.to_thread(json_file.write, stored.artifact)
    elif find_spec("onnx"):
        content = await _draw(request, "linserve.exports.onnx_file:write", stored.bare())
    else:
        raise missing_extra("ONNX", "onnx")
    return Response(
        content,
        headers=_saved_as("attachment", stored, options.format),
        media_type=_JSON if options.format == "json" else _BYTES,
    )


async def _draw(request: Request, function: str, argument: object) -> Any:
    pool = services(request).renderers
    with pool.reserve(0):
        return await pool.run(Task(function, argument))


def _saved_as(disposition: str, stored: Stored, suffix: str) -> dict[str, str]:
    name = quote(f"{stored.identity.model}-v{stored.identity.version}.{suffix}")
    return {"Content-Disposition": f"{disposition}; filename=\"{name}\"; filename*=UTF-8''{name}"}
