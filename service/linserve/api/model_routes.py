"""Listing, showing, exporting and deleting models."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Path, Request, Response

from linserve.api.context import Name, json_response, query_options, services, version_response
from linserve.api.openapi import FILE, query_of
from linserve.api.schemas import Models, Versions
from linserve.registry import store
from linserve.registry.catalog import outlast_leases
from linserve.requests import ExportOptions, NoOptions, VersionOption, parse_query
from linserve.versions import Version

_BYTES = "application/octet-stream"

router = APIRouter(tags=["Manage"])


@router.get("/models", summary="List the models", response_model=Models)
async def list_models(request: Request) -> Response:
    """Each model's live version, in brief; or its latest, if none is live."""
    query_options(request, NoOptions)
    return json_response(Models(models=await services(request).database.read(store.model_entries)))


@router.get("/models/{name}/versions", summary="List a model's versions", response_model=Versions)
async def list_versions(name: Name, request: Request) -> Response:
    """Every version, in brief."""
    query_options(request, NoOptions)
    entries = await services(request).database.read(store.entries_of, name)
    return json_response(Versions(versions=entries))


@router.get(
    "/models/{name}/export",
    summary="Download a version",
    response_class=Response,
    responses={200: {"description": "The file.", "content": {_BYTES: {"schema": FILE}}}},
    openapi_extra=query_of(ExportOptions),
)
async def export(name: Name, request: Request) -> Response:
    """Plain dictionaries and lists, which `joblib.load` opens without linserve."""
    options = query_options(request, ExportOptions)
    # Opened first: the caller's joblib.load would run whatever a planted artifact held.
    version = (await services(request).catalog.get(name, options.version)).identity.version
    filename = quote(f"{name}-v{version}.{options.format}")
    disposition = f"attachment; filename=\"{filename}\"; filename*=UTF-8''{filename}"
    return Response(
        await services(request).database.read(store.dump, name, version),
        headers={"Content-Disposition": disposition},
        media_type=_BYTES,
    )


@router.get(
    "/models/{name}",
    summary="Show a version",
    response_model=Version,
    openapi_extra=query_of(VersionOption),
)
async def show(name: Name, request: Request) -> Response:
    """The same answer that training gave."""
    version = query_options(request, VersionOption).version
    return await version_response(await services(request).catalog.get(name, version))


@router.delete("/models/{name}/versions/{version}", summary="Delete a version", status_code=204)
async def delete_version(
    name: Name, version: Annotated[str, Path(description="The version's number.")], request: Request
) -> Response:
    """The live version can't be deleted. The number is never used again."""
    query_options(request, NoOptions)
    number = parse_query(VersionOption, [("version", version)]).version or 0
    await services(request).database.write(store.delete_version, name, number)
    await outlast_leases()
    return Response(status_code=204)


@router.delete("/models/{name}", summary="Delete a model", status_code=204)
async def delete(name: Name, request: Request) -> Response:
    """Deletes every version. If the name is trained again, its numbering carries on."""
    query_options(request, NoOptions)
    await services(request).database.write(store.delete_model, name)
    await outlast_leases()
    return Response(status_code=204)
