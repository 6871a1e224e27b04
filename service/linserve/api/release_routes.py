"""Choosing which version is live."""

import asyncio

from fastapi import APIRouter, Request, Response

from linserve.api import examples
from linserve.api.context import IdempotencyKey, Name, query_options, services, version_response
from linserve.api.openapi import json_body_of
from linserve.api.schemas import History, LiveChoice, RollbackChoice
from linserve.api.uploads import receive_object
from linserve.logs import log
from linserve.registry import releases
from linserve.registry.catalog import outlast_leases
from linserve.registry.store import Stored
from linserve.requests import NoOptions
from linserve.use_cases.describe import Version

router = APIRouter(tags=["Release"])


@router.put(
    "/models/{name}/live",
    summary="Make a version live",
    response_model=Version,
    response_description="The version, now live.",
    openapi_extra=json_body_of(LiveChoice, examples.LIVE),
)
async def promote(name: Name, request: Request) -> Response:
    """Once this has answered, every worker and replica serves that version."""
    query_options(request, NoOptions)
    choice = await receive_object(request, LiveChoice)
    stored = await services(request).database.write(releases.promote, name, choice.version)
    return await _released(stored)


@router.post(
    "/models/{name}/rollback",
    summary="Return to the version that was live before",
    response_model=Version,
    response_description="The version, now live.",
    openapi_extra=json_body_of(RollbackChoice, {}),
)
async def rollback(name: Name, request: Request, key: IdempotencyKey) -> Response:
    """Each call goes one further back, passing over deleted versions. With none to return to, the
    answer is 409. To retry safely, name the `version` or send an `Idempotency-Key`."""
    query_options(request, NoOptions)
    wanted = (await receive_object(request, RollbackChoice)).version
    stored, is_new = await services(request).database.write(releases.roll_back, name, wanted, key)
    response = await _released(stored, is_new)
    response.headers.update({} if is_new else {"Idempotent-Replayed": "true"})
    return response


@router.get("/models/{name}/history", summary="List what went live, and when")
async def history(name: Name, request: Request) -> History:
    """The oldest first."""
    query_options(request, NoOptions)
    return await services(request).database.read(
        lambda connection: History(
            history=releases.history(connection, name), previous=releases.previous(connection, name)
        )
    )


async def _released(stored: Stored, is_new: bool = True) -> Response:
    if is_new:
        log("A version went live.", model=stored.identity.model, version=stored.identity.version)
    response, _ = await asyncio.gather(version_response(stored), outlast_leases())
    return response
