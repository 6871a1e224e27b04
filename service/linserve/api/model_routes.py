"""Listing, showing and deleting models."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from linserve.api.context import Name, json_response, query_options, services, version_response
from linserve.api.openapi import query_of
from linserve.api.schemas import Models, Versions
from linserve.registry import log_settings, store
from linserve.registry.catalog import outlast_leases
from linserve.requests import NoOptions, VersionOption, parse_query
from linserve.use_cases.describe import Version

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
    await services(request).database.write(log_settings.delete_version, name, number)
    await outlast_leases()
    return Response(status_code=204)


@router.delete("/models/{name}", summary="Delete a model", status_code=204)
async def delete(name: Name, request: Request) -> Response:
    """Deletes every version, and the log. If the name is trained again, its numbering goes on."""
    query_options(request, NoOptions)
    await services(request).database.write(store.delete_model, name)
    await services(request).log_writer.erase_stopped()
    return Response(status_code=204)
