"""The protocol's routes. Each that names a model also takes a version."""

import importlib.metadata
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, Request, Response

from linserve.api import examples
from linserve.api.bodies import Body
from linserve.api.context import Name, fits_on_loop, query_options, services
from linserve.api.dispatch import Dispatched, as_response
from linserve.api.headers import header
from linserve.api.openapi import FILE, KEY, json_body_of
from linserve.api.v2 import inference, schemas
from linserve.api.v2.metadata import configuration, metadata
from linserve.api.v2.tensors import JSON_LENGTH
from linserve.registry.store import Stored
from linserve.requests import NoOptions, VersionOption, parse_query

# In memory, for each byte of a body: binary numbers are used where they lie.
_JSON_COST_OVER_BINARY = 4
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {"error": {"type": "string", "description": "The cause and the remedy."}},
}
_REFUSED = {"description": "Refused.", "content": {"application/json": {"schema": _ERROR}}}
_VERSION = {
    "name": "version",
    "in": "path",
    "required": True,
    "description": "The version's number.",
    "schema": {"type": "integer", "example": 1},
}

router = APIRouter(
    prefix="/v2", tags=["Open Inference Protocol"], responses={"4XX": _REFUSED, "503": _REFUSED}
)


@router.get("/health/live", summary="Is the process alive?")
async def v2_live() -> schemas.Live:
    """Needs no key."""
    return schemas.Live()


@router.get("/health/ready", summary="Can its models score?")
async def v2_ready(request: Request) -> schemas.Ready:
    """Needs no key. Once it has read which models there are, they outlast the database."""
    if not services(request).catalog.has_been_read:
        await services(request).catalog.check_reachable()
    return schemas.Ready()


@router.get("", summary="Describe the server", dependencies=[Depends(KEY)])
async def v2_server() -> schemas.ServerMetadata:
    """Its name, release and extensions."""
    release = importlib.metadata.version("linserve")
    return schemas.ServerMetadata(
        version=release, extensions=["binary_tensor_data", "model_configuration"]
    )


async def v2_metadata(name: Name, request: Request) -> schemas.ModelMetadata:
    """The tensors that it takes and gives."""
    stored = await _stored(name, request)
    return metadata(stored, services(request).catalog.numbers_of(name))


async def v2_config(name: Name, request: Request) -> schemas.ModelConfiguration:
    """For Triton's tools, such as perf_analyzer."""
    return configuration(await _stored(name, request))


async def v2_model_ready(name: Name, request: Request) -> schemas.ModelReady:
    """Loads it, if it wasn't loaded."""
    await _stored(name, request)
    return schemas.ModelReady(name=name)


async def v2_infer(name: Name, request: Request) -> Response:
    """For clients of KServe, Triton and MLServer. Binary tensors are the quickest way to score in
    bulk: send the JSON's length as `Inference-Header-Content-Length`, and the data after it."""
    body, stored = await Body(request).whole(), await _stored(name, request)
    json_length = header(request.scope, JSON_LENGTH.encode()) or None
    if not fits_on_loop(stored, len(body), is_bulk=json_length is not None):
        size = len(body) if json_length is None else len(body) // _JSON_COST_OVER_BINARY
        return Dispatched(request, size, inference.infer, (stored, body, json_length))
    rows, threshold, encode = inference.decode(stored, body, json_length)
    scores = await services(request).predictor.predict_batched(stored, rows, threshold)
    return as_response(encode(scores))


async def _stored(name: str, request: Request) -> Stored:
    query_options(request, NoOptions)
    version = request.path_params.get("version")
    number = version and parse_query(VersionOption, [("version", version)]).version
    return await services(request).catalog.get(name, number)


def _add_model_routes(path: str, suffix: str, parameters: list[dict[str, Any]]) -> None:
    extra = {"parameters": parameters}
    add = partial(router.add_api_route, dependencies=[Depends(KEY)], openapi_extra=extra)
    add(path, v2_metadata, name=f"v2_metadata{suffix}", summary="Describe a model")
    add(
        f"{path}/config", v2_config, name=f"v2_config{suffix}", summary="Describe it as Triton does"
    )
    ready = f"{path}/ready"
    add(ready, v2_model_ready, name=f"v2_model_ready{suffix}", summary="Can a model score?")
    add(
        f"{path}/infer",
        v2_infer,
        methods=["POST"],
        name=f"v2_infer{suffix}",
        summary="Score tensors",
        response_model=schemas.InferenceResponse,
        responses={200: {"content": {"application/octet-stream": {"schema": FILE}}}},
        openapi_extra=json_body_of(schemas.InferenceRequest, examples.INFER) | extra,
    )


_add_model_routes("/models/{name}", "", [])
_add_model_routes("/models/{name}/versions/{version}", "_of_version", [_VERSION])
