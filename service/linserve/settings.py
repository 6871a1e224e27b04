"""Settings, read from the environment."""

import os
import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from linserve_core.errors import LinserveError

Megabytes = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Secret = Annotated[str | None, Field(repr=False)]

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:.]+])(:\d+)?")
_DEFAULT_PORT = re.compile(r"^(http://.*):80$|^(https://.*):443$")
_ROOT_PATH = re.compile(r"(/(?!\.+(/|$))[\w.~-]+)*", re.ASCII)


class Settings(BaseSettings):
    """The server's settings. Each is the variable of the same name in capitals, after LINSERVE_."""

    model_config = SettingsConfigDict(
        frozen=True,
        # Or a stray linserve_admin_key could undo the real one.
        case_sensitive=True,
        env_prefix="LINSERVE_",
        alias_generator=lambda name: f"LINSERVE_{name.upper()}",
        validate_by_name=True,
    )

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("linserve", False))
    database_url: Secret = None
    admin_key: Secret = None
    predict_key: Secret = None
    metrics_key: Secret = None
    admin_key_previous: Secret = None
    predict_key_previous: Secret = None
    metrics_key_previous: Secret = None
    source_root: Secret = None
    dask_address: str | None = None
    federation: Path | None = None
    allowed_origins: Annotated[tuple[str, ...], NoDecode] = ()
    root_path: str = ""
    max_body_mb: Megabytes = 256
    request_memory_mb: Megabytes = 1024
    cache_mb: Megabytes = 512
    # Over a load balancer's usual 60, so that it is never this end that closes first.
    keep_alive_seconds: Annotated[int, Field(ge=1)] = 75
    trainers: Annotated[int, Field(ge=1)] = 2
    queue: Annotated[int, Field(ge=0)] = 32
    training_memory_mb: Megabytes | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A blank variable counts as unset, since that is how Compose passes an unset one."""
        stripped = {name: v.strip() if isinstance(v, str) else v for name, v in given.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    @field_validator("data_dir", "source_root", "federation")
    @classmethod
    def _absolute(cls, path: Any) -> Any:
        is_local = path and "://" not in str(path)
        return type(path)(Path(os.path.expanduser(path)).absolute()) if is_local else path

    @field_validator("allowed_origins", mode="before")
    @classmethod
    def _origins(cls, given: Any) -> Any:
        """Each as a browser writes it."""
        listed = given.split(",") if isinstance(given, str) else given
        origins = [own.strip().lower().removesuffix("/") for own in listed if own.strip()]
        if not all(map(_ORIGIN.fullmatch, origins)):
            raise ValueError(
                "Input should list origins such as https://app.example, with no path or *"
            )
        return tuple(_DEFAULT_PORT.sub(r"\1\2", own) for own in origins)

    @field_validator("root_path")
    @classmethod
    def _prefix(cls, given: str) -> str:
        if not _ROOT_PATH.fullmatch(path := f"/{given.strip('/')}".removesuffix("/")):
            raise ValueError("Input should be a path such as /scoring")
        return path

    @classmethod
    def from_environment(cls) -> Self:
        """Refuses a bad setting in one sentence, which names its variable and never its value."""
        try:
            settings = cls()
        except ValidationError as error:
            fault = error.errors()[0]
            detail = (
                fault["msg"].removeprefix("Value error, ").replace("Input", str(fault["loc"][0]))
            )
            raise LinserveError("invalid_setting", f"{detail}.") from None
        if len(set(settings.keys)) < len(settings.keys):
            raise LinserveError("invalid_setting", "Two LINSERVE_…_KEY settings are the same key.")
        return settings

    @property
    def keys(self) -> list[str]:
        return [key for _, key in self.roles_and_keys]

    @property
    def roles_and_keys(self) -> list[tuple[str, str]]:
        """A role has two keys while its key is being changed."""
        pairs = (
            (role, getattr(self, f"{role}_key{age}"))
            for role in ("admin", "predict", "metrics")
            for age in ("", "_previous")
        )
        return list(dict.fromkeys((role, key) for role, key in pairs if key))


def is_loopback(host: str) -> bool:
    """Whether a host's name or address means this machine."""
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
