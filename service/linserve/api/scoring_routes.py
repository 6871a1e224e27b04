"""Using a version on posted rows, and reading its metrics."""

from contextlib import suppress
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response

from linserve.api import examples, schemas, scoring
from linserve.api.context import Name, fits_on_loop, json_response, query_options, services
from linserve.api.dispatch import Dispatched, as_response
from linserve.api.headers import wants_csv
from linserve.api.openapi import query_of, upload_of
from linserve.api.score_answers import scores_answer
from linserve.api.uploads import receive_upload
from linserve.registry import store
from linserve.registry.hashes_file import HASH_FILES
from linserve.registry.store import Stored
from linserve.requests import (
    DriftOptions,
    ExplainOptions,
    MatchOptions,
    MetricsOptions,
    ScoreOptions,
    ThresholdOptions,
    TransformOptions,
    Upload,
)
from linserve.use_cases import evaluate
from linserve.use_cases.drift import Drift, drift
from linserve.use_cases.match import Match, match
from linserve.use_cases.predict import read_if_plain
from linserve_core.errors import LinserveError
from linserve_core.metrics.results import VersionMetrics
from linserve_core.records import Record

Versioned = TypeVar("Versioned", TransformOptions, ExplainOptions, DriftOptions, MatchOptions)

router = APIRouter(tags=["Score and judge"])


def _documented(schema: type[Record], options: type[Record] = ScoreOptions) -> dict[str, Any]:
    return {
        "response_model": schema,
        "response_description": "JSON, or with `Accept: text/csv`, a line for each row.",
        "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
        "openapi_extra": upload_of(schemas.RowsBody, options, examples.SCORE),
    }


@router.post(
    "/models/{name}/predict", summary="Predict classes", **_documented(schemas.Predictions)
)
async def predict(name: Name, request: Request) -> Response:
    """Columns may come in any order, and extra ones are passed over."""
    return await _predict(name, request, None)


@router.post(
    "/models/{name}/predict_proba",
    summary="Predict probabilities",
    **_documented(schemas.Probabilities),
)
async def predict_proba(name: Name, request: Request) -> Response:
    """The predictions, and each class's probability."""
    return await _predict(name, request, "probabilities")


@router.post(
    "/models/{name}/explain",
    summary="Explain the scores",
    **_documented(schemas.Explanations, ExplainOptions),
)
async def explain(name: Name, request: Request) -> Response:
    """Each column's contribution to each row's score, against the average training row. With the
    baseline they add up to the score."""
    upload, stored = await _receive(name, request, ExplainOptions)
    return Dispatched(
        request, len(upload.body), scoring.explain, (stored, upload, wants_csv(request.scope))
    )


@router.get(
    "/models/{name}/metrics",
    summary="Read the metrics from training",
    response_model=VersionMetrics,
    openapi_extra=query_of(ThresholdOptions),
)
async def training_metrics(name: Name, request: Request) -> Response:
    """`evaluated_on` says which rows they describe. With `threshold`, the same rows are counted
    again at that one."""
    options = query_options(request, ThresholdOptions)
    artifact = (await services(request).catalog.get(name, options.version)).artifact
    return json_response(evaluate.training_metrics(artifact, options.threshold))


@router.post(
    "/models/{name}/metrics",
    summary="Measure on new labelled rows",
    response_model=evaluate.PostedMetrics,
    openapi_extra=upload_of(schemas.LabelledRowsBody, MetricsOptions, examples.METRICS),
)
async def posted_metrics(name: Name, request: Request) -> Response:
    """The labels are found in the column that the model was trained on. Rows that it has learnt are
    counted as `n_seen`, and `unseen` has the metrics on the others. Nothing is stored."""
    upload, found = await receive_upload(request, MetricsOptions), services(request)
    stored, kept = await found.catalog.get(name, upload.options.version), {}
    # A loaded version is still measured while the database is away.
    with suppress(LinserveError):
        await found.catalog.check_reachable()
        kept = await found.database.read(store.kept, name, stored.identity.version, *HASH_FILES)
    arguments = evaluate.evaluate, stored, upload, kept
    return Dispatched(request, len(upload.body), scoring.record, arguments)


@router.post(
    "/models/{name}/drift",
    summary="Measure drift from the training rows",
    response_model=Drift,
    openapi_extra=upload_of(schemas.RowsBody, DriftOptions, examples.SCORE),
)
async def measure_drift(name: Name, request: Request) -> Response:
    """The population stability index of each column and of the score. No labels are needed."""
    upload, stored = await _receive(name, request, DriftOptions)
    return Dispatched(request, len(upload.body), scoring.record, (drift, stored, upload))


@router.post(
    "/models/{name}/match",
    summary="Match treated rows with controls",
    response_model=Match,
    openapi_extra=upload_of(schemas.LabelledRowsBody, MatchOptions, examples.METRICS),
)
async def match_rows(name: Name, request: Request) -> Response:
    """For a two-class model of who was treated. Each treated row, the highest score first, takes
    the untreated row of nearest score that is still free. Nothing is stored."""
    upload, stored = await _receive(name, request, MatchOptions)
    return Dispatched(request, len(upload.body), scoring.record, (match, stored, upload))


@router.post(
    "/models/{name}/transform",
    summary="Project on LDA's discriminants",
    **_documented(schemas.Projections, TransformOptions),
)
async def transform(name: Name, request: Request) -> Response:
    """For LDA models only."""
    upload, stored = await _receive(name, request, TransformOptions)
    return Dispatched(
        request, len(upload.body), scoring.transform, (stored, upload, wants_csv(request.scope))
    )


async def _predict(name: str, request: Request, key: str | None) -> Response:
    """Plain JSON is read by the fast path, and on the event loop if it is small."""
    upload, found = await receive_upload(request, ScoreOptions), services(request)
    stored, as_csv = await found.catalog.get(name, upload.options.version), wants_csv(request.scope)
    is_small = fits_on_loop(stored, len(upload.body), is_bulk=True)
    if is_small and (rows := read_if_plain(stored, upload)):
        scores = await found.predictor.predict_batched(stored, rows, upload.options.threshold)
        return as_response(scores_answer(key, stored, scores, as_csv, upload.options.top))
    arguments = stored, upload, key, as_csv, not is_small
    return Dispatched(request, len(upload.body), scoring.predict, arguments)


async def _receive(
    name: str, request: Request, schema: type[Versioned]
) -> tuple[Upload[Versioned], Stored]:
    upload = await receive_upload(request, schema)
    return upload, await services(request).catalog.get(name, upload.options.version)
