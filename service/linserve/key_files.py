"""Secrets that the server makes for itself, and keeps in its data folder."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from linserve_core.errors import LinserveError

ADMIN_KEY, SITE_KEY = "admin.key", "site.key"


def stored_key(path: Path) -> str:
    key = path.read_text(encoding="utf-8").strip() if path.exists() else ""
    if not key:
        raise LinserveError(
            "no_key",
            f"There is no key in {path}. If that file doesn't exist, an admin key is generated "
            "when the server first listens beyond loopback without LINSERVE_ADMIN_KEY.",
        )
    return key


def ensure_key(path: Path) -> str:
    """32 random bytes, in URL-safe base64."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Written whole and then linked, so that servers starting together agree on one key.
        # A temporary file is readable by its owner alone.
        with tempfile.NamedTemporaryFile("w", dir=path.parent, encoding="utf-8") as draft:
            draft.write(secrets.token_urlsafe(32) + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    return stored_key(path)
