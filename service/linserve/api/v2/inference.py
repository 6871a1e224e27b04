"""Scoring a request's tensors, by the same rules as any other rows."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import orjson
from fastapi import Response
from numpy.typing import NDArray

from linserve import scoring
from linserve.api.v2.schemas import (
    Datatype,
    InferenceRequest,
    ModelMetadata,
    TensorMetadata,
    WantedOutput,
)
from linserve.api.v2.tensors import JSON_LENGTH, as_binary, label_datatype
from linserve.registry.artifact import Artifact
from linserve.registry.store import Stored
from linserve.requests import ScoreOptions
from linserve.scoring import Scores
from linserve.tables.cells import Cells, NumberCells, cells_from_values
from linserve.tables.limits import check_shape
from linserve.tables.table import Reading, Table, numbered_table
from linserve_core.errors import LinserveError
from linserve_core.options import parse_options, refuse_option

_BOTH = [WantedOutput(name="predict"), WantedOutput(name="predict_proba")]
# Triton's other extensions. To pass them over would give something other than what was asked for.
_NOT_SUPPORTED = ("classification", "shared_memory_region")


def score(artifact: Artifact, request: InferenceRequest, arrays: list[NDArray[Any]]) -> Scores:
    for output in request.outputs or ():
        for name in filter(output.parameter, _NOT_SUPPORTED):
            refuse_option(f"The parameter `{name}` is not supported.")
    given = {"threshold": request.parameter("threshold")}
    options = parse_options(ScoreOptions, given, strict=True)
    features = artifact.layout.features
    if len(arrays) > 1 or (request.inputs[0].name in features and arrays[0].size == len(arrays[0])):
        names = [tensor.name for tensor in request.inputs]
        if any(array.size != len(array) or len(array) != len(arrays[0]) for array in arrays):
            _refuse("With a tensor for each column, all must have the shape [N] or [N, 1].")
        return scoring.predict_table(artifact, _table(names, arrays), options)

    (matrix,) = arrays
    if matrix.ndim == 1:
        matrix = matrix[:, None] if len(features) == 1 else matrix[None]
    check_shape(*matrix.shape)
    if len(matrix) and matrix.dtype.kind == "f":
        plain = artifact.plain_reader.from_matrix(matrix.astype(np.float64, copy=False))
        if plain:
            return scoring.predict_plain(artifact, plain, options)
    table = _table([f"x{place}" for place in range(matrix.shape[1])], list(matrix.T), len(matrix))
    return scoring.predict_table(artifact, replace(table, is_bare=True), options)


def respond(stored: Stored, request: InferenceRequest, scores: Scores) -> Response:
    classes = stored.artifact.model.classes
    outputs, binary = [], []
    for wanted in request.outputs or _BOTH:
        datatype: Datatype = "FP64"
        values, parameters = scores.values, dict[str, Any](classes=orjson.dumps(classes).decode())
        if wanted.name == "predict":
            datatype = label_datatype(classes)
            values = np.array(classes, dtype=object)[scores.predicted].reshape(-1, 1)
            # MLServer's client decodes by this.
            parameters = {"content_type": "str" if datatype == "BYTES" else "np"}
        output: dict[str, Any] = {"name": wanted.name, "datatype": datatype, "shape": values.shape}
        is_binary = wanted.parameter("binary_data")
        if request.parameter("binary_data_output") if is_binary is None else is_binary:
            binary.append(as_binary(values, datatype))
            parameters["binary_data_size"] = len(binary[-1])
        else:
            output["data"] = values.ravel().tolist() if values.dtype == object else values.ravel()
        outputs.append(output | {"parameters": parameters})

    identity = stored.identity
    body: dict[str, Any] = {"model_name": identity.model, "model_version": str(identity.version)}
    if request.id is not None:
        body["id"] = request.id
    if notices := scores.posted.notices:
        # A parameter can only be a single value.
        body["parameters"] = {"warnings": orjson.dumps([n.model_dump() for n in notices]).decode()}
    text = orjson.dumps(body | {"outputs": outputs}, option=orjson.OPT_SERIALIZE_NUMPY)
    if not binary:
        return Response(text, media_type="application/json")
    headers = {JSON_LENGTH: str(len(text))}
    return Response(
        b"".join([text, *binary]), headers=headers, media_type="application/octet-stream"
    )


def metadata(stored: Stored, numbers: list[int]) -> ModelMetadata:
    layout, classes = stored.artifact.layout, stored.artifact.model.classes
    inputs = [
        TensorMetadata(
            name=c.name, datatype="FP64" if c.type == "number" else "BYTES", shape=[-1, 1]
        )
        for c in layout.columns
        if c.type != "ignored"
    ]
    if all((t.name, t.datatype) == (f"x{place}", "FP64") for place, t in enumerate(inputs)):
        inputs = [TensorMetadata(name="input", datatype="FP64", shape=[-1, len(inputs)])]
    return ModelMetadata(
        name=stored.identity.model,
        versions=list(map(str, numbers)),
        inputs=inputs,
        outputs=[
            TensorMetadata(name="predict", datatype=label_datatype(classes), shape=[-1, 1]),
            TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(classes)]),
        ],
    )


def _table(names: list[str], columns: list[NDArray[Any]], n_rows: int | None = None) -> Table:
    n_rows = len(columns[0]) if n_rows is None else n_rows
    return numbered_table(
        names, [_cells(c.ravel()) for c in columns], n_rows, Reading(format="json")
    )


def _cells(column: NDArray[Any]) -> Cells:
    if column.dtype.kind == "f":
        return NumberCells(column.astype(np.float64))
    return cells_from_values(column.tolist())


def _refuse(detail: str) -> NoReturn:
    raise LinserveError("invalid_rows", detail)
