"""The prediction log: turning it on, sending outcomes, and reading how a model is really doing."""

from enum import Enum

from fastapi import APIRouter, Request, Response

from linserve import requests
from linserve.api import examples, schemas, scoring
from linserve.api.context import Name, query_options, services
from linserve.api.dispatch import Dispatched
from linserve.api.headers import wants_csv
from linserve.api.log_answers import logged_rows
from linserve.api.openapi import json_body_of, query_of, upload_of
from linserve.api.uploads import receive_object, receive_upload
from linserve.registry import log_settings, store
from linserve.registry.catalog import outlast_leases
from linserve.registry.hashes_file import HASH_FILES
from linserve.registry.store import Stored
from linserve.use_cases.logged_rows import required_log
from linserve.use_cases.outcomes import Joined, join_outcomes
from linserve.use_cases.performance import Performance, performance

# Starting and stopping are listed where the examples need them: before scoring, and at the end.
router = APIRouter()
_TAGS: list[str | Enum] = ["Follow outcomes"]


@router.put(
    "/models/{name}/log",
    summary="Log the predictions",
    tags=["Score and judge"],
    openapi_extra=json_body_of(requests.LogOptions, examples.LOG),
)
async def start_log(name: Name, request: Request) -> schemas.LogState:
    """From now on each prediction is kept, with its time, version, ID, probabilities and inputs. A
    row without an ID gets one, in `ids`. Calling it again changes the settings, and keeps the rows
    that have not expired."""
    query_options(request, requests.NoOptions)
    options, found = await receive_object(request, requests.LogOptions), services(request)
    log = await found.database.write(log_settings.start, name, options.days, options.columns)
    await outlast_leases()
    await found.log_writer.tidy()
    return schemas.LogState(model=name, days=log.days, columns=log.columns)


@router.post(
    "/models/{name}/outcomes",
    summary="Send the true labels",
    tags=_TAGS,
    response_model=Joined,
    openapi_extra=upload_of(schemas.LabelledRowsBody, requests.OutcomeOptions, examples.OUTCOMES),
)
async def outcomes(name: Name, request: Request) -> Response:
    """Takes a table of IDs and labels. Each label joins the latest logged prediction with its ID,
    and replaces any that it had."""
    upload = await receive_upload(request, requests.OutcomeOptions)
    arguments = join_outcomes, services(request).settings, await _logged(name, request), upload
    return Dispatched(request, len(upload.body), scoring.record, arguments)


@router.get(
    "/models/{name}/performance",
    summary="Measure the predictions that were served",
    tags=_TAGS,
    response_model=Performance,
    openapi_extra=query_of(requests.PerformanceOptions),
)
async def show_performance(name: Name, request: Request) -> Response:
    """The metrics against the outcomes and the drift of the inputs, in all and by period. With
    `version`, that version is tried on the same rows."""
    options, found = query_options(request, requests.PerformanceOptions), services(request)
    stored, kept = await _logged(name, request, options.version), {}
    if options.version:
        kept = await found.database.read(store.kept, name, options.version, *HASH_FILES)
    arguments = performance, found.settings, stored, options, kept
    return Dispatched(request, 0, scoring.record, arguments)


@router.get(
    "/models/{name}/log",
    summary="Download the log",
    tags=_TAGS,
    response_model=schemas.LoggedRows,
    response_description="JSON, or with `Accept: text/csv`, a line for each row.",
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
    openapi_extra=query_of(requests.LoggedRowsOptions),
)
async def show_log(name: Name, request: Request) -> Response:
    """The logged rows with their outcomes, as a table to train on."""
    options, settings = (
        query_options(request, requests.LoggedRowsOptions),
        services(request).settings,
    )
    arguments = settings, await _logged(name, request), options, wants_csv(request.scope)
    return Dispatched(request, 0, logged_rows, arguments)


@router.delete(
    "/models/{name}/log", summary="Stop the log, and erase it", tags=["Manage"], status_code=204
)
async def stop_log(name: Name, request: Request) -> Response:
    """The outcomes go with it."""
    query_options(request, requests.NoOptions)
    await services(request).database.write(log_settings.stop, name)
    await services(request).log_writer.erase_stopped()
    return Response(status_code=204)


async def _logged(name: str, request: Request, version: int | None = None) -> Stored:
    """A version whose model's log is on, once the predictions that were answered are in it."""
    catalog = services(request).catalog
    stored = await (catalog.get(name, version) if version else catalog.live_or_latest(name))
    required_log(stored)
    await services(request).log_writer.settle()
    return stored
