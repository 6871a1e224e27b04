"""Storing, opening, listing and deleting versions. A version never changes once it is stored."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import sqlalchemy as sa
from pydantic import ValidationError

from linserve.registry.artifact import Artifact, checksum, load_artifact
from linserve.registry.dialects import undecoded
from linserve.registry.entries import DamagedEntry, Entry, Identity, Log, Promotion, Summary
from linserve.registry.schema import UPDATE_UNFINISHED, jobs, models, releases, versions
from linserve.registry.trained import Kept, KeptFiles, StoredFiles
from linserve_core.errors import LinserveError, Notice, Remedy, quote

_GROWTH_OF_ARRAYS_WHEN_STORED, _GROWTH_OF_OBJECTS = 9 / 8, 8
_IS_LIVE = versions.c.version == sa.func.coalesce(models.c.live_version, 0)
IDENTITIES = sa.select(
    versions.c.model, versions.c.version, _IS_LIVE.label("live"), versions.c.created_at
).join_from(versions, models, versions.c.model == models.c.name)


@dataclass(frozen=True)
class Stored:
    """A stored version, opened."""

    identity: Identity
    artifact: Artifact
    promotion: Promotion | None
    size: int
    """Of the artifact as stored, in bytes."""
    breaks: Sequence[Notice] | None = None
    """Set by a promotion or a rollback, in place of what it broke when it was stored."""
    log: Log | None = None
    """Its model's, if that is on. Only the catalog sets it."""

    @property
    def size_in_memory(self) -> int:
        """About. Its large arrays stay as they are, and all else becomes Python's objects."""
        model, counts = self.artifact.model, self.artifact.threshold_counts
        arrays = model.weights.nbytes + (3 * counts.tally.positives.nbytes if counts else 0)
        others = max(self.size - int(arrays * _GROWTH_OF_ARRAYS_WHEN_STORED), 0)
        # Scoring keeps a copy of the weights.
        return arrays + model.weights.nbytes + _GROWTH_OF_OBJECTS * others

    @cached_property
    def other_logged_columns(self) -> tuple[str, ...]:
        """Those that the log keeps, though this version doesn't use them."""
        own = set(self.artifact.layout.features)
        return tuple(name for name in self.log.columns if name not in own) if self.log else ()

    def columns_to_log(self, log: bool | None) -> tuple[str, ...] | None:
        """Those besides its features, given a request's `log`. None if the rows aren't logged."""
        return None if self.log is None or log is False else self.other_logged_columns

    def __getstate__(self) -> dict[str, Any]:
        """It goes to another process without what scoring has cached on it."""
        return vars(self) | {"artifact": Artifact.model_construct(**self.artifact.field_values)}


def touch(connection: sa.Connection, name: str, **changes: object) -> None:
    """Changes a model's row and its stamp, by which other processes notice any change to it."""
    stamp = secrets.randbelow(2**31 - 1) + 1
    update = sa.update(models).where(models.c.name == name)
    connection.execute(update.values(stamp=stamp, **changes))


def live_number(connection: sa.Connection, name: str) -> int | None:
    query = sa.select(models.c.live_version).where(models.c.name == name)
    return connection.scalar(query)


def add_version(connection: sa.Connection, name: str, summary: Summary, **columns: Any) -> int:
    """Stores a version under its model's next number, and returns that."""
    last = connection.scalar(sa.select(models.c.last_version).where(models.c.name == name))
    if last is None:
        connection.execute(sa.insert(models).values(name=name, last_version=0))
    number = (last or 0) + 1
    touch(connection, name, last_version=number)
    row = {"model": name, "version": number, "summary": summary.model_dump_json()}
    connection.execute(sa.insert(versions), row | columns)
    return number


def open_version(connection: sa.Connection, name: str, number: int) -> Stored:
    """Loads a version, or refuses it as missing or damaged."""
    row = _row(connection, name, number)
    identity = Identity(**{field: row[field] for field in Identity.model_fields})
    try:
        promotion = Promotion.model_validate_json(row["promotion"]) if row["promotion"] else None
        return Stored(identity, load_artifact(row["artifact"]), promotion, len(row["artifact"]))
    except ValueError:
        _damaged(name, number, "it is not a model in a format that this linserve knows")


def open_live(connection: sa.Connection, name: str) -> Stored | None:
    """Loads the live version; None if there is none, or it is damaged."""
    if (number := live_number(connection, name)) is not None:
        with suppress(LinserveError):
            return open_version(connection, name, number)
    return None


def dump(connection: sa.Connection, name: str, number: int) -> bytes:
    """A version's artifact as it is stored, once its checksum has passed."""
    return bytes(_row(connection, name, number)["artifact"])


def kept(connection: sa.Connection, name: str, number: int, *wanted: Kept) -> KeptFiles:
    """The wanted files that a version keeps beside its artifact; empty if there is no version."""
    columns = [undecoded(connection, versions.c[what]) for what in wanted]
    row = connection.execute(sa.select(*columns).where(_is(name, number))).one_or_none()
    return dict(zip(wanted, row or (), strict=False))


def files(
    connection: sa.Connection, name: str, number: int | None, *wanted: Kept
) -> StoredFiles | None:
    """A version's artifact and wanted files, for a training. With no number, the live one's."""
    if not (number := number or live_number(connection, name)):
        return None
    try:
        content = dump(connection, name, number)
    except LinserveError as error:
        if error.code != "damaged_artifact":
            return None
        content = b""
    return StoredFiles(number, content, kept(connection, name, number, *wanted) if wanted else {})


def entries_of(connection: sa.Connection, name: str) -> list[Entry | DamagedEntry]:
    """Each of a model's versions in brief."""
    return _entries(connection, versions.c.model == name) or no_model(name)


def model_entries(connection: sa.Connection) -> list[Entry | DamagedEntry]:
    """Each model's live version, or its latest if none is live."""
    own = versions.alias()
    latest = sa.select(sa.func.max(own.c.version)).where(own.c.model == models.c.name)
    shown = sa.func.coalesce(models.c.live_version, latest.scalar_subquery())
    return _entries(connection, versions.c.version == shown)


def delete_version(connection: sa.Connection, name: str, number: int) -> None:
    """Deletes a version that is not live, and its job."""
    if live_number(connection, name) == number:
        raise LinserveError(
            "version_is_live",
            f"Version {number} of {quote(name)} is live. Make another one live first, or delete "
            "the whole model.",
        )
    if not connection.execute(sa.delete(versions).where(_is(name, number))).rowcount:
        _no_version(connection, name, number)
    connection.execute(sa.delete(jobs).where(jobs.c.model == name, jobs.c.version == number))
    touch(connection, name)


def delete_model(connection: sa.Connection, name: str) -> None:
    """Deletes a model's versions and history, cancels its trainings, and turns its log off."""
    if not connection.execute(sa.delete(versions).where(versions.c.model == name)).rowcount:
        no_model(name)
    connection.execute(sa.delete(releases).where(releases.c.model == name))
    connection.execute(sa.delete(jobs).where(jobs.c.model == name, jobs.c.version.is_not(None)))
    # A training in hand would bring the model back.
    connection.execute(UPDATE_UNFINISHED.where(jobs.c.model == name).values(status="cancelled"))
    touch(connection, name, live_version=None, log=None)


def numbers_of(connection: sa.Connection, name: str) -> set[int]:
    """A model's version numbers. Refuses a model that has none."""
    found = set(connection.scalars(sa.select(versions.c.version).where(versions.c.model == name)))
    return found or no_model(name)


def no_model(name: str) -> NoReturn:
    listing = Remedy(goal="list the models", request="GET /models")
    raise LinserveError("model_not_found", f"There is no model {quote(name)}.", remedies=[listing])


def no_version(name: str, number: int) -> NoReturn:
    raise LinserveError(
        "version_not_found",
        f"The model {quote(name)} has no version {number}.",
        remedies=[Remedy(goal="list its versions", request="GET …/versions")],
    )


def _no_version(connection: sa.Connection, name: str, number: int) -> NoReturn:
    numbers_of(connection, name)  # Says so if there is no such model at all.
    no_version(name, number)


def _is(name: str, number: int) -> sa.ColumnElement[bool]:
    return sa.and_(versions.c.model == name, versions.c.version == number)


def _row(connection: sa.Connection, name: str, number: int) -> sa.RowMapping:
    """With an artifact whose bytes are still the ones that were stored."""
    stored = [undecoded(connection, c) for c in (versions.c.promotion, versions.c.artifact)]
    query = IDENTITIES.add_columns(versions.c.sha256, *stored).where(_is(name, number))
    if (row := connection.execute(query).mappings().one_or_none()) is None:
        _no_version(connection, name, number)
    if checksum(row["artifact"]) != row["sha256"]:
        _damaged(name, number, "it no longer matches its checksum")
    return row


def _entries(
    connection: sa.Connection, condition: sa.ColumnElement[bool]
) -> list[Entry | DamagedEntry]:
    stored = [undecoded(connection, c) for c in (versions.c.summary, versions.c.promotion)]
    query = IDENTITIES.add_columns(*stored).where(condition)
    entries = [_entry(**row) for row in connection.execute(query).mappings()]
    # Sorted here, since PostgreSQL's order depends on its locale.
    return sorted(entries, key=lambda entry: (entry.model, entry.version))


def _entry(
    summary: bytes | str, promotion: bytes | str | None, **identity: Any
) -> Entry | DamagedEntry:
    try:
        why = Promotion.model_validate_json(promotion) if promotion else None
        return Entry(**dict(Summary.model_validate_json(summary)), **identity, promotion=why)
    except ValidationError:
        return DamagedEntry(**identity)


def _damaged(name: str, number: int, why: str) -> NoReturn:
    raise LinserveError(
        "damaged_artifact",
        f"Version {number} of {quote(name)} is damaged: {why}. Use another `version`, train "
        "again, or restore a backup.",
    )
