"""Keeping predictions in the log, off the scoring path.

The predictor's observer only puts each batch in a bounded buffer. A thread turns that into blocks
and writes them, five times a second. What finds the buffer full is dropped, and counted.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from threading import Lock
from typing import Any

import numpy as np

from linserve.logs import fault_fields, log
from linserve.prediction_log.blocks import MOST_BYTES, MOST_ROWS, Block, LoggedVersion, id_text
from linserve.prediction_log.inputs import Inputs
from linserve.prediction_log.store import LogStore, new_row
from linserve.registry import log_settings
from linserve.registry.catalog import Catalog, outlast_leases
from linserve.registry.database import Database
from linserve.registry.neighbours import Neighbours
from linserve.registry.store import Stored
from linserve.use_cases.predictor import Scores
from linserve_core.errors import LinserveError

_SECONDS_BETWEEN_WRITES = 0.2
# For another process to have written what it had in hand.
_SECONDS_TO_SETTLE = 0.5
_SECONDS_BETWEEN_TIDYINGS = 30
_SECONDS_OF_PATIENCE, _SECONDS_FOR_FLUSH, _SECONDS_AT_SHUTDOWN = 1, 5, 10
_BUFFER_BYTES = 64 * 2**20
_BYTES_PER_REQUEST, _BYTES_PER_ROW = 1_000, 100


@dataclass
class _Run:
    """Requests that will make one block."""

    stored: Stored
    log_id: int
    requests: list[Scores] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    n_rows: int = 0
    size: int = 0
    row: dict[str, Any] | None = None
    """As it is to be stored, once that has been tried."""

    def block(self) -> Block:
        artifact, requests = self.stored.artifact, self.requests
        rows = [scores.rows for scores in requests]
        ids = list(chain.from_iterable([own.ids[1] for own in rows if own.ids]))
        return Block(
            LoggedVersion(
                version=self.stored.identity.version,
                target=artifact.layout.target,
                classes=artifact.model.classes,
            ),
            np.repeat(self.times, [len(own.ids[1]) for own in rows if own.ids]),
            list(map(id_text, ids)),
            np.concatenate([scores.values for scores in requests]),
            np.concatenate([scores.predicted for scores in requests]),
            [None] * len(ids),
            Inputs.of(artifact.model.encoder, rows),
        )


class LogWriter:
    """One worker's buffer, and the upkeep of the logs."""

    def __init__(
        self,
        store: LogStore,
        database: Database,
        catalog: Catalog,
        neighbours: Neighbours,
        count: Callable[[str, bool, int], None],
    ) -> None:
        """`count` is given a model's name, whether some of its rows were kept, and how many."""
        self._store, self._database, self._catalog, self._count = store, database, catalog, count
        self._neighbours = neighbours
        self._lock, self._turn, self._thread = Lock(), asyncio.Lock(), ThreadPoolExecutor(1)
        self._open: dict[tuple[object, ...], _Run] = {}
        self._due: deque[_Run] = deque()
        self._size, self._dropped = 0, Counter[int]()
        self._written_until = self._worked_at = time.monotonic()

    def observe(self, stored: Stored, batch: Sequence[Scores]) -> None:
        """The predictor's observer."""
        if stored.log is None:
            return
        now, log_id = time.time(), stored.log.id
        with self._lock:
            for scores in batch:
                rows = scores.rows
                if rows.logged is None:
                    continue
                n_rows = len(rows.features.numbers)
                size = (
                    _BYTES_PER_REQUEST
                    + rows.text_size
                    + n_rows * (_BYTES_PER_ROW + stored.artifact.bytes_per_row)
                )
                if self._size and self._size + size > _BUFFER_BYTES:
                    self._drop(stored, log_id, n_rows)
                    continue
                key = log_id, stored.identity.version, type(rows.features), *rows.logged
                run = self._open.get(key) or self._open.setdefault(key, _Run(stored, log_id))
                run.requests.append(scores)
                run.times.append(now)
                run.n_rows += n_rows
                run.size += size
                self._size += size
                if run.n_rows >= MOST_ROWS or run.size >= 2 * MOST_BYTES:
                    self._due.append(self._open.pop(key))

    async def keep_up(self) -> None:
        """Paces a large request, which could outrun the database, for as long as that works."""
        while (
            self._size > _BUFFER_BYTES / 2
            and time.monotonic() - self._worked_at < _SECONDS_OF_PATIENCE
        ):
            await asyncio.sleep(0.01)

    async def settle(self) -> None:
        """Waits until the predictions that have been answered can be read."""
        await asyncio.gather(self.flush(), self._wait_for_neighbours())

    async def try_to_settle(self) -> None:
        """For a request that must be answered even while the log can't be written."""
        await asyncio.gather(self._wait_for_next_flush(), self._wait_for_neighbours())

    async def flush(self) -> None:
        """Writes what is in hand. If the database fails, the rest stays for the next time."""
        async with self._turn:
            began = time.monotonic()
            # The backlog first, so that while the database is away, runs grow and don't multiply.
            written = await self._write_due()
            with self._lock:
                self._due += self._open.values()
                self._open = {}
            written |= await self._write_due()
            self._written_until, self._worked_at = began, time.monotonic()
        # One may have been erased just before these rows reached it.
        if written and not written <= await self._logs_on():
            await self.tidy()

    async def erase_stopped(self) -> None:
        """After a log is turned off, waits for any rows on their way to it, and erases it."""
        await outlast_leases()
        await self._wait_for_next_flush()
        await self.tidy()

    async def tidy(self) -> None:
        """Erases the logs that are off, and what has expired of the others."""
        if ids := await asyncio.to_thread(self._store.log_ids):
            # Read second, so that it has every log that was on when the first was read.
            logs = {own.id: own for own in await self._database.read(log_settings.of_all)}
            for id in ids - logs.keys():
                await asyncio.to_thread(self._store.erase, id)
            for id in ids & logs.keys():
                await asyncio.to_thread(self._store.tidy, logs[id])

    async def keep_written(self) -> None:
        await asyncio.gather(
            _repeat(self.flush, _SECONDS_BETWEEN_WRITES),
            _repeat(self.tidy, _SECONDS_BETWEEN_TIDYINGS),
        )

    async def close(self) -> None:
        """Writes what is left, for a shutdown."""
        with suppress(LinserveError, TimeoutError):
            async with asyncio.timeout(_SECONDS_AT_SHUTDOWN):
                while self._due or self._open:
                    await self.flush()
        if n_rows := sum(run.n_rows for run in [*self._due, *self._open.values()]):
            log("Predictions could not be logged before the shutdown.", "error", rows=n_rows)
        self._thread.shutdown(wait=False)
        self._store.close()
        self._neighbours.leave()

    async def _wait_for_neighbours(self) -> None:
        await asyncio.sleep(_SECONDS_TO_SETTLE if self._neighbours.may_exist() else 0)

    async def _wait_for_next_flush(self) -> None:
        """It starts none, so it can give up without leaving a write half done."""
        asked_at = time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_FLUSH):
                while self._size and self._written_until < asked_at:
                    await asyncio.sleep(0.01)

    async def _write_due(self) -> set[int]:
        """Gives the IDs of the logs that it wrote to."""
        written = set()
        for _ in range(len(self._due)):
            run = self._due[0]
            if run.log_id in await self._logs_on():
                await asyncio.get_running_loop().run_in_executor(self._thread, self._write, run)
                written.add(run.log_id)
            with self._lock:
                self._size -= self._due.popleft().size
            self._worked_at = time.monotonic()
        return written

    async def _logs_on(self) -> set[int]:
        return {own.id for own in (await self._catalog.logs()).values()}

    def _write(self, run: _Run) -> None:
        if run.row is None:
            with self._lock:
                n_dropped = self._dropped.pop(run.log_id, 0)
            try:
                run.row = new_row(run.log_id, run.block(), n_dropped)
            except Exception as error:
                log("Predictions couldn't be logged.", "error", **fault_fields(error))
                with self._lock:
                    return self._drop(run.stored, run.log_id, run.n_rows)
            run.requests = []
        self._store.append(run.row)
        self._count(run.stored.identity.model, True, run.n_rows)

    def _drop(self, stored: Stored, log_id: int, n_rows: int) -> None:
        self._dropped[log_id] += n_rows
        self._count(stored.identity.model, False, n_rows)


async def _repeat(work: Callable[[], Any], seconds: float) -> None:
    while True:
        try:
            await work()
        except LinserveError:
            pass  # Its cause has been logged, and it is tried again.
        except Exception as error:
            log("The prediction log's upkeep failed.", "error", **fault_fields(error))
        await asyncio.sleep(seconds)
