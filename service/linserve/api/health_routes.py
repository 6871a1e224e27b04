"""Probes for a container or a load balancer."""

from fastapi import APIRouter, Request

from linserve.api.context import services
from linserve.api.schemas import Status

router = APIRouter(tags=["Probes"])


@router.get("/health", summary="Is the process alive?")
async def health() -> Status:
    """Needs no key."""
    return Status()


@router.get("/ready", summary="Can it reach its database?")
def ready(request: Request) -> Status:
    """Needs no key. Answers 503 when the database can't be read."""
    services(request).registry.check_reachable()
    return Status()
