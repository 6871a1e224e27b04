"""Listing, showing, exporting and deleting models."""

from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from linserve.api.context import Name, json_response, query_options, services
from linserve.api.openapi import FILE, query_of
from linserve.api.schemas import Models, Versions
from linserve.requests import ExportOptions, NoOptions, VersionOption
from linserve.versions import Version, describe

_BYTES = "application/octet-stream"

router = APIRouter(tags=["Manage"])


@router.get("/models", summary="List the models", response_model=Models)
def list_models(request: Request) -> Response:
    """Each model's live version, in brief."""
    query_options(request, NoOptions)
    return json_response(Models(models=services(request).registry.live_entries()))


@router.get("/models/{name}/versions", summary="List a model's versions", response_model=Versions)
def list_versions(name: Name, request: Request) -> Response:
    """Every version, in brief."""
    query_options(request, NoOptions)
    return json_response(Versions(versions=services(request).registry.entries_of(name)))


@router.get(
    "/models/{name}/export",
    summary="Download a version",
    response_class=Response,
    responses={200: {"description": "The file.", "content": {_BYTES: {"schema": FILE}}}},
    openapi_extra=query_of(ExportOptions),
)
def export(name: Name, request: Request) -> Response:
    """Plain dictionaries and lists, which `joblib.load` opens without linserve."""
    options, registry = query_options(request, ExportOptions), services(request).registry
    # Opened first: the caller's joblib.load would run whatever a planted artifact held.
    version = registry.get(name, options.version).identity.version
    filename = quote(f"{name}-v{version}.{options.format}")
    disposition = f"attachment; filename=\"{filename}\"; filename*=UTF-8''{filename}"
    return Response(
        registry.dump(name, version),
        headers={"Content-Disposition": disposition},
        media_type=_BYTES,
    )


@router.get(
    "/models/{name}",
    summary="Show a version",
    response_model=Version,
    openapi_extra=query_of(VersionOption),
)
def show(name: Name, request: Request) -> Response:
    """The same answer that training gave."""
    version = query_options(request, VersionOption).version
    return json_response(describe(services(request).registry.get(name, version)))


@router.delete("/models/{name}", summary="Delete a model", status_code=204)
def delete(name: Name, request: Request) -> Response:
    """Deletes every version. If the name is trained again, its numbering carries on."""
    query_options(request, NoOptions)
    services(request).registry.delete(name)
    return Response(status_code=204)
