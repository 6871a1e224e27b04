"""The database, opened at the current schema, and used from the event loop without blocking it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from linserve.logs import log
from linserve.registry import dialects
from linserve.registry.schema import REVISION, metadata
from linserve.settings import Settings
from linserve_core.errors import LinserveError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Work = Callable[Concatenate[sa.Connection, Arguments], Result]

# A second, so that one connection that hangs isn't taken for the whole database.
WATCHERS = 2

_READERS, _WRITERS = 4, 2
_SECONDS_TO_ANSWER = 20
_STEPS_OF_WAITING = 100
# Not Alembic's usual name, which another program in the same database may want.
_VERSION_TABLE = "linserve_alembic_version"


class Unreachable(LinserveError):
    """The connection failed, so the same work may well succeed in a moment."""


class Outage:
    """Logs a database's failure once, until it has worked again."""

    def __init__(self, message: str) -> None:
        self._message, self._cause = message, ""

    def report(self, error: Exception) -> None:
        # The cause goes to the log alone, since it may name hosts and users.
        if (cause := _cause_of(error)) != self._cause:
            self._cause = cause
            log(self._message, "error", cause=cause)

    def end(self) -> None:
        self._cause = ""


class Database:
    """SQLite or PostgreSQL. `read` and `write` call a function with a connection, in a thread."""

    def __init__(self, settings: Settings) -> None:
        connections = _READERS + _WRITERS + WATCHERS + 1  # The last is for `Presence`.
        if settings.database_url:
            self.engine = dialects.postgres_engine(settings.database_url, connections)
            given = dialects.postgres_parameters(settings.database_url)
            name, host = given.get("dbname", "of its user"), given.get("host", "its socket")
            self.place = f"the PostgreSQL database {name} at {host}"
        else:
            self.engine = dialects.sqlite_engine(settings.data_dir / "linserve.db", connections)
            self.place = str(settings.data_dir)
        # Apart, so that waiting for the write lock or a large artifact can't delay the catalog.
        self._readers, self._writers, self._watchers = map(
            ThreadPoolExecutor, (_READERS, _WRITERS, WATCHERS)
        )
        self._outage = Outage("The database failed.")

    def migrate(self) -> None:
        """Creates the tables or brings them up to date. Refuses those of a newer linserve."""
        try:
            with self.engine.connect() as connection:
                is_usable = _is_current(connection) or _upgrade(connection)
            fault = None if is_usable else "a newer linserve wrote it. Upgrade to open it"
        except sa.exc.DBAPIError as error:
            fault = _cause_of(error)
        if fault:
            raise LinserveError("storage_unavailable", f"Can't use {self.place}: {fault}.")

    async def read(
        self, work: Work[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Calls `work` with a connection, and commits nothing."""
        return await self._run(self._readers, lambda connection: work(connection, *args, **kwargs))

    async def watch(self, work: Callable[[sa.Connection], Result]) -> Result:
        """A read for the catalog's polls, which waits behind no other kind."""
        return await self._run(self._watchers, work)

    async def write(
        self, work: Work[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Calls `work` in one transaction, which holds the write lock from its start."""

        def locked(connection: sa.Connection) -> Result:
            dialects.lock_for_writing(connection)
            result = work(connection, *args, **kwargs)
            connection.commit()
            return result

        return await self._run(self._writers, locked)

    async def write_unlocked(
        self, work: Work[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Writes without the lock: for lone statements that must not wait for another server."""

        def unlocked(connection: sa.Connection) -> Result:
            dialects.commit_each_statement(connection)
            return work(connection, *args, **kwargs)

        return await self._run(self._readers, unlocked)

    def close(self) -> None:
        for threads in (self._readers, self._writers, self._watchers):
            threads.shutdown(cancel_futures=True)
        self.engine.dispose()

    async def _run(self, threads: ThreadPoolExecutor, work: Callable[[Any], Result]) -> Result:
        def connected() -> Result:
            with self.engine.connect() as connection:
                return work(connection)

        running = asyncio.get_running_loop().run_in_executor(threads, copy_context().run, connected)
        try:
            result = await _in_time(running)
        except (sa.exc.DBAPIError, TimeoutError) as error:
            self._outage.report(error)
            if dialects.is_disk_full(getattr(error, "orig", None)):
                raise disk_full() from None
            refusal = unavailable(is_write=threads is self._writers)
            is_cut_off = isinstance(error, sa.exc.DBAPIError) and (
                error.connection_invalidated or not error.statement
            )
            raise Unreachable(*refusal.args) if is_cut_off else refusal from None
        self._outage.end()
        return result


def unavailable(*, is_write: bool = False) -> LinserveError:
    """The refusal for a database that can't be used just now."""
    doubt = " If it failed while saving, the change may have been made." if is_write else ""
    return LinserveError(
        "storage_unavailable",
        f"The database can't be used at the moment; the server's log says why.{doubt} Try again.",
    )


async def _in_time(running: asyncio.Future[Result]) -> Result:
    """A timeout in steps, so that a stall of this process, however long, uses up only one."""
    try:
        for _ in range(_STEPS_OF_WAITING):
            await asyncio.wait([running], timeout=_SECONDS_TO_ANSWER / _STEPS_OF_WAITING)
            if running.done():
                return running.result()
        raise TimeoutError
    finally:
        running.cancel()


def _is_current(connection: sa.Connection) -> bool:
    try:
        query = f"SELECT version_num FROM {_VERSION_TABLE}"
        return connection.scalar(sa.text(query)) == REVISION
    except sa.exc.DBAPIError:
        return False
    finally:
        connection.rollback()


def _upgrade(connection: sa.Connection) -> bool:
    # Imported here because most starts have nothing to migrate, and Alembic is slow to load.
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", "linserve.registry:migrations")
    dialects.lock_for_writing(connection)
    tables = set(sa.inspect(connection).get_table_names())
    if _VERSION_TABLE not in tables and tables >= {"alembic_version", *metadata.tables}:
        # Under schema 0003 it had the usual name. A copy leaves no key of that name behind.
        connection.exec_driver_sql(
            f"CREATE TABLE {_VERSION_TABLE} AS SELECT * FROM alembic_version"
        )
        connection.exec_driver_sql("DROP TABLE alembic_version")
    settings.attributes.update(connection=connection, version_table=_VERSION_TABLE)
    try:
        command.upgrade(settings, "head")
    except util.CommandError:
        return False
    connection.commit()
    return True


def disk_full() -> LinserveError:
    return LinserveError(
        "storage_full",
        "The database's disk is full, or refuses to be written. Nothing was changed, and stored "
        "models still score. Free some space and try again.",
    )


def _cause_of(error: Exception) -> str:
    """The first line only: PostgreSQL's details may quote the data."""
    return str(getattr(error, "orig", "no answer in time")).strip().partition("\n")[0]
