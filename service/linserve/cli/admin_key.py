"""The key that is generated when the server listens beyond loopback and none was given."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from linserve_core.errors import LinserveError


def key_path(data_dir: Path) -> Path:
    return data_dir / "admin.key"


def stored_key(data_dir: Path) -> str:
    path = key_path(data_dir)
    key = path.read_text(encoding="utf-8").strip() if path.exists() else ""
    if not key:
        raise LinserveError(
            "no_key",
            f"There is no key in {path}. If that file doesn't exist, one is generated when the "
            "server first listens beyond loopback without LINSERVE_ADMIN_KEY.",
        )
    return key


def ensure_key(data_dir: Path) -> str:
    if not key_path(data_dir).exists():
        # Written whole and then linked, so that servers starting together agree on one key.
        # A temporary file is readable by its owner alone.
        with tempfile.NamedTemporaryFile("w", dir=data_dir, encoding="utf-8") as draft:
            draft.write(secrets.token_urlsafe(32) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, key_path(data_dir))
    return stored_key(data_dir)
