"""The JSON export, which is the artifact as it is stored, and its way back in."""

from typing import NoReturn, get_args

import orjson
from pydantic import ValidationError

from linserve.exports.soundness import first_fault
from linserve.readers.json_rows import parse_document
from linserve.registry.artifact import Artifact, Format
from linserve.registry.store import Stored
from linserve.registry.trained import Trained
from linserve.requests import ExportChoices, ImportOptions, TrainOptions, Upload
from linserve_core.defaults import resolve_fit
from linserve_core.errors import LinserveError, Remedy, quote
from linserve_core.options import parse_options

_PICKLE_START = b"\x80"
_REMEDY = Remedy(goal="get a file that can be imported", request="GET …/export?format=json")


def write(asked: tuple[Stored, ExportChoices], _: object) -> bytes:
    stored = asked[0]
    return orjson.dumps(stored.artifact.model_dump(), option=orjson.OPT_APPEND_NEWLINE)


def load(upload: Upload[ImportOptions], _: object) -> Trained:
    artifact = _parse(upload.body)
    if fault := first_fault(artifact):
        _refuse(fault)
    try:
        options = parse_options(TrainOptions, artifact.options, strict=True)
        resolve_fit(options, artifact.model.classes)
    except LinserveError as error:
        _refuse(f"in `options`, {error.detail.rstrip('.')}")
    if None in artifact.options.values() or isinstance(options.weights, list):
        _refuse("`options` holds no null, and no list of `weights`")
    return Trained.of(artifact, upload.options.promote, {})


def _parse(body: bytes) -> Artifact:
    if body.startswith(_PICKLE_START):
        _refuse("it is a pickle, as the joblib export is, and a pickle is never opened")
    try:
        document = parse_document(body)
    except LinserveError as error:
        raise LinserveError(
            "invalid_export", f"This is not a JSON export. {error.cause}", remedies=[_REMEDY]
        ) from None
    if type(document.get("format")) is not int or "model" not in document:
        _refuse("it has no `format` and `model`")
    if document["format"] > max(get_args(Format)):
        raise LinserveError("invalid_export", "A newer linserve wrote this. Upgrade to import it.")
    try:
        # A parent's number means nothing on another server.
        return Artifact.model_validate(document | {"parent": None}, strict=True)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = f"at {quote('.'.join(map(str, fault['loc'])))}, " * bool(fault["loc"])
        _refuse(place + fault["msg"].removeprefix("Value error, "))


def _refuse(fault: str) -> NoReturn:
    raise LinserveError(
        "invalid_export", f"This is not a sound export: {fault}.", remedies=[_REMEDY]
    )
