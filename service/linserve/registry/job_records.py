"""Jobs as the database knows them, which is how every replica can see and cancel them.

The process that runs a job reports on it twice a second. A job that has gone unheard fails only
when another process has watched it stay so, since a stall or a step of the clock looks the same.
"""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from linserve.errors import Problem
from linserve.registry.dialects import clock, timestamp
from linserve.registry.presence import SECONDS_OF_STALL, is_present
from linserve.registry.schema import UNFINISHED, UPDATE_UNFINISHED, jobs, releases, versions
from linserve.schema.dates import SECONDS_IN_DAY
from linserve_core.errors import LinserveError, quote
from linserve_core.records import Record

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_SECONDS_OF_SILENCE = 8
_SECONDS_KEPT = 7 * SECONDS_IN_DAY
_MOST_LISTED = 100


class JobSummary(Record):
    """A training, as every replica sees it."""

    id: str
    """The job's ID."""
    model: str
    """The model that it trains."""
    created_at: str
    """When it was accepted, in ISO 8601 and UTC."""
    status: Status
    """Where it stands. The last three are final."""
    progress: float
    """The share of the work that is done, from 0 to 1."""
    version: int | None
    """The version that it made; null until it has succeeded."""
    error: Problem | None
    """Why it failed; null unless it did."""

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED


@dataclass(frozen=True)
class Claim:
    """An Idempotency-Key, and the request that it was sent with."""

    key_hash: str
    request_hash: str


def lost() -> LinserveError:
    """The error of a job whose server stopped."""
    return LinserveError(
        "training_stopped",
        "The server that ran this training stopped or lost its database, and nothing was stored. "
        "Send it again.",
    )


def open_job(
    connection: sa.Connection,
    name: str,
    claim: Claim | None,
    arrived: float | None,
    must_be_new: bool,
    owner: int,
) -> tuple[JobSummary, bool]:
    """Records a queued job, unless one already holds the claim. Gives it, and whether it is new.

    `arrived` is by this process's monotonic clock.
    """
    if claim and (earlier := claimed(connection, name, claim)):
        return earlier, False
    if must_be_new and _is_taken(connection, name):
        cause = f"There is a model {quote(name)} already, or one in training. Choose another name."
        raise LinserveError("model_exists", cause)
    now, id = clock(connection), secrets.token_hex(16)
    sent_at = arrived and now - (time.monotonic() - arrived)
    connection.execute(sa.delete(jobs).where(jobs.c.last_heard < now - _SECONDS_KEPT))
    row = {"id": id, "model": name, "status": "queued", "progress": 0, "owner": owner}
    times = {"created_at": timestamp(now), "last_heard": now, "sent_at": sent_at}
    connection.execute(sa.insert(jobs), row | times | (vars(claim) if claim else {}))
    return read(connection, id), True


def claimed(connection: sa.Connection, name: str, claim: Claim) -> JobSummary | None:
    """The job that holds this Idempotency-Key, if any. One that came to nothing gives it up."""
    query = sa.select(jobs).where(jobs.c.key_hash == claim.key_hash, jobs.c.model == name)
    for row in connection.execute(query).mappings().all():
        if (job := _summary(row)).status not in ("failed", "cancelled"):
            if row["request_hash"] != claim.request_hash:
                raise LinserveError(
                    "idempotency_key_reused",
                    "That Idempotency-Key was used for other rows or options. Send a new one.",
                )
            return job
    return None


def read(connection: sa.Connection, id: str) -> JobSummary:
    is_an_id = id.isascii() and id.isalnum()
    query = sa.select(jobs).where(jobs.c.id == id if is_an_id else sa.false())
    for row in connection.execute(query).mappings().all():
        return _summary(row)
    raise LinserveError(
        "job_not_found", "There is no such job. One is kept for 7 days, or until its version goes."
    )


def latest(connection: sa.Connection) -> list[JobSummary]:
    """The jobs that were most recently active."""
    query = sa.select(jobs).order_by(jobs.c.last_heard.desc()).limit(_MOST_LISTED)
    return [_summary(row) for row in connection.execute(query).mappings()]


def report(connection: sa.Connection, states: Mapping[str, tuple[Status, float]]) -> list[str]:
    """Records each job's heartbeat and progress. Returns those that are no longer wanted."""
    for id, (status, progress) in states.items():
        _update(connection, id, status=status, progress=progress)
    # One that has succeeded is still wanted: its process has yet to log it and to answer.
    is_wanted = jobs.c.id.in_(states) & jobs.c.status.in_([*UNFINISHED, "succeeded"])
    wanted = set(connection.scalars(sa.select(jobs.c.id).where(is_wanted)))
    return [id for id in states if id not in wanted]


def unheard(connection: sa.Connection, own: int) -> dict[str, float]:
    """The jobs that seem to have lost their process, and when each was last heard from.

    The lock of the process numbered `own` excuses none, since it knows which jobs it has.
    """
    query = sa.select(jobs.c.id, jobs.c.last_heard, jobs.c.owner)
    found, now = (
        connection.execute(query.where(jobs.c.status.in_(UNFINISHED))).all(),
        clock(connection),
    )

    def seems_lost(silence: float, owner: int | None) -> bool:
        is_excused = silence < SECONDS_OF_STALL and owner not in (None, own)
        return silence > _SECONDS_OF_SILENCE and not (
            is_excused and is_present(connection, owner or 0)
        )

    return {id: heard for id, heard, owner in found if seems_lost(abs(now - heard), owner)}


def give_up(connection: sa.Connection, last_heard: Mapping[str, float]) -> None:
    """Fails those of these jobs that have still not been heard from."""
    error = Problem.of(lost()).model_dump_json()
    for id, heard in last_heard.items():
        silent = UPDATE_UNFINISHED.where(jobs.c.id == id, jobs.c.last_heard == heard)
        connection.execute(silent.values(status="failed", error=error))


def may_go_live(connection: sa.Connection, id: str) -> bool:
    """False once a version was promoted or rolled back to during this job."""
    return bool(connection.scalar(sa.select(jobs.c.may_go_live).where(jobs.c.id == id)))


def is_overtaken(connection: sa.Connection, job: JobSummary) -> bool:
    """Whether a training that was sent later has already gone live."""
    own = jobs.alias()
    sent_at = sa.select(own.c.sent_at).where(own.c.id == job.id).scalar_subquery()
    went_live = (releases.c.model == jobs.c.model) & (releases.c.version == jobs.c.version)
    later = sa.select(jobs.c.id).join(releases, went_live)
    query = later.where(jobs.c.model == job.model, jobs.c.sent_at > sent_at).limit(1)
    return connection.scalar(query) is not None


def succeed(connection: sa.Connection, id: str, version: int) -> None:
    """Ends a job with its version. If it had ended, this raises, which undoes the storing."""
    if not _update(connection, id, status="succeeded", progress=1, version=version):
        raise why_ended(read(connection, id))


def fail(connection: sa.Connection, id: str, error: LinserveError) -> None:
    """Ends a job with its error, unless it had ended."""
    _update(connection, id, status="failed", error=Problem.of(error).model_dump_json())


def cancel(connection: sa.Connection, id: str) -> None:
    """Marks an unfinished job as cancelled. Its process stops it at its next heartbeat."""
    if not read(connection, id).is_finished:
        connection.execute(UPDATE_UNFINISHED.where(jobs.c.id == id).values(status="cancelled"))


def why_ended(job: JobSummary) -> LinserveError:
    """The error to give for a job that made no version."""
    if job.status == "cancelled":
        return LinserveError("job_cancelled", "This training was cancelled. Nothing was stored.")
    return job.error.as_error() if job.error else lost()


def _is_taken(connection: sa.Connection, name: str) -> bool:
    in_hand = sa.exists().where(jobs.c.model == name, jobs.c.status.in_(UNFINISHED))
    return bool(connection.scalar(sa.select(in_hand | sa.exists().where(versions.c.model == name))))


def _update(connection: sa.Connection, id: str, **changes: object) -> bool:
    update = UPDATE_UNFINISHED.where(jobs.c.id == id).values(
        last_heard=clock(connection), **changes
    )
    return bool(connection.execute(update).rowcount)


def _summary(row: sa.RowMapping) -> JobSummary:
    fields = {name: row[name] for name in JobSummary.model_fields}
    error = row["error"] and Problem.model_validate_json(row["error"])
    return JobSummary(**fields | {"error": error})
