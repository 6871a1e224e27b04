"""All that differs between SQLite and PostgreSQL."""

import os
import re
import sqlite3
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from linserve_core.errors import LinserveError

_SECONDS_TO_WAIT_FOR_LOCK, _SECONDS_TO_HOLD_LOCK = 15, 10
# Any numbers would do, as long as every replica takes the same ones.
REGISTRY_LOCK, LOG_LOCK = int.from_bytes(b"linserve"), int.from_bytes(b"linsvlog")
_POSTGRES_DEFAULTS = {
    "application_name": "linserve",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    # Without these, a query to a host that has vanished waits for a quarter of an hour.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
# With any driver, as SQLAlchemy's URLs name one.
_POSTGRES_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")
_POSTGRES_DISK_FULL = "53100"


def sqlite_engine(path: Path, connections: int, *, is_remade: bool = False) -> sa.Engine:
    """The engine for a database in the data folder, which is made if need be.

    It keeps SQLite's default rollback journal: WAL has a reported bug with racing writers. A file
    that goes is missed until it is back, unless it `is_remade` empty.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _SECONDS_TO_WAIT_FOR_LOCK, "isolation_level": None},
        pool_size=connections,
        hide_parameters=True,
    )
    may_make = True

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: object, record: Any, __: object, options: dict[str, Any]) -> sqlite3.Connection:
        nonlocal may_make
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if may_make else 'rw'}"
        connection = sqlite3.connect(uri, uri=True, **options)
        record.info["file"], may_make = _file_state(path), is_remade
        return connection

    @sa.event.listens_for(engine, "checkout")
    def check(_: object, record: Any, __: object) -> None:
        """A connection keeps to the file that it opened, though that be deleted or read-only."""
        if record.info["file"] != _file_state(path):
            raise sa.exc.DisconnectionError

    return engine


def is_writable(connection: sa.Connection) -> bool:
    """Whether a write would be allowed. SQLite needs the folder too, for its journal."""
    if is_sqlite(connection):
        path = Path(connection.engine.url.database or "")
        return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    return connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "off"


def postgres_engine(text: str, connections: int) -> sa.Engine:
    """The engine for a PostgreSQL URL."""
    return sa.create_engine(
        "postgresql+psycopg://",
        # A pooler such as PgBouncer may give each transaction another session.
        connect_args=postgres_parameters(text) | {"prepare_threshold": None},
        isolation_level="READ COMMITTED",
        pool_size=connections,
        max_overflow=2,
        pool_pre_ping=True,
        pool_use_lifo=True,
        hide_parameters=True,
    )


def postgres_parameters(url: str) -> dict[str, Any]:
    """As libpq reads them. No message repeats the URL, which may hold a password."""
    try:
        import psycopg
    except ImportError:
        raise LinserveError(
            "invalid_setting", "PostgreSQL needs its driver. Install linserve's extra, [postgres]."
        ) from None
    given, scheme = None, _POSTGRES_SCHEME.match(url)
    with suppress(psycopg.Error, ValueError):
        given = scheme and psycopg.conninfo.conninfo_to_dict(f"postgresql://{url[scheme.end() :]}")
    hosts, ports = (str((given or {}).get(name, "")) for name in ("host", "port"))
    if given is None or "@" in f"{hosts}{given.get('dbname')}" or ports.strip("0123456789,"):
        raise LinserveError(
            "invalid_setting",
            "LINSERVE_DATABASE_URL must look like postgresql://user:password@host:5432/database, "
            "with any @, / or % in the password written as %40, %2F or %25.",
        )
    # Of several hosts, only the primary can take a write.
    of_several = {"target_session_attrs": "read-write"} if "," in hosts else {}
    return _POSTGRES_DEFAULTS | of_several | given


def lock_for_writing(connection: sa.Connection, lock: int = REGISTRY_LOCK) -> None:
    """Takes the one write lock until the transaction ends, so that no two writes can race."""
    if is_sqlite(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return
    connection.exec_driver_sql(
        f"SET LOCAL lock_timeout = '{_SECONDS_TO_WAIT_FOR_LOCK}s'; "
        # A replica that freezes while it holds the lock must not stop the others for good.
        f"SET LOCAL idle_in_transaction_session_timeout = '{_SECONDS_TO_HOLD_LOCK}s'; "
        f"SELECT pg_advisory_xact_lock({lock})"
    )


def commit_each_statement(connection: sa.Connection) -> None:
    """For writes without the lock, so that a replica which freezes among them holds no row."""
    if not is_sqlite(connection):  # Which does so anyway.
        connection.execution_options(isolation_level="AUTOCOMMIT")


def clock(connection: sa.Connection) -> float:
    """Unix time by the database's clock, since the replicas' own may differ."""
    query = "SELECT extract(epoch FROM clock_timestamp())"
    if is_sqlite(connection):
        query = "SELECT (julianday('now') - julianday('1970-01-01')) * 86400"
    return float(connection.exec_driver_sql(query).scalar_one())


def timestamp(seconds: float) -> str:
    """Unix time in ISO 8601 and UTC."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def undecoded(connection: sa.Connection, column: sa.Column[Any]) -> sa.ColumnElement[Any]:
    """The column, selected so that damage fails our own checks and not the driver's decoding.

    SQLite keeps anything in any column.
    """
    return sa.cast(column, sa.LargeBinary).label(column.name) if is_sqlite(connection) else column


def is_disk_full(error: BaseException | None) -> bool:
    """Whether a driver's error means no room. SQLite reports a quota as a failed write."""
    is_sqlite_full = getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
    return is_sqlite_full or getattr(error, "sqlstate", "") == _POSTGRES_DISK_FULL


def is_sqlite(database: sa.Connection | sa.Engine) -> bool:
    return database.dialect.name == "sqlite"


def _file_state(path: Path) -> tuple[int, bool] | None:
    try:
        return path.stat().st_ino, os.access(path, os.W_OK)
    except OSError:
        return None
