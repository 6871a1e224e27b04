"""Moving a model's live pointer, and the history of its moves."""

from dataclasses import replace

import sqlalchemy as sa

from linserve.registry import log_settings, store
from linserve.registry.artifact import Artifact
from linserve.registry.compatibility import breaking_changes
from linserve.registry.dialects import clock, timestamp
from linserve.registry.entries import Action, Identity, Promotion, Release
from linserve.registry.schema import UPDATE_UNFINISHED, jobs, releases
from linserve.registry.store import Stored
from linserve.registry.trained import Trained
from linserve_core.errors import LinserveError, Notice, Remedy, quote


def add(connection: sa.Connection, name: str, trained: Trained, artifact: Artifact) -> Stored:
    """Takes the next number, stores the version, and makes it live if it is to be."""
    live = store.live_number(connection, name)
    promotion = trained.promotion if isinstance(trained.promotion, Promotion) else None
    if promotion and promotion.promoted and promotion.against != live:
        reason = "The live version changed during this training, so the two were not compared."
        promotion = Promotion(promoted=False, reason=reason, against=live)
    goes_live = promotion.promoted if promotion else trained.promotion is not False
    if goes_live and (breaks := _breaks(connection, name, artifact)):
        reason = f"It went live in place of version {live}."
        promotion = promotion or Promotion(promoted=True, reason=reason, against=live)
        promotion = promotion.model_copy(update={"breaks": breaks})
    created_at = timestamp(clock(connection))
    number = store.add_version(
        connection,
        name,
        artifact.summary(),
        created_at=created_at,
        sha256=trained.sha256,
        artifact=trained.dump,
        promotion=promotion and promotion.model_dump_json(),
        **trained.kept,
    )
    log_settings.keep_too(connection, name, artifact.layout.features)
    if goes_live:
        _move(connection, name, number, "train")
    identity = Identity(model=name, version=number, live=goes_live, created_at=created_at)
    return Stored(identity, artifact, promotion, len(trained.dump))


def promote(
    connection: sa.Connection,
    name: str,
    number: int,
    action: Action = "promote",
    key_hash: str | None = None,
) -> Stored:
    """Makes a stored version live, and notes what that would break for callers."""
    # Opened first, so that nothing goes live that can't be served.
    stored = store.open_version(connection, name, number)
    if not stored.identity.live:
        stored = replace(stored, breaks=_breaks(connection, name, stored.artifact))
        _move(connection, name, number, action, key_hash)
    # A training from before this choice must not undo it.
    connection.execute(UPDATE_UNFINISHED.where(jobs.c.model == name).values(may_go_live=False))
    return replace(stored, identity=stored.identity.model_copy(update={"live": True}))


def roll_back(
    connection: sa.Connection, name: str, wanted: int | None = None, key_hash: str | None = None
) -> tuple[Stored, bool]:
    """Makes live the version that was live before. Gives it, and whether this call did so.

    With the `wanted` version or the hash of an Idempotency-Key, it is safe to repeat.
    """
    keyed = sa.select(releases.c.version).where(releases.c.model == name)
    done = key_hash and connection.scalar(keyed.where(releases.c.key_hash == key_hash))
    if done and wanted not in (None, done):
        raise LinserveError(
            "idempotency_key_reused",
            f"That Idempotency-Key was used to roll back to version {done}. Send a new one.",
        )
    if not done and wanted == store.live_number(connection, name):
        done = wanted
    if done:
        return store.open_version(connection, name, done), False
    any_version = Remedy(goal="make any version live", request="PUT …/live")
    if (number := previous(connection, name)) is None:
        cause = f"{quote(name)} has no version left that was live before."
        raise LinserveError("no_earlier_version", cause, remedies=[any_version])
    if wanted not in (None, number):
        cause = f"A rollback would now return to version {number}, and not to {wanted}."
        raise LinserveError("rollback_differs", cause, remedies=[any_version])
    return promote(connection, name, number, "rollback", key_hash), True


def previous(connection: sa.Connection, name: str) -> int | None:
    """The version that a rollback would make live.

    Each rollback goes further back, so a second one can't bring back what the first undid.
    """
    trail: list[int] = []
    for release in history(connection, name):
        if release.action == "rollback":
            del trail[len(trail) - trail[::-1].index(release.version) :]
        else:
            trail.append(release.version)
    others = store.numbers_of(connection, name) - set(trail[-1:])
    return next(filter(others.__contains__, reversed(trail)), None)


def history(connection: sa.Connection, name: str) -> list[Release]:
    """Every move of the model's live pointer, the oldest first."""
    store.numbers_of(connection, name)  # Says so if there is no such model.
    query = sa.select(releases.c.version, releases.c.action, releases.c.at)
    rows = connection.execute(query.where(releases.c.model == name).order_by(releases.c.number))
    return [Release(**row) for row in rows.mappings()]


def _breaks(connection: sa.Connection, name: str, artifact: Artifact) -> list[Notice]:
    live = store.open_live(connection, name)
    return breaking_changes(live.artifact, live.identity.version, artifact) if live else []


def _move(
    connection: sa.Connection, name: str, number: int, action: Action, key_hash: str | None = None
) -> None:
    store.touch(connection, name, live_version=number)
    latest = sa.select(sa.func.max(releases.c.number)).where(releases.c.model == name)
    last = connection.scalar(latest)
    release = Release(version=number, action=action, at=timestamp(clock(connection)))
    connection.execute(
        sa.insert(releases).values(
            model=name, number=(last or 0) + 1, key_hash=key_hash, **dict(release)
        )
    )
