"""Health, readiness and metrics, for a container, a load balancer and Prometheus."""

import asyncio

from fastapi import APIRouter, Depends, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from linserve.api.context import services
from linserve.api.openapi import KEY
from linserve.api.schemas import Status
from linserve.registry.dialects import is_writable
from linserve_core.errors import LinserveError

router = APIRouter(tags=["Monitor"])


@router.get("/health", summary="Is the process alive?")
async def health() -> Status:
    """Needs no key."""
    return Status()


@router.get("/ready", summary="Can it use its database?")
async def ready(request: Request) -> Status:
    """Needs no key. Answers 503 when the database can't be read and written."""
    await services(request).catalog.check_reachable()
    if not await services(request).database.read(is_writable):
        cause = "The database is read-only. Models still score, but nothing can be changed."
        raise LinserveError("storage_unavailable", cause)
    return Status()


@router.get(
    "/metrics",
    summary="Prometheus metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
    dependencies=[Depends(KEY)],
)
async def prometheus(request: Request) -> Response:
    """This server's traffic, and each live model's figures: from training, and from its log."""
    monitor = services(request).monitor
    text = await asyncio.to_thread(monitor.exposition, await monitor.model_gauges())
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
