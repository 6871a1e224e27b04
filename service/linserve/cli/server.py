"""Starting the server: its database, its key, and uvicorn."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from linserve.key_files import ADMIN_KEY, ensure_key
from linserve.logs import LIBRARY_LOGGING, log
from linserve.registry.database import Database
from linserve.registry.presence import SECONDS_OF_STALL
from linserve.settings import Settings, is_loopback
from linserve_core.errors import LinserveError

_COUNTS_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SHARED_MEMORY = "/dev/shm"


@contextmanager
def configured() -> Iterator[Settings]:
    """The settings, for work whose failure is one line and not a traceback."""
    try:
        yield Settings.from_environment()
    except (LinserveError, OSError) as error:
        sys.exit(f"linserve: {error}")


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    needs_generated_key = not settings.admin_key and (settings.keys or not is_loopback(host))
    if needs_generated_key and settings.database_url:
        raise LinserveError(
            "invalid_setting", "Set LINSERVE_ADMIN_KEY: replicas would each generate their own."
        )
    if settings.federation:
        _check_federation(settings)
    # Opened here first so that a bad database is one line, not a traceback from each worker.
    database = Database(settings)
    database.migrate()
    database.close()
    log(f"Models are stored in {database.place}")
    if needs_generated_key:
        os.environ["LINSERVE_ADMIN_KEY"] = ensure_key(settings.data_dir / ADMIN_KEY)
        log(
            f"Calls need a key, as 'Authorization: Bearer KEY'. One is kept in "
            f"{settings.data_dir / ADMIN_KEY}. To read it, run `linserve key`, or with Compose, "
            "`docker compose exec linserve linserve key`."
        )
    elif settings.admin_key:
        log("Calls need the key in LINSERVE_ADMIN_KEY, as 'Authorization: Bearer KEY'.")
    else:
        log("No key is set, so only this machine is served.")
    address = "localhost" if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    log(f"Starting at http://{address}:{port}/")
    # Keeps files in the working folder from shadowing modules in the workers.
    os.environ["PYTHONSAFEPATH"] = "1"
    with _counts_shared_among(workers):
        uvicorn.run(
            "linserve.app:app_from_environment",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=LIBRARY_LOGGING,
            access_log=False,
            # Where a WebSocket library is installed, uvicorn would log a handshake's query string.
            ws="none",
            http="linserve.api.connections:Connection",
            timeout_keep_alive=settings.keep_alive_seconds,
            server_header=False,
            # Only AccessControl asks who is calling, and it reads them itself.
            proxy_headers=False,
            # A worker that is merely busy must not be killed with its jobs.
            timeout_worker_healthcheck=SECONDS_OF_STALL,
        )


def _check_federation(settings: Settings) -> None:
    from linserve.federation.members import Membership, read_federation

    read_federation(settings)
    try:
        log(f"This server is the site {Membership.of(settings).name!r} of a federation.")
    except LinserveError as error:
        # The file is read for each request, so the key can be added without a restart.
        log(error.cause, "warning")


@contextmanager
def _counts_shared_among(workers: int) -> Iterator[None]:
    """prometheus-client adds up several workers' counts through files, which it maps to memory."""
    if workers == 1:
        os.environ.pop(_COUNTS_FOLDER, None)
        yield
        return
    # A mapped file on a disk that has filled up would crash the worker.
    in_memory = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="linserve-", dir=in_memory) as folder:
        os.environ[_COUNTS_FOLDER] = folder
        yield
