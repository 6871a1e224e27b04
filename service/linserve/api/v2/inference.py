"""Decoding a request's tensors, by the same rules as any other rows, and encoding its scores."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import orjson
from numpy.typing import NDArray

from linserve.api.answers import Answer, json_content, listed
from linserve.api.v2 import schemas
from linserve.api.v2.metadata import metadata
from linserve.api.v2.tensors import JSON_LENGTH, Output, label_datatype, read_request
from linserve.prediction_log.ids import mark_for_log
from linserve.readers.cells import Cells, NumberCells, cells_from_values, value_text
from linserve.readers.limits import check_shape
from linserve.readers.spelling import header_key
from linserve.readers.table import Reading, numbered_table
from linserve.registry.store import Stored
from linserve.requests import ScoreOptions
from linserve.schema.apply import InputRows
from linserve.use_cases.predictor import Predictor, Scores
from linserve_core.data.labels import label_text
from linserve_core.errors import LinserveError, quote
from linserve_core.options import parse_options, refuse_option
from linserve_core.records import Label

# Each with its content type.
Outputs = list[tuple[schemas.WantedOutput, str | None]]

_ALL = [schemas.WantedOutput(name=name) for name in ("predict", "predict_proba", "ids")]
_OPTIONS, _NO_OPTIONS = ("threshold", "log"), ScoreOptions()
# The clients write whatever is in a BYTES tensor as text, even a blank.
_BLANKS_AS_TEXT = ("nan", "None", "<NA>")
# Triton's other extensions. To pass them over would give something other than what was asked for.
_NOT_SUPPORTED = ("classification", "shared_memory_region")


def decode(
    stored: Stored, body: bytes, json_length: str | None
) -> tuple[InputRows, float | None, Callable[[Scores], Answer]]:
    """A request's rows and threshold, and what writes their scores as it asks."""
    if json_length == "0":
        body, json_length = _with_header(stored, body)
    asked, arrays = read_request(body, json_length)
    options = read_options(asked)
    if stored.log and stored.columns_to_log(options.log) is None:
        # All that follows goes by `stored.log`.
        stored = replace(stored, log=None)
    encode = partial(respond, stored, asked, read_outputs(asked, stored))
    rows = read_rows(stored, asked, arrays)
    if stored.log:
        mark_for_log(rows, stored.artifact.layout.id_column)
    return rows, options.threshold, encode


def infer(predictor: Predictor, stored: Stored, body: bytes, json_length: str | None) -> Answer:
    rows, threshold, encode = decode(stored, body, json_length)
    return encode(predictor.predict(stored, rows, threshold))


def read_options(request: schemas.InferenceRequest) -> ScoreOptions:
    """Those of its parameters that are linserve's."""
    given = {name: own for name in _OPTIONS if (own := request.parameter(name)) is not None}
    return parse_options(ScoreOptions, given, strict=True) if given else _NO_OPTIONS


def read_outputs(request: schemas.InferenceRequest, stored: Stored) -> Outputs:
    """Which outputs to give, and as which content type.

    Settled before the rows are scored, so that no observer sees a request that is then refused.
    """
    outputs, default = request.outputs or [], request.content_type
    for output in outputs:
        for name in filter(output.parameter, _NOT_SUPPORTED):
            refuse_option(f"The parameter `{name}` is not supported.")
        if output.name == "ids" and not stored.log:
            refuse_option("The output `ids` is given only for rows that are logged.")
    # Most of MLServer's codecs can decode only one output, and its own server gives the first.
    outputs = outputs or _ALL[: 1 if default else 3 if stored.log else 2]
    # A frame must have outputs of one length. A lone one stays a tensor, which NumpyCodec reads.
    if default == "pd" and len(outputs) < 2:
        default = "np"
    return [(output, output.content_type or default) for output in outputs]


def read_rows(
    stored: Stored, request: schemas.InferenceRequest, arrays: list[NDArray[Any]]
) -> InputRows:
    """The rows in one [N, D] tensor, or in a tensor for each column."""
    artifact = stored.artifact
    features = artifact.layout.features
    sizes = {header_key(name): size for name, size in artifact.model.encoder.vector_sizes.items()}
    names = [tensor.name for tensor in request.inputs]
    if len(arrays) == len(features) == len(sizes) == 1:
        names = features
    is_column = [
        header_key(name) in sizes or array.size == len(array)
        for name, array in zip(names, arrays, strict=True)
    ]
    if len(arrays) > 1 or (is_column[0] and (names[0] in features or request.content_type == "pd")):
        for tensor, array, fits in zip(request.inputs, arrays, is_column, strict=True):
            if not fits or len(array) != len(arrays[0]):
                _refuse(
                    f"With a tensor for each column, all must be [N] or [N, 1], or [N, D] for a "
                    f"vector, and {quote(tensor.name)} is {tensor.shape}."
                )
        columns = [
            (name, _column(tensor, array, is_vector=header_key(name) in sizes))
            for name, tensor, array in zip(names, request.inputs, arrays, strict=True)
        ]
        return _from_columns(stored, columns, len(arrays[0]))

    (matrix,) = arrays
    if matrix.ndim == 1:
        matrix = matrix[:, None] if len(features) == 1 else matrix[None]
    check_shape(*matrix.shape)
    if len(matrix) and matrix.dtype.kind == "f":
        plain = artifact.plain_reader.from_matrix(matrix.astype(np.float64, copy=False))
        if plain:
            return plain
    names = artifact.reader.names_of_bare(matrix.shape[1])
    return _from_columns(stored, list(zip(names, matrix.T, strict=True)), len(matrix))


def respond(
    stored: Stored, request: schemas.InferenceRequest, wanted_outputs: Outputs, scores: Scores
) -> Answer:
    """The scores as tensors: in the JSON, or after it in binary."""
    classes, pieces, n_rows = (
        stored.artifact.model.classes,
        scores.pieces,
        len(scores.rows.features),
    )
    outputs, binary = [], []
    for wanted, content_type in wanted_outputs:
        own = _ENCODERS[wanted.name](scores, classes, content_type)
        output = {"name": wanted.name, "datatype": own.datatype, "shape": [n_rows, own.width]}
        is_binary = wanted.parameter("binary_data")
        if (request.parameter("binary_data_output") if is_binary is None else is_binary) is True:
            binary.append(map(own.as_binary, pieces))
            own.parameters["binary_data_size"] = own.binary_size(n_rows, pieces)
        else:
            output["data"] = listed(pieces, own.as_json)
        outputs.append(output | {"parameters": own.parameters})

    identity = stored.identity
    body: dict[str, Any] = {"model_name": identity.model, "model_version": str(identity.version)}
    if request.id is not None:
        body["id"] = request.id
    if notices := scores.rows.notices:
        # A parameter can only be a single value.
        body["parameters"] = {"warnings": _json([n.model_dump() for n in notices])}
    body["outputs"] = outputs
    if not binary:
        return Answer(json_content(body))
    # Its length comes first, so it is written whole. Only a mix of the two forms makes it long.
    text = text if isinstance(text := json_content(body), bytes) else b"".join(text)
    return Answer(chain([text], *binary), "application/octet-stream", {JSON_LENGTH: str(len(text))})


def _with_header(stored: Stored, raw: bytes) -> tuple[bytes, str]:
    """Triton's raw binary form, which has no JSON, as the request that it stands for."""
    inputs = metadata(stored, []).inputs
    width, datatypes = sum(own.shape[1] for own in inputs), [own.datatype for own in inputs]
    if datatypes == ["BYTES"]:
        raw, shape = len(raw).to_bytes(4, "little") + raw, [1, 1]
    elif "BYTES" in datatypes or (inputs[1:] and width > len(inputs)):
        _refuse("With no JSON, the model must take only numbers, or one vector, or one text.")
    elif len(raw) % (8 * width):
        _refuse(f"With no JSON, the body must be rows of {width} FP64 numbers, of 8 bytes each.")
    else:
        shape = [len(raw) // (8 * width), width]
    tensor = {"name": "input", "datatype": datatypes[0], "shape": shape}
    tensors = [tensor | {"parameters": {"binary_data_size": len(raw)}}]
    head = orjson.dumps({"inputs": tensors, "parameters": {"binary_data_output": True}})
    return head + raw, str(len(head))


def _labels(scores: Scores, classes: Sequence[Label], content_type: str | None) -> Output:
    if content_type in ("str", "pd_json"):
        classes = list(map(label_text if content_type == "str" else _json, classes))
    datatype = label_datatype(classes)
    if content_type != "pd_json":
        content_type = "str" if datatype == "BYTES" else "np"
    labels, predicted = np.array(classes, dtype=object), scores.predicted
    assert predicted is not None
    return Output(lambda some: labels[predicted[some]], datatype, {"content_type": content_type})


def _probabilities(scores: Scores, classes: Sequence[Label], content_type: str | None) -> Output:
    parameters = {"classes": _json(classes)}
    if content_type in (None, "np"):
        return Output(scores.values.__getitem__, "FP64", parameters, len(classes))
    # The other codecs pass over the shape, and take each element for a row.
    parameters["content_type"] = "str" if content_type == "str" else "pd_json"
    return Output(
        lambda some: np.array(list(map(_json, scores.values[some].tolist())), dtype=object),
        "BYTES",
        parameters,
    )


def _ids(scores: Scores, classes: Sequence[Label], content_type: str | None) -> Output:
    assert scores.rows.ids
    ids = scores.rows.ids[1]
    return Output(
        lambda some: np.array(list(map(value_text, ids[some])), dtype=object),
        "BYTES",
        {"content_type": "str"},
    )


_ENCODERS = {"predict": _labels, "predict_proba": _probabilities, "ids": _ids}


def _json(value: object) -> str:
    return orjson.dumps(value).decode()


def _column(tensor: schemas.Tensor, array: NDArray[Any], *, is_vector: bool) -> NDArray[Any]:
    """A vector is a row of the tensor, unless a frame has sent it whole, as one element."""
    width = math.prod(array.shape[1:])
    if is_vector and (width, tensor.content_type) != (1, "pd_json"):
        return array.reshape(len(array), width)
    return array.ravel()


def _from_columns(
    stored: Stored, columns: list[tuple[str, NDArray[Any]]], n_rows: int
) -> InputRows:
    artifact = stored.artifact
    levels = {header_key(c.name): c.indices for c in artifact.model.encoder.categories}
    cells = [_cells(column, levels.get(header_key(name))) for name, column in columns]
    table = numbered_table([name for name, _ in columns], cells, n_rows, Reading(format="json"))
    return artifact.reader.input_rows(
        table, logged=stored.other_logged_columns if stored.log else None
    )


def _cells(column: NDArray[Any], levels: Collection[str] | None) -> Cells:
    if column.ndim == 2:
        return cells_from_values(column.tolist())
    if column.dtype.kind == "f":
        # Through text, an FP32 0.1 is the level 0.1, and not 0.10000000149.
        return NumberCells((column if levels is None else column.astype(str)).astype(np.float64))
    blanks = [text for text in _BLANKS_AS_TEXT if text not in (levels or ())]
    return cells_from_values([None if cell in blanks else cell for cell in column.tolist()])


def _refuse(detail: str) -> NoReturn:
    raise LinserveError("invalid_rows", detail)
