"""Whether a model's predictions are logged. The log itself lies apart, in `prediction_log`."""

import secrets
from collections.abc import Iterable

import sqlalchemy as sa

from linserve.registry import store
from linserve.registry.entries import Log
from linserve.registry.schema import models, versions
from linserve_core.errors import LinserveError

_VERSIONS_LOOKED_AT = 20


def start(connection: sa.Connection, name: str, days: float, asked: list[str] | None) -> Log:
    """Turns the log on, or changes its settings and keeps its rows."""
    latest = sorted(store.numbers_of(connection, name), reverse=True)[:_VERSIONS_LOOKED_AT]
    used: list[str] = []
    for number in filter(None, dict.fromkeys([store.live_number(connection, name), *latest])):
        try:
            used += store.open_version(connection, name, number).artifact.layout.features
        except LinserveError:
            continue  # A damaged version can't be tried on the rows anyway.
    earlier = of_model(connection, name)
    id = earlier.id if earlier else secrets.randbits(63)
    if asked is None:
        asked = earlier.asked if earlier else []
    log = Log(id=id, days=days, asked=asked, columns=list(dict.fromkeys([*used, *asked])))
    store.touch(connection, name, log=log.model_dump_json())
    return log


def stop(connection: sa.Connection, name: str) -> None:
    store.numbers_of(connection, name)  # Says so if there is no such model.
    store.touch(connection, name, log=None)


def keep_too(connection: sa.Connection, name: str, columns: Iterable[str]) -> None:
    """Logs a new version's columns from now on, so that it can be tried on the traffic."""
    if log := of_model(connection, name):
        log = log.model_copy(update={"columns": list(dict.fromkeys([*log.columns, *columns]))})
        store.touch(connection, name, log=log.model_dump_json())


def delete_version(connection: sa.Connection, name: str, number: int) -> None:
    """Deletes it, and stops logging the columns that it alone used."""
    store.delete_version(connection, name, number)
    if log := of_model(connection, name):
        if connection.scalar(sa.select(sa.exists().where(versions.c.model == name))):
            start(connection, name, log.days, None)
        else:
            store.touch(connection, name, log=None)


def of_model(connection: sa.Connection, name: str) -> Log | None:
    return Log.parsed(connection.scalar(sa.select(models.c.log).where(models.c.name == name)))


def of_all(connection: sa.Connection) -> list[Log]:
    texts = connection.scalars(sa.select(models.c.log).where(models.c.log.is_not(None)))
    return list(map(Log.model_validate_json, texts))
