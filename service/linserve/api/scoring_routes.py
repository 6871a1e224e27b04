"""Using a version on posted rows, and reading its metrics."""

from collections.abc import Callable
from typing import Any, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from linserve import scoring
from linserve.api import examples
from linserve.api.context import Name, json_response, query_options, services
from linserve.api.openapi import body_of, query_of
from linserve.api.schemas import (
    Explanations,
    LabelledRows,
    Predictions,
    Probabilities,
    Projections,
    Rows,
)
from linserve.api.score_responses import reasons_response, scores_response, wants_csv
from linserve.api.uploads import receive_upload
from linserve.registry.artifact import Artifact
from linserve.registry.store import Stored
from linserve.requests import (
    ExplainOptions,
    MetricsOptions,
    ScoreOptions,
    ThresholdOptions,
    TransformOptions,
    Upload,
)
from linserve_core.evaluation.report import Metrics
from linserve_core.records import Record

Versioned = TypeVar("Versioned", ScoreOptions, TransformOptions, ExplainOptions, MetricsOptions)

router = APIRouter(tags=["Score and judge"])


def _documented(schema: type[Record], options: type[Record] = ScoreOptions) -> dict[str, Any]:
    return {
        "response_model": schema,
        "response_description": "JSON, or with `Accept: text/csv`, a line for each row.",
        "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
        "openapi_extra": query_of(options) | body_of(Rows, options, examples.SCORE),
    }


@router.post("/models/{name}/predict", summary="Predict classes", **_documented(Predictions))
async def predict(name: Name, request: Request) -> Response:
    """Columns may come in any order, and extra ones are passed over."""
    return await _score(name, request, ScoreOptions, scoring.predict, None)


@router.post(
    "/models/{name}/predict_proba", summary="Predict probabilities", **_documented(Probabilities)
)
async def predict_proba(name: Name, request: Request) -> Response:
    """The predictions, and each class's probability."""
    return await _score(name, request, ScoreOptions, scoring.predict, "probabilities")


@router.post(
    "/models/{name}/explain",
    summary="Explain the scores",
    **_documented(Explanations, ExplainOptions),
)
async def explain(name: Name, request: Request) -> Response:
    """Each column's contribution to each row's score, against the average training row. With the
    baseline they add up to the score."""
    as_csv = wants_csv(request.headers.get("accept", ""))
    return await _with_rows(
        name,
        request,
        ExplainOptions,
        lambda stored, rows: reasons_response(
            stored, scoring.explain(stored.artifact, rows), as_csv
        ),
    )


@router.get(
    "/models/{name}/metrics",
    summary="Read the metrics from training",
    response_model=Metrics,
    openapi_extra=query_of(ThresholdOptions),
)
def training_metrics(name: Name, request: Request) -> Response:
    """`evaluated_on` says which rows they describe. With `threshold`, the same rows are counted
    again at that one."""
    options = query_options(request, ThresholdOptions)
    artifact = services(request).registry.get(name, options.version).artifact
    return json_response(scoring.training_metrics(artifact, options.threshold))


@router.post(
    "/models/{name}/metrics",
    summary="Measure on new labelled rows",
    response_model=scoring.PostedMetrics,
    openapi_extra=query_of(MetricsOptions)
    | body_of(LabelledRows, MetricsOptions, examples.METRICS),
)
async def posted_metrics(name: Name, request: Request) -> Response:
    """The labels are found in the column that the model was trained on. Nothing is stored."""
    return await _with_rows(
        name,
        request,
        MetricsOptions,
        lambda stored, upload: json_response(scoring.evaluate(stored.artifact, upload)),
    )


@router.post(
    "/models/{name}/transform",
    summary="Project on LDA's discriminants",
    **_documented(Projections, TransformOptions),
)
async def transform(name: Name, request: Request) -> Response:
    """For LDA models only."""
    return await _score(name, request, TransformOptions, scoring.transform, "projections")


async def _score(
    name: str,
    request: Request,
    schema: type[Versioned],
    score: Callable[[Artifact, Upload[Versioned]], scoring.Scores],
    key: str | None,
) -> Response:
    as_csv = wants_csv(request.headers.get("accept", ""))
    return await _with_rows(
        name,
        request,
        schema,
        lambda stored, upload: scores_response(stored, score(stored.artifact, upload), key, as_csv),
    )


async def _with_rows(
    name: str,
    request: Request,
    schema: type[Versioned],
    answer: Callable[[Stored, Upload[Versioned]], Response],
) -> Response:
    upload, registry = await receive_upload(request, schema), services(request).registry
    return await to_thread.run_sync(
        lambda: answer(registry.get(name, upload.options.version), upload)
    )
