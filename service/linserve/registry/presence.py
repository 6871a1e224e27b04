"""Telling a process that has stalled from one that has died.

Neither reports on its jobs. But a process that has jobs holds a lock, which the system or the
database lets go only when it dies.
"""

import secrets
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Lock

import sqlalchemy as sa

from linserve.registry.dialects import is_sqlite

# After this long, even a process that is still there is given up.
SECONDS_OF_STALL = 120

# With another number, it makes a key for PostgreSQL's locks.
_KIND_OF_LOCK = int.from_bytes(b"lins")


class Presence:
    """This process's lock. Its methods block, and any thread may call them."""

    def __init__(self, engine: sa.Engine) -> None:
        self.number = secrets.randbits(31)
        self._engine, self._turn, self._held = engine, Lock(), ExitStack()
        self._connection: sa.Connection | sqlite3.Connection | None = None

    def hold(self) -> None:
        """Takes the lock, or keeps it. If that fails, the reports alone speak for the process."""
        with self._turn:
            try:
                if is_sqlite(self._engine):
                    self._hold_file()
                else:
                    self._hold_transaction()
            except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError):
                self._let_go()

    def release(self) -> None:
        with self._turn:
            self._let_go()

    def _hold_file(self) -> None:
        """SQLite knows how to lock a file on every system."""
        if self._connection is None:
            path = _path(self._engine, self.number)
            self._held.callback(path.unlink, missing_ok=True)
            file = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._connection = self._held.enter_context(closing(file))
            file.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")

    def _hold_transaction(self) -> None:
        """Not a session's lock, which a pooler such as PgBouncer would keep for another client."""
        if not isinstance(self._connection, sa.Connection):
            self._connection = self._held.enter_context(self._engine.connect())
        self._connection.exec_driver_sql(
            f"SET LOCAL idle_in_transaction_session_timeout = '{SECONDS_OF_STALL}s'; "
            f"SELECT pg_advisory_xact_lock({_KIND_OF_LOCK}, {self.number})"
        )

    def _let_go(self) -> None:
        self._connection = None
        with suppress(sa.exc.SQLAlchemyError, sqlite3.Error, OSError):
            self._held.close()


def is_present(connection: sa.Connection, number: int) -> bool:
    """Whether that process holds its lock."""
    if not is_sqlite(connection):
        return not connection.scalar(
            sa.select(sa.func.pg_try_advisory_xact_lock_shared(_KIND_OF_LOCK, number))
        )
    path = _path(connection.engine, number)
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=0, uri=True)) as file:
            file.execute("PRAGMA schema_version")
        path.unlink()
    except (sqlite3.Error, OSError) as error:
        return getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"
    return False


def _path(engine: sa.Engine, number: int) -> Path:
    return Path(engine.url.database or "").with_name(f"process-{number}.lock")
