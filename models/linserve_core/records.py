"""The base of everything that is stored or sent, and the types that its fields share."""

import base64
import math
import operator
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    StrictBool,
    StrictInt,
    StrictStr,
)
from pydantic_core import core_schema

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Label = StrictBool | StrictInt | StrictStr
Interval = Annotated[list[float], Field(min_length=2, max_length=2)]
# The default of a field that is left out of the JSON where it says nothing.
OPTIONAL: Any = Field(default=None, exclude_if=lambda value: value is None)
OPTIONAL_FLAG: Any = Field(default=False, exclude_if=operator.not_)
OPTIONAL_LIST: Any = Field(default=[], validate_default=True, exclude_if=operator.not_)

_FEWEST_PACKED = 50_000

# Every interval is at 95%: this many standard errors to each side.
Z_95 = 1.959963984540054


class Record(BaseModel):
    """Immutable, validated data. The docstring under a field is its OpenAPI description."""

    model_config = ConfigDict(
        # A process uses few of the records, and building them all would slow its start.
        defer_build=True,
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @property
    def field_values(self) -> dict[str, Any]:
        """By name, as they are. Unlike `dict(record)`, it has no cached property."""
        return {name: getattr(self, name) for name in type(self).model_fields}

    def revised(self, **changes: Any) -> Self:
        """A copy with changes. Unlike `model_copy`, it is validated, and keeps nothing cached."""
        return type(self)(**self.field_values | changes)


def _dumped(array: Floats) -> Any:
    """Many numbers of single precision are packed, in a fifth of the space of their digits."""
    with np.errstate(over="ignore"):
        if array.size < _FEWEST_PACKED or not ((single := array.astype("<f4")) == array).all():
            return array.tolist()
    return {"shape": list(array.shape), "float32": base64.b64encode(single.tobytes()).decode()}


def _finite_array(value: Any) -> Floats:
    if isinstance(value, dict):
        try:
            value = np.frombuffer(base64.b64decode(value["float32"]), "<f4").reshape(value["shape"])
        except (KeyError, TypeError) as error:
            raise ValueError("not an array of numbers") from error
    array = np.asarray(value)
    if array.dtype.kind not in "fiu" or not array.ndim:
        raise ValueError("not an array of numbers")
    array = np.ascontiguousarray(array, dtype=np.float64)
    if not np.isfinite(array).all():
        raise ValueError("not every number is finite")
    return array


# A numpy array in memory, and nested lists when dumped.
Array = Annotated[
    Floats,
    GetPydanticSchema(
        lambda _type, _handler: core_schema.no_info_plain_validator_function(
            _finite_array,
            serialization=core_schema.plain_serializer_function_ser_schema(_dumped),
        )
    ),
]


def finite_or_none(value: float | np.floating[Any]) -> float | None:
    """A figure for JSON, which has no NaN or infinity, so that an undefined one is null."""
    return float(value) if math.isfinite(value) else None
