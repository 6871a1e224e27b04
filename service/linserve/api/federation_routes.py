"""Where a site takes a coordinator's signed messages. OpenAPI leaves it out."""

import asyncio

from fastapi import APIRouter, Request, Response

from linserve.api.bodies import Body
from linserve.api.context import services
from linserve.federation.job_folder import sweep
from linserve.logs import log
from linserve.settings import Settings
from linserve_core.errors import LinserveError

# Anyone may call, and the signature is known to hold only once the body has come.
_MOST_MEGABYTES = 16
_SECONDS_BETWEEN_SWEEPS = 60

router = APIRouter(include_in_schema=False)


@router.post("/federation")
async def federation(request: Request) -> Response:
    found = services(request)
    if not found.settings.federation:
        raise LinserveError("not_found", "This server is in no federation.")
    body = await Body(request, _MOST_MEGABYTES, found.memory.messages).whole()
    opened = await asyncio.to_thread(_opened, found.settings, body)
    answer = await found.site_pool.call("linserve.federation.site:answer", opened)
    return Response(answer, media_type="application/octet-stream")


async def keep_swept(settings: Settings) -> None:
    """Deletes the copies of rows that abandoned jobs have left."""
    while True:
        await asyncio.to_thread(sweep, settings.data_dir)
        await asyncio.sleep(_SECONDS_BETWEEN_SWEEPS)


def _opened(settings: Settings, body: bytes) -> tuple[str, bytes]:
    # Imported here so that a server in no federation never loads the cryptography.
    from linserve.federation.members import Membership

    try:
        membership = Membership.of(settings)
    except LinserveError as error:
        log(error.cause, "error")
        cause = "Its federation file is wrong, or lacks its own key. Its log says which."
        raise LinserveError(error.code, cause) from None
    return membership.opened(body)
