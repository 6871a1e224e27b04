"""The tables, and opening the database at the current schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from linserve_core.errors import LinserveError

_SECONDS_TO_WAIT_FOR_LOCK = 30

metadata = sa.MetaData()

# A row outlives its model, so that a version number is never used twice.
models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
    sa.Column("live_version", sa.Integer),
)
versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("created_at", sa.Text, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    # Last, so that SQLite reads the other columns without paging through it.
    sa.Column("artifact", sa.LargeBinary, nullable=False),
)


def open_database(data_dir: Path) -> sa.Engine:
    """SQLite keeps its default rollback journal: WAL has a reported bug with racing writers."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(data_dir / "linserve.db")),
        connect_args={"timeout": _SECONDS_TO_WAIT_FOR_LOCK, "isolation_level": None},
        hide_parameters=True,
    )
    config = Config()
    config.set_main_option("script_location", "linserve.registry:migrations")
    try:
        with writing(engine) as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")
    except CommandError:
        raise LinserveError(
            "storage_unavailable",
            f"The database in {data_dir} was written by a newer linserve. Upgrade to open it.",
        ) from None
    return engine


@contextmanager
def reading(engine: sa.Engine) -> Iterator[sa.Connection]:
    try:
        with engine.connect() as connection:
            yield connection
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", "too many requests are waiting for it")
        raise LinserveError(
            "storage_unavailable", f"The database can't be used: {cause}. Nothing was changed."
        ) from error


@contextmanager
def writing(engine: sa.Engine) -> Iterator[sa.Connection]:
    """One transaction, which holds the write lock from its start so that racing writers queue."""
    with reading(engine) as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection
        connection.commit()
