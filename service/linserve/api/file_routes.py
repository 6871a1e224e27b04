"""A version to look at or to take away: its report, effects, thresholds and exports."""

import asyncio
from importlib.util import find_spec
from pkgutil import resolve_name
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from linserve.api.context import Name, json_response, query_options, services
from linserve.api.openapi import FILE, query_of
from linserve.errors import missing_extra
from linserve.export_formats import EXPORT_FORMATS
from linserve.registry import store
from linserve.registry.store import Stored
from linserve.report import TRAFFIC_PLACE
from linserve.requests import ExportOptions, ReportOptions, VersionOption
from linserve.use_cases.effects import Effects, effects
from linserve.use_cases.thresholds import Thresholds, thresholds
from linserve_core.options import refuse_option

_FILES = {own.media_type: {"schema": FILE} for own in EXPORT_FORMATS.values()}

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
    key = stored.identity, stored.size, options
    if (page := found.reports.get(key)) is None:
        kept = await found.database.read(store.kept, name, stored.identity.version, "points")
        argument = stored, kept.get("points"), options
        page = await found.renderers.call("linserve.report.page:render", argument)
        found.reports[key] = page
    traffic = ""
    if stored.log:
        await found.log_writer.try_to_settle()
        traffic = await found.renderers.call("linserve.report.traffic:render", stored)
    page = page.replace(TRAFFIC_PLACE, traffic, 1)
    return HTMLResponse(page, headers=_saved_as("inline", stored, "html"))


@router.get(
    "/models/{name}/effects",
    summary="Show a version's curves, pairs and words",
    response_model=Effects,
    openapi_extra=query_of(VersionOption),
)
async def show_effects(name: Name, request: Request) -> Response:
    """Each spline, interaction and date effect as points to plot, and a text's strongest words."""
    stored = await services(request).catalog.get(
        name, query_options(request, VersionOption).version
    )
    return await asyncio.to_thread(lambda: json_response(effects(stored)))


@router.get(
    "/models/{name}/thresholds",
    summary="Price a version's thresholds",
    response_model=Thresholds,
    openapi_extra=query_of(ReportOptions),
)
async def price_thresholds(name: Name, request: Request) -> Response:
    """With two classes, the misses and false alarms at several thresholds, and the cheapest."""
    options = query_options(request, ReportOptions)
    stored = await services(request).catalog.get(name, options.version)
    return await asyncio.to_thread(lambda: json_response(thresholds(stored, options)))


@router.get(
    "/models/{name}/export",
    summary="Download a version",
    response_class=Response,
    responses={
        200: {"description": "The file.", "content": _FILES | {"application/json": {}}},
        501: {"description": "The server lacks the extra that this format needs."},
    },
    openapi_extra=query_of(ExportOptions),
)
async def export(name: Name, request: Request) -> Response:
    """Each format can be used without linserve, and holds no training rows."""
    options, found = query_options(request, ExportOptions), services(request)
    format = EXPORT_FORMATS[options.format]
    for other in EXPORT_FORMATS.values():
        for option in other.options:
            if getattr(options, option) is not None and option not in format.options:
                refuse_option(f"`{option}` applies to {other.title}, and this is {format.title}.")
    # Opened first: the caller's joblib.load would run whatever a planted artifact held.
    stored = await found.catalog.get(name, options.version)
    if format.extra and not find_spec(format.extra):
        raise missing_extra(format.title, format.extra)
    if format.writer is None:
        content = await found.database.read(store.dump, name, stored.identity.version)
    elif format.runs_apart:
        content = await found.renderers.call(format.writer, (stored, options))
    else:
        content = await asyncio.to_thread(resolve_name(format.writer), (stored, options), None)
    headers = _saved_as("attachment", stored, options.format)
    return Response(content, headers=headers, media_type=format.media_type)


def _saved_as(disposition: str, stored: Stored, suffix: str) -> dict[str, str]:
    name = quote(f"{stored.identity.model}-v{stored.identity.version}.{suffix}")
    return {"Content-Disposition": f"{disposition}; filename=\"{name}\"; filename*=UTF-8''{name}"}
