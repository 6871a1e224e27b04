"""Settings, read from the environment."""

import os
from pathlib import Path
from typing import Annotated, Self

import platformdirs
from pydantic import Field, ValidationError

from linserve_core.errors import LinserveError
from linserve_core.records import Record

Megabytes = Annotated[float, Field(gt=0)]
Secret = Annotated[str | None, Field(repr=False)]


class Settings(Record):
    """Each is the variable of the same name in capitals, after LINSERVE_."""

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("linserve", False))
    database_url: Secret = None
    admin_key: Secret = None
    predict_key: Secret = None
    metrics_key: Secret = None
    source_root: Secret = None
    dask_address: str | None = None
    max_body_mb: Megabytes = 256
    cache_mb: Megabytes = 256
    trainers: Annotated[int, Field(ge=1)] = 2
    queue: Annotated[int, Field(ge=0)] = 32
    training_memory_mb: Megabytes | None = None

    @classmethod
    def from_environment(cls) -> Self:
        """An empty variable counts as unset, since that is how Compose passes an unset one."""
        given = {name: os.environ.get(_variable(name), "").strip() for name in cls.model_fields}
        try:
            settings = cls.model_validate({name: text for name, text in given.items() if text})
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            detail = fault["msg"].replace("Input", _variable(str(fault["loc"][0])))
            raise LinserveError("invalid_setting", f"{detail}.") from None
        if len(set(settings.keys)) < len(settings.keys):
            raise LinserveError("invalid_setting", "Two LINSERVE_…_KEY settings are the same key.")
        paths: dict[str, object] = {"data_dir": settings.data_dir.expanduser().absolute()}
        if settings.source_root and "://" not in settings.source_root:
            paths["source_root"] = str(Path(settings.source_root).expanduser().absolute())
        return settings.model_copy(update=paths)

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.admin_key, self.predict_key, self.metrics_key) if key]


def _variable(name: str) -> str:
    return f"LINSERVE_{name.upper()}"
