"""The protocol's bodies."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from linserve_core.errors import quote
from linserve_core.options import refuse_option
from linserve_core.records import Record

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip


class _Sent(Record):
    # Each client adds fields of its own.
    model_config = ConfigDict(extra="ignore")

    parameters: dict[str, Any] | None = None
    """Options, such as those of the binary tensor extension."""

    def parameter(self, name: str) -> Any:
        return (self.parameters or {}).get(name)

    def _content_type(self, whose: str, *known: str) -> str | None:
        """Which of MLServer's codecs wrote the data, or will read it."""
        given: str | None = self.parameter("content_type")
        if given and given not in known:
            refuse_option(
                f"The `content_type` of {whose} is {quote(given)}, which is not supported. "
                f"Use one of {', '.join(known)}, or leave it out."
            )
        return given or None


class Tensor(_Sent):
    """A tensor, with its data."""

    name: str
    """A column's name; or for the one tensor that holds every column, any name."""
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1, max_length=2)]
    """[N, D] for all the columns, and [N] or [N, 1] for one, unless it is a vector."""
    datatype: Datatype
    """The type of its elements."""
    data: Any = None
    """The elements, row after row, flat or nested. Absent if they are sent in binary."""

    @property
    def content_type(self) -> str | None:
        known = "np", "pd", "str", "datetime", "base64", "pd_json"
        return self._content_type(f"the input {quote(self.name)}", *known)


class WantedOutput(_Sent):
    """An output to give."""

    name: Literal["predict", "predict_proba", "ids"]
    """Which."""

    @property
    def content_type(self) -> str | None:
        return self._content_type(f"the output {quote(self.name)}", "np", "pd", "str", "pd_json")


class InferenceRequest(_Sent):
    """Rows to score. `parameters` may hold a `threshold`, or `log` as false."""

    id: str | None = None
    """Echoed in the answer."""
    inputs: Annotated[list[Tensor], Field(min_length=1)]
    """One [N, D] tensor in the order of the feature columns, or one tensor for each column."""
    outputs: Annotated[list[WantedOutput], Field(max_length=3)] | None = None
    """Default: all, or `predict` alone if `parameters` has a `content_type`. There are `ids` only
    while the model's log is on."""

    @property
    def content_type(self) -> str | None:
        return self._content_type("the request", "np", "pd", "str")


class InferenceResponse(_Sent):
    """The scores. `parameters.warnings` holds any warnings, as JSON text."""

    model_name: str
    """The model's name."""
    model_version: str
    """The version that answered."""
    id: str | None = None
    """The request's, if it had one."""
    outputs: list[Tensor]
    """`predict` is [N, 1]. `predict_proba` is [N, K], and its `parameters.classes` names the K.
    As a column of a frame, or for `str`, it is [N, 1], with each row's K as JSON text."""


class TensorMetadata(Record):
    """An input or an output."""

    name: str
    """Its name."""
    datatype: Datatype
    """The type of its elements."""
    shape: list[int]
    """With −1 for any number of rows."""


class ModelMetadata(Record):
    """What a version takes and gives."""

    name: str
    """The model's name."""
    versions: list[str]
    """Every version's number."""
    platform: str = "linserve"
    """Always `linserve`."""
    inputs: list[TensorMetadata]
    """One for each feature column; or for a model of unnamed numbers, one for them all."""
    outputs: list[TensorMetadata]
    """`predict` and `predict_proba`, and while the model's log is on, `ids`."""


class TensorConfiguration(Record):
    """An input or an output, in Triton's words."""

    name: str
    """Its name."""
    data_type: str
    """The type of its elements, such as `TYPE_FP64`."""
    dims: list[int]
    """The shape of one row."""


class ModelConfiguration(Record):
    """What a version takes and gives, in Triton's words."""

    name: str
    """The model's name."""
    platform: str = "linserve"
    """Always `linserve`."""
    backend: str = "linserve"
    """Always `linserve`."""
    max_batch_size: int
    """The most rows in a request."""
    input: list[TensorConfiguration]
    """As the model's `inputs`."""
    output: list[TensorConfiguration]
    """As its `outputs`."""


class ServerMetadata(Record):
    """The server."""

    name: str = "linserve"
    """Always `linserve`."""
    version: str
    """Its release."""
    extensions: list[str]
    """The protocol's extensions that it has."""


class Live(Record):
    """The process is alive."""

    live: bool = True
    """Always true."""


class Ready(Record):
    """The server's models can score."""

    ready: bool = True
    """Always true; otherwise the answer is an error."""


class ModelReady(Ready):
    """The version can score."""

    name: str
    """The model's name."""
