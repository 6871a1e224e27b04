"""Immutable versions, and one pointer per model to the live one."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NoReturn

import sqlalchemy as sa
from pydantic import ValidationError

from linserve.registry.artifact import Artifact, checksum, load_artifact
from linserve.registry.database import models, reading, versions, writing
from linserve.registry.entries import DamagedEntry, Entry, Identity, Summary
from linserve_core.errors import LinserveError, quote

_ARTIFACTS_KEPT_OPEN = 64

_IS_LIVE = versions.c.version == models.c.live_version
_IDENTITIES = sa.select(
    versions.c.model, versions.c.version, _IS_LIVE.label("live"), versions.c.created_at
).join_from(versions, models, versions.c.model == models.c.name)


@dataclass(frozen=True)
class Stored:
    identity: Identity
    artifact: Artifact


class Registry:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        # A version never changes and its number is never reused, so this can't go stale.
        self._open = lru_cache(_ARTIFACTS_KEPT_OPEN)(self._load)

    def add(self, name: str, dump: bytes) -> Stored:
        """Takes the next number, stores the version and makes it live, all or nothing."""
        # Opened first, so that nothing goes live that can't be served.
        artifact = load_artifact(dump)
        sha256, this_model = checksum(dump), models.c.name == name
        with writing(self._engine) as connection:
            last = connection.scalar(sa.select(models.c.last_version).where(this_model))
            number = (last or 0) + 1
            row = sa.update(models).where(this_model) if last else sa.insert(models)
            connection.execute(row.values(name=name, last_version=number, live_version=number))
            created_at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            connection.execute(
                sa.insert(versions).values(
                    model=name,
                    version=number,
                    created_at=created_at,
                    summary=_summary(artifact).model_dump_json(),
                    sha256=sha256,
                    artifact=dump,
                )
            )
        identity = Identity(model=name, version=number, live=True, created_at=created_at)
        return Stored(identity, artifact)

    def get(self, name: str, version: int | None) -> Stored:
        identity = self._identify(name, version)
        return Stored(identity, self._open(name, identity.version))

    def _identify(self, name: str, version: int | None) -> Identity:
        which = _IS_LIVE if version is None else versions.c.version == version
        for row in self._rows(_IDENTITIES.where(versions.c.model == name, which)):
            return Identity(**row)
        if version is None:
            _no_model(name)
        live = self._identify(name, None).version
        raise LinserveError(
            "version_not_found",
            f"The model {quote(name)} has no version {version}. Its live version is {live}.",
        )

    def dump(self, name: str, version: int) -> bytes:
        """The artifact's bytes, if they are still the ones that were stored."""
        query = sa.select(_as_bytes(versions.c.artifact), versions.c.sha256)
        for row in self._rows(query.where(versions.c.model == name, versions.c.version == version)):
            if checksum(row["artifact"]) != row["sha256"]:
                _damaged(name, version, "it no longer matches its checksum")
            return bytes(row["artifact"])
        _no_model(name)

    def live_entries(self) -> list[Entry | DamagedEntry]:
        return self._entries(_IS_LIVE)

    def entries_of(self, name: str) -> list[Entry | DamagedEntry]:
        return self._entries(versions.c.model == name) or _no_model(name)

    def delete(self, name: str) -> None:
        with writing(self._engine) as connection:
            if not connection.execute(sa.delete(versions).where(versions.c.model == name)).rowcount:
                _no_model(name)
            connection.execute(
                sa.update(models).where(models.c.name == name).values(live_version=None)
            )

    def check_reachable(self) -> None:
        self._rows(sa.select(models.c.name).limit(1))

    def close(self) -> None:
        self._engine.dispose()

    def _load(self, name: str, version: int) -> Artifact:
        dump = self.dump(name, version)
        try:
            return load_artifact(dump)
        except ValueError:
            _damaged(name, version, "it is not a model in a format that this linserve knows")

    def _entries(self, condition: sa.ColumnElement[bool]) -> list[Entry | DamagedEntry]:
        query = _IDENTITIES.add_columns(_as_bytes(versions.c.summary)).where(condition)
        return [
            _entry(**row)
            for row in self._rows(query.order_by(versions.c.model, versions.c.version))
        ]

    def _rows(self, query: sa.Executable) -> list[dict[str, Any]]:
        with reading(self._engine) as connection:
            return [dict(row) for row in connection.execute(query).mappings()]


def _as_bytes(column: sa.Column[Any]) -> sa.Label[bytes]:
    """So that a damaged value fails our own checks, not the driver's decoding."""
    return sa.cast(column, sa.LargeBinary).label(column.name)


def _summary(artifact: Artifact) -> Summary:
    model, metrics = artifact.model, artifact.metrics.headline()
    return Summary(kind=model.kind, n_rows=artifact.n_rows, classes=model.classes, metrics=metrics)


def _entry(summary: bytes, **identity: Any) -> Entry | DamagedEntry:
    try:
        return Entry(**dict(Summary.model_validate_json(summary)), **identity)
    except ValidationError:
        return DamagedEntry(**identity)


def _no_model(name: str) -> NoReturn:
    raise LinserveError(
        "model_not_found", f"There is no model {quote(name)}. GET /models lists those there are."
    )


def _damaged(name: str, version: int, why: str) -> NoReturn:
    raise LinserveError(
        "damaged_artifact",
        f"Version {version} of {quote(name)} is damaged: {why}. Use another `version`, train "
        "again, or restore a backup.",
    )
