"""Making a version, and comparing candidates for one."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar
from urllib.parse import quote

import anyio
from anyio import to_thread
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from linserve.api import examples
from linserve.api.context import Name, json_response, services
from linserve.api.openapi import body_of, query_of
from linserve.api.schemas import LabelledRows
from linserve.api.uploads import receive_upload
from linserve.comparisons import Comparison
from linserve.requests import CompareOptions, TrainOptions
from linserve.versions import Version, describe

Result = TypeVar("Result")

router = APIRouter(tags=["Train"])


@router.post(
    "/models/{name}/train",
    summary="Train a new version",
    status_code=201,
    response_model=Version,
    response_description="The new version, now live.",
    openapi_extra=query_of(TrainOptions) | body_of(LabelledRows, TrainOptions, examples.TRAIN),
)
async def train(name: Name, request: Request) -> Response:
    """Fits a classifier to all the labelled rows, measures it by cross-validation, stores it and
    makes it live. Only `target` is needed. With JSON, the options may also go in the body."""
    upload = await receive_upload(request, TrainOptions)
    stored = await _while_connected(request, services(request).trainer.train(name, upload))
    response = await to_thread.run_sync(lambda: json_response(describe(stored), 201))
    response.headers["Location"] = f"/models/{quote(name)}?version={stored.identity.version}"
    return response


@router.post(
    "/compare",
    summary="Compare candidates",
    response_model=Comparison,
    openapi_extra=query_of(CompareOptions)
    | body_of(LabelledRows, CompareOptions, examples.COMPARE),
)
async def compare(request: Request) -> Response:
    """Judges several option sets on the same folds of one table, and says whether its rows can
    tell them apart. Only `target` is needed. Nothing is stored."""
    upload = await receive_upload(request, CompareOptions)
    return json_response(await _while_connected(request, services(request).trainer.compare(upload)))


async def _while_connected(request: Request, training: Awaitable[Result]) -> Result:
    """A training that its caller gave up on must not go live later, over a newer version."""

    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        scope.cancel()

    with anyio.CancelScope() as scope:
        watcher = asyncio.create_task(cancel_on_disconnect())
        try:
            return await training
        finally:
            watcher.cancel()
    raise ClientDisconnect
