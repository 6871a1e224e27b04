"""Making a version."""

from urllib.parse import quote

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from linserve.api import examples
from linserve.api.context import Name, json_response, query_options, services
from linserve.api.openapi import body_of, query_of
from linserve.api.schemas import LabelledRows
from linserve.api.uploads import receive_upload
from linserve.requests import TrainOptions
from linserve.versions import Version, describe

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
    found = services(request)
    query_options(request, TrainOptions)  # Refuses a bad option before a large body is received.
    query = request.query_params.multi_items()
    upload = await receive_upload(request, query, found.settings.max_body_mb)
    stored = await found.trainer.train(name, upload)
    response = await to_thread.run_sync(lambda: json_response(describe(stored), 201))
    response.headers["Location"] = f"/models/{quote(name)}?version={stored.identity.version}"
    return response
