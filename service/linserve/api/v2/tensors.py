"""Requests into arrays, and arrays into answers: as JSON, or by the binary tensor extension."""

import base64
import math
import struct
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any, NoReturn

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import ValidationError
from pydantic_core import from_json

from linserve.api.v2.schemas import Datatype, InferenceRequest, Tensor
from linserve.readers.json_rows import check_json_size
from linserve.readers.limits import check_cells, check_shape
from linserve_core.errors import LinserveError, quote
from linserve_core.records import Label

JSON_LENGTH = "inference-header-content-length"

_DTYPES = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
_LENGTH_BYTES = 4


def read_request(
    body: bytes, json_length: str | None
) -> tuple[InferenceRequest, list[NDArray[Any]]]:
    """With each input's elements, in its shape. Those of JSON and BYTES are Python objects."""
    if json_length is not None and not (
        json_length.isdecimal() and len(json_length) < 20 and 0 < int(json_length) <= len(body)
    ):
        _refuse("Inference-Header-Content-Length must be the length of the JSON at the start.")
    end = len(body) if json_length is None else int(json_length)
    try:
        request = InferenceRequest.model_validate(_parse(body[:end]), strict=True)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = ".".join(map(str, fault["loc"])) or "the body"
        _refuse(f"In the request, {where}: {fault['msg']}.")
    check_cells(sum(math.prod(tensor.shape) for tensor in request.inputs))

    arrays, rest = [], memoryview(body)[end:]
    if rest and any(tensor.content_type == "pd_json" for tensor in request.inputs):
        check_json_size(body)
    for tensor in request.inputs:
        check_shape(tensor.shape[0], max(math.prod(tensor.shape[1:]), len(request.inputs)))
        size = tensor.parameter("binary_data_size")
        if size is not None and not (type(size) is int and 0 <= size <= len(rest)):
            _refuse(f"The body has not got the `binary_data_size` of {quote(tensor.name)}.")
        flat = _from_json(tensor) if size is None else _from_binary(tensor, rest[:size])
        if len(flat) != math.prod(tensor.shape):
            _wrong_size(tensor)
        arrays.append(_decoded(tensor, flat).reshape(tensor.shape))
        rest = rest[size or 0 :]
    if len(rest):
        _refuse("The body goes on past the last input's `binary_data_size`.")
    return request, arrays


def label_datatype(classes: Sequence[Label]) -> Datatype:
    if isinstance(classes[0], str):
        return "BYTES"
    return "BOOL" if isinstance(classes[0], bool) else "INT64"


@dataclass(slots=True)
class Output:
    """A tensor of the answer, whose elements are made a run of rows at a time."""

    elements: Callable[[slice], NDArray[Any]]
    datatype: Datatype
    parameters: dict[str, Any]
    width: int = 1

    def as_json(self, some: slice) -> Any:
        flat = self.elements(some).ravel()
        return flat.tolist() if flat.dtype == object else flat

    def as_binary(self, some: slice) -> bytes:
        if self.datatype != "BYTES":
            return self.elements(some).astype(_DTYPES[self.datatype], copy=False).tobytes()
        texts = self.elements(some).tolist()
        encoded = {text: text.encode() for text in set(texts)}
        framed = {t: len(own).to_bytes(_LENGTH_BYTES, "little") + own for t, own in encoded.items()}
        return b"".join(map(framed.__getitem__, texts))

    def binary_size(self, n_rows: int, pieces: list[slice]) -> int:
        if self.datatype == "BYTES":
            return sum(map(len, map(self.as_binary, pieces)))
        return n_rows * self.width * np.dtype(_DTYPES[self.datatype]).itemsize


def _parse(text: bytes) -> Any:
    check_json_size(text)
    try:
        # Triton's client writes a blank as a bare NaN, which orjson and simdjson refuse.
        return from_json(text.removeprefix(BOM_UTF8), allow_inf_nan=True, cache_strings="keys")
    except ValueError:
        _refuse("The body is not valid JSON. If it has binary data, send its JSON's length too.")


def _from_json(tensor: Tensor) -> NDArray[Any]:
    cells = tensor.data
    if type(cells) is not list:
        _refuse(f"The input {quote(tensor.name)} needs `data`, as a list, or a `binary_data_size`.")
    if cells and type(cells[0]) is list:
        if any(type(row) is not list or [len(cells), len(row)] != tensor.shape for row in cells):
            _wrong_size(tensor)
        cells = reduce(iadd, cells, [])
    types = set(map(type, cells))
    try:
        if tensor.datatype.startswith("FP") and types <= {float, int, type(None)}:
            return _as_sent(_as_floats(cells, type(None) in types), tensor.datatype)
        if int in types:
            float(max(abs(cell) for cell in cells if type(cell) is int))
    except (OverflowError, struct.error):
        _refuse(f"The input {quote(tensor.name)} has a number that is too large.")
    return np.fromiter(cells, dtype=object, count=len(cells))


def _as_floats(cells: list[Any], has_nulls: bool) -> NDArray[np.float64]:
    """struct is three times as quick as numpy at this, but takes no None."""
    if has_nulls:
        return np.array(cells, dtype=np.float64)
    return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))


def _as_sent(numbers: NDArray[np.float64], datatype: Datatype) -> NDArray[Any]:
    """Clients write an FP32 0.1 as 0.10000000149. Numbers that were never so narrow stay whole."""
    if datatype == "FP64":
        return numbers
    with np.errstate(over="ignore"):
        narrow = numbers.astype(_DTYPES[datatype])
    return narrow if np.array_equal(narrow, numbers, equal_nan=True) else numbers


def _from_binary(tensor: Tensor, data: memoryview) -> NDArray[Any]:
    if tensor.datatype == "BYTES":
        return np.fromiter(_texts(tensor, data), dtype=object)
    if len(data) % np.dtype(_DTYPES[tensor.datatype]).itemsize:
        _wrong_size(tensor)
    return np.frombuffer(data, _DTYPES[tensor.datatype])


def _texts(tensor: Tensor, data: memoryview) -> Iterator[str]:
    """Each is its length in four bytes, and then its UTF-8."""
    end = 0
    for _ in range(math.prod(tensor.shape)):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            _wrong_size(tensor)
        try:
            yield str(data[start:end], "utf-8")
        except UnicodeDecodeError:
            _refuse(f"The input {quote(tensor.name)} has bytes that are not UTF-8 text.")
    if end < len(data):
        _wrong_size(tensor)


def _decoded(tensor: Tensor, cells: NDArray[Any]) -> NDArray[Any]:
    """Two content types wrap each element in text. The others send it as it is."""
    content_type = tensor.content_type
    if content_type not in ("base64", "pd_json"):
        return cells
    decode = _from_base64 if content_type == "base64" else orjson.loads
    try:
        decoded = (None if cell is None else decode(cell) for cell in cells.tolist())
        return np.fromiter(decoded, dtype=object, count=len(cells))
    except (TypeError, ValueError):
        form = "UTF-8 text in base64" if content_type == "base64" else "one value as JSON text"
        _refuse(
            f"The input {quote(tensor.name)} has the `content_type` {content_type}, so each of "
            f"its elements must be {form}."
        )


def _from_base64(text: str) -> str:
    return base64.b64decode(text, validate=True).decode()


def _wrong_size(tensor: Tensor) -> NoReturn:
    _refuse(f"The data of {quote(tensor.name)} doesn't fit its shape, {tensor.shape}.")


def _refuse(detail: str) -> NoReturn:
    raise LinserveError("malformed_body", detail)
