"""Settings, read from the environment."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import platformdirs

from linserve_core.errors import LinserveError

DEFAULT_MAX_BODY_MB = 256


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    admin_key: str | None = field(default=None, repr=False)
    max_body_mb: float = DEFAULT_MAX_BODY_MB

    @classmethod
    def from_environment(cls) -> Self:
        """An empty variable counts as unset, since that is how Compose passes an unset one."""
        data_dir = os.environ.get("LINSERVE_DATA_DIR") or platformdirs.user_data_dir(
            "linserve", False
        )
        try:
            max_body_mb = float(os.environ.get("LINSERVE_MAX_BODY_MB") or DEFAULT_MAX_BODY_MB)
        except ValueError:
            max_body_mb = math.nan
        if not 0 < max_body_mb < math.inf:
            raise LinserveError("invalid_setting", "LINSERVE_MAX_BODY_MB must be a number above 0.")
        return cls(
            data_dir=Path(data_dir).expanduser().absolute(),
            admin_key=os.environ.get("LINSERVE_ADMIN_KEY", "").strip() or None,
            max_body_mb=max_body_mb,
        )
