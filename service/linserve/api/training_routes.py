"""Making a version, and comparing candidates for one."""

import re
import time
from functools import partial
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Header, Request, Response

from linserve import requests
from linserve.api import examples, scoring
from linserve.api.bodies import Body
from linserve.api.context import (
    IdempotencyKey,
    Name,
    json_response,
    query_options,
    services,
    version_response,
)
from linserve.api.dispatch import Dispatched, while_connected
from linserve.api.job_routes import job_response
from linserve.api.openapi import export_body, query_of, upload_of
from linserve.api.problems import HungUp
from linserve.api.schemas import Job, LabelledRowsBody, RowsBody
from linserve.api.uploads import receive_upload
from linserve.logs import note
from linserve.registry.job_records import JobSummary
from linserve.use_cases.comparison import Comparison
from linserve.use_cases.describe import Version
from linserve.use_cases.preview import Preview, preview
from linserve_core.errors import LinserveError
from linserve_core.records import Record

# These two are declared for OpenAPI. `_make_version` and `_answer` read them from the request.
Prefer = Annotated[
    str | None, Header(description="`respond-async` answers 202 at once, with a job to follow.")
]
IfNoneMatch = Annotated[
    str | None, Header(description="`*` refuses with 412 if the name is taken or being trained.")
]

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)

router = APIRouter(tags=["Train"])
_post_version = partial(
    router.post,
    status_code=201,
    response_model=Version,
    response_description="The new version.",
    responses={202: {"model": Job, "description": "The job. Follow it at `Location`."}},
)


@_post_version(
    "/models/{name}/train",
    summary="Train a new version",
    openapi_extra=upload_of(LabelledRowsBody, requests.TrainOptions, examples.TRAIN),
)
async def train(
    name: Name,
    request: Request,
    key: IdempotencyKey,
    prefer: Prefer = None,
    if_none_match: IfNoneMatch = None,
) -> Response:
    """Fits a classifier to all the labelled rows, measures it by cross-validation, stores it and
    makes it live. Only `target` is needed. With JSON, the options may also go in the body."""
    return await _make_version(name, request, requests.TrainOptions, key)


@_post_version(
    "/models/{name}/update",
    summary="Learn a new batch, as a new version",
    openapi_extra=upload_of(LabelledRowsBody, requests.UpdateOptions, examples.UPDATE),
)
async def update(
    name: Name, request: Request, key: IdempotencyKey, prefer: Prefer = None
) -> Response:
    """Needs none of the old rows. The batch is scored before it is learnt, and joins the rows
    behind the metrics. Updates that come together are applied one after the other."""
    # Looked up first, so that a wrong name or number costs no upload.
    version = query_options(request, requests.UpdateOptions).version
    await services(request).catalog.get(name, version)
    return await _make_version(name, request, requests.UpdateOptions, key)


@_post_version(
    "/models/{name}/import",
    summary="Import a JSON export as a new version",
    openapi_extra=query_of(requests.ImportOptions) | export_body(),
)
async def import_version(
    name: Name, request: Request, key: IdempotencyKey, prefer: Prefer = None
) -> Response:
    """It scores exactly as it did on the server that exported it. Every part of the file is
    checked, and a pickle is never opened."""
    return await _make_version(name, request, requests.ImportOptions, key)


@router.post(
    "/compare",
    summary="Compare candidates",
    response_model=Comparison,
    openapi_extra=upload_of(LabelledRowsBody, requests.CompareOptions, examples.COMPARE),
)
async def compare(request: Request) -> Response:
    """Judges several option sets on the same folds of one table, and says whether its rows can
    tell them apart. Only `target` is needed. Nothing is stored."""
    upload = await receive_upload(request, requests.CompareOptions, _training_body(request))
    pool, function = services(request).trainer.pool, "linserve.report.comparison:compare_and_draw"
    comparison = await while_connected(request, pool.call(function, upload))
    return json_response(comparison)


@router.post(
    "/preview",
    summary="List a table's columns",
    response_model=Preview,
    openapi_extra=upload_of(RowsBody, requests.PreviewOptions, examples.SCORE),
)
async def preview_table(request: Request) -> Response:
    """For picking a target. Nothing is stored."""
    upload = await receive_upload(request, requests.PreviewOptions)
    return Dispatched(request, len(upload.body), scoring.record, (preview, upload))


async def _make_version(
    name: str, request: Request, schema: type[Record], key: str | None
) -> Response:
    arrived = time.monotonic()
    trainer, must_be_new = services(request).trainer, request.headers.get("if-none-match") == "*"
    if key is None:
        trainer.pool.check_room()  # Spares the caller a large upload.
    trainer.pool.warm_up()
    upload = await receive_upload(request, schema, body := _training_body(request))
    while True:
        job, is_new = await trainer.submit(
            name, upload, body.reservation, key, arrived, must_be_new
        )
        note(job=job.id)
        try:
            response = await _answer(request, job, is_new)
        except HungUp:
            # It must not go live later, over a newer version, unless a retry is coming for it.
            if key is None:
                await trainer.abandon(job.id)
            raise
        except LinserveError as error:
            # A retry takes over from a job that died with its process.
            if is_new or error.code != "training_stopped":
                raise
        else:
            response.headers.update({} if is_new else {"Idempotent-Replayed": "true"})
            return response


def _training_body(request: Request) -> Body:
    return Body(request, budget=services(request).memory.training_bodies)


async def _answer(request: Request, job: JobSummary, is_new: bool) -> Response:
    """The job itself if the caller prefers not to wait, and otherwise its version."""
    trainer, root = services(request).trainer, services(request).settings.root_path
    if _RESPOND_ASYNC.search(",".join(request.headers.getlist("prefer"))):
        response = await job_response(request, job if is_new else await trainer.job(job.id), 202)
        response.headers["Location"] = f"{root}/jobs/{job.id}"
        response.headers["Preference-Applied"] = "respond-async"
        return response
    stored = await while_connected(request, trainer.result(job))
    response = await version_response(stored, 201)
    response.headers["Location"] = (
        f"{root}/models/{quote(job.model)}?version={stored.identity.version}"
    )
    return response
