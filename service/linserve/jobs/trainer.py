"""A training from its acceptance to its stored version. Every one is a job, waited for or not."""

import asyncio
import hashlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa

from linserve.errors import internal_error
from linserve.jobs.memory import Reservation
from linserve.jobs.pool import Pool, Task
from linserve.logs import fault_fields, log
from linserve.registry import job_records, releases, store
from linserve.registry.artifact import Artifact, load_artifact
from linserve.registry.catalog import Catalog, outlast_leases
from linserve.registry.database import Database, Unreachable, unavailable
from linserve.registry.entries import Promotion
from linserve.registry.job_records import Claim, JobSummary, Status
from linserve.registry.presence import Presence
from linserve.registry.store import Stored
from linserve.registry.trained import Kept, StoredFiles, Trained
from linserve.requests import ImportOptions, TrainOptions, UpdateOptions, Upload
from linserve.use_cases.hold_back import why_held_back
from linserve_core.errors import LinserveError

_SECONDS_BETWEEN_REPORTS = 0.5
_SECONDS_BETWEEN_CHECKS = 0.2
_CHECKS_BEFORE_GIVING_UP, _TRIES_TO_STORE = 10, 40
# What makes a version from each kind of request.
_MAKERS: dict[type, str] = {
    TrainOptions: "linserve.use_cases.train:train",
    UpdateOptions: "linserve.use_cases.update:update",
    ImportOptions: "linserve.exports.json_file:load",
}


@dataclass(frozen=True)
class _Running:
    task: Task
    outcome: asyncio.Task[Stored | LinserveError]


class Trainer:
    """Runs this process's trainings, updates and imports, and follows those of any other."""

    def __init__(self, database: Database, catalog: Catalog, pool: Pool) -> None:
        self.pool = pool
        self._database = database
        self._catalog = catalog
        self._presence = Presence(database.engine)
        self._running: dict[str, _Running] = {}
        # One model's updates take turns, which spares them from overtaking each other.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._reporter: asyncio.Task[None] | None = None

    async def submit(
        self,
        name: str,
        upload: Upload[Any],
        memory: Reservation | None,
        key: str | None,
        arrived: float,
        must_be_new: bool,
    ) -> tuple[JobSummary, bool]:
        """Starts a job, or finds the one with this key. Gives it, and whether it is new."""
        claim = None if key is None else await asyncio.to_thread(_claim, key, upload)
        if claim or must_be_new:
            await self._give_up_lost_jobs()
        # Looked up first, so that a retry needs no room in the queue.
        if claim and (earlier := await self._database.read(job_records.claimed, name, claim)):
            return earlier, False
        with ExitStack() as reservation:
            reservation.enter_context(self.pool.reserve())
            follows_live = isinstance(upload.options, UpdateOptions) and not upload.options.version
            sent = None if follows_live else arrived
            job, is_new = await self._database.write(
                job_records.open_job, name, claim, sent, must_be_new, self._presence.number
            )
            if is_new:
                self._start(job, upload, reservation.pop_all())
                if memory:
                    memory.hold_for(self._running[job.id].outcome)
        return job, is_new

    async def result(self, job: JobSummary) -> Stored:
        """Waits for the job, wherever it runs. Gives its version, or raises its error."""
        if running := self._running.get(job.id):
            await asyncio.wait([running.outcome])
            if not running.outcome.cancelled():
                outcome = running.outcome.result()
                if isinstance(outcome, LinserveError):
                    raise outcome
                return outcome
        while not (job := await self.job(job.id)).is_finished:
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        if job.version is None:
            raise job_records.why_ended(job)
        return await self._catalog.get(job.model, job.version)

    async def job(self, id: str) -> JobSummary:
        """A job as it stands now."""
        await self._give_up_lost_jobs()
        job = await self._database.read(job_records.read, id)
        # To show that a job succeeded is to answer its training.
        if job.status == "succeeded" and job.version != 1:
            await outlast_leases()
        return job

    async def latest(self) -> list[JobSummary]:
        await self._give_up_lost_jobs()
        jobs = await self._database.read(job_records.latest)
        await outlast_leases()
        return jobs

    async def cancel(self, id: str) -> JobSummary:
        """Cancels a job, wherever it runs, and gives it as it then stands."""
        await self._database.write(job_records.cancel, id)
        if (job := await self.job(id)).status == "cancelled":
            self._stop(id)
        return job

    async def abandon(self, id: str) -> None:
        """Stops one of this process's jobs, whether or not the database can be told."""
        self._stop(id)
        with suppress(LinserveError):
            await self.cancel(id)

    async def drain(self) -> None:
        """Lets the jobs in hand finish, for a shutdown."""
        if self._running:
            log("Finishing the jobs in hand.", jobs=len(self._running))
            await asyncio.wait([running.outcome for running in self._running.values()])
        if self._reporter:
            self._reporter.cancel()
        await asyncio.to_thread(self._presence.release)
        self.pool.close()

    async def _give_up_lost_jobs(self) -> None:
        """In steps, so that a stall of this process, or of them all, is not taken for silence."""
        unheard = await self._database.read(job_records.unheard, self._presence.number)
        if unheard := {id: heard for id, heard in unheard.items() if id not in self._running}:
            for _ in range(_CHECKS_BEFORE_GIVING_UP):
                await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
            await self._database.write(job_records.give_up, unheard)

    def _start(self, job: JobSummary, upload: Upload[Any], reservation: ExitStack) -> None:
        def forget(_: object) -> None:
            reservation.close()
            del self._running[job.id]

        turn = asyncio.Lock()
        if isinstance(upload.options, UpdateOptions):
            turn = self._turns.setdefault(job.model, turn)

        async def read_version(number: int | None, *kept: Kept) -> StoredFiles | None:
            return await self._database.read(store.files, job.model, number, *kept)

        task = Task(_MAKERS[type(upload.options)], upload, {"version": read_version})
        outcome = asyncio.create_task(self._run(job, task, turn))
        outcome.add_done_callback(forget)
        self._running[job.id] = _Running(task, outcome)
        if self._reporter is None or self._reporter.done():
            self._reporter = asyncio.create_task(self._report())

    def _stop(self, id: str) -> None:
        if id in self._running:
            self._running[id].outcome.cancel()

    async def _run(self, job: JobSummary, task: Task, turn: asyncio.Lock) -> Stored | LinserveError:
        try:
            async with turn:
                stored = await self._make(job, task)
        except LinserveError as refusal:
            error = refusal
        except Exception as fault:
            log("A version couldn't be stored.", "error", **fault_fields(fault))
            error = internal_error()
        else:
            identity = stored.identity
            log("Stored a version.", job=job.id, **identity.model_dump(exclude={"created_at"}))
            # Only under a name that is quite new can no process be holding an older answer.
            if identity.live and identity.version > 1:
                await outlast_leases()
            return stored
        log("A training failed.", "warning", job=job.id, model=job.model, code=error.code)
        with suppress(LinserveError):
            await self._database.write(job_records.fail, job.id, error)
        return error

    async def _make(self, job: JobSummary, task: Task) -> Stored:
        """An update that another worker's has overtaken starts again from that one."""
        while True:
            trained = await self.pool.run(task)
            # Opened first, so that nothing is stored that can't be served.
            artifact = await asyncio.to_thread(load_artifact, trained.dump)
            if stored := await self._store_patiently(job, trained, artifact):
                return stored

    async def _store_patiently(
        self, job: JobSummary, trained: Trained, artifact: Artifact
    ) -> Stored | None:
        """A finished training outlasts a restart of the database."""
        for _ in range(_TRIES_TO_STORE):
            with suppress(Unreachable):
                return await self._database.write(_store, job, trained, artifact)
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        raise unavailable(is_write=True)

    async def _report(self) -> None:
        while self._running:
            await asyncio.to_thread(self._presence.hold)
            await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)
            states: dict[str, tuple[Status, float]] = {
                id: ("running" if running.task.is_running else "queued", running.task.progress)
                for id, running in self._running.items()
            }
            with suppress(LinserveError):
                for id in await self._database.write_unlocked(job_records.report, states):
                    self._stop(id)
            if not self._running:
                await asyncio.to_thread(self._presence.release)


def _claim(key_hash: str, upload: Upload[Any]) -> Claim:
    request = hashlib.sha256(upload.options.model_dump_json().encode())
    request.update(upload.body)
    return Claim(key_hash, request.hexdigest())


def _store(
    connection: sa.Connection, job: JobSummary, trained: Trained, artifact: Artifact
) -> Stored | None:
    # An earlier try may have been saved just as its connection broke.
    if (number := job_records.read(connection, job.id).version) is not None:
        return store.open_version(connection, job.model, number)
    live = store.live_number(connection, job.model)
    if trained.follows_live not in (None, live):
        return None
    is_held_back = isinstance(trained.promotion, Promotion) and not trained.promotion.promoted
    if trained.promotion is not False and not is_held_back:
        verdict = _why_not_live(connection, job, trained, artifact) or _if_branched(artifact, live)
        trained = replace(trained, promotion=verdict or trained.promotion)
    stored = releases.add(connection, job.model, trained, artifact)
    job_records.succeed(connection, job.id, stored.identity.version)
    return stored


def _why_not_live(
    connection: sa.Connection, job: JobSummary, trained: Trained, artifact: Artifact
) -> Promotion | None:
    if trained.follows_live is None and not job_records.may_go_live(connection, job.id):
        reason = "A version was promoted or rolled back to during this training, and it stays live."
        return Promotion(promoted=False, reason=reason)
    if job_records.is_overtaken(connection, job):
        reason = "A training that was sent later finished first, and it stays live."
        return Promotion(promoted=False, reason=reason)
    if trained.promotion is None and (live := store.open_live(connection, job.model)):
        return why_held_back(live, artifact)
    return None


def _if_branched(artifact: Artifact, live: int | None) -> Promotion | None:
    if not artifact.parent or live in (None, artifact.parent):
        return None
    reason = (
        f"It replaced version {live} but starts from {artifact.parent}, so it lacks any batch "
        f"that only version {live} had learnt."
    )
    return Promotion(promoted=True, reason=reason, against=live)
