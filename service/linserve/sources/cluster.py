"""Partitions on a Dask cluster: each worker reads its own, and keeps their typed rows.

Every task can be redone from the files, which is how the scheduler makes up for a lost worker.
"""

import asyncio
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any

import distributed

from linserve.logs import log
from linserve.sources.partitions import Partition
from linserve.sources.pieces import Recipe, Typed
from linserve.sources.summary import SourceSummary
from linserve_core.data.partitioned import Request
from linserve_core.data.statistic import Total, added
from linserve_core.errors import LinserveError

_SECONDS_TO_CONNECT = 5
_SECONDS_WITHOUT_WORKERS = 20
_SECONDS_BETWEEN_POLLS = 0.5
# Dask gives up on a task that kills its workers, but not on a result whose sending does.
_LOSSES_IN_ONE_STEP = 10
# More results than this are added up on the workers, so that they needn't all fit here.
_RESULTS_AT_ONCE = 16
_FAILURES = (
    OSError,
    CancelledError,
    distributed.KilledWorker,
    distributed.client.ClosedClientError,
)


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._loaded: list[Any] = []

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self._results(self._client.map(function, list(items), pure=False))

    def load(
        self, recipe: Recipe, partitions: list[Partition], progress: Callable[[float], None]
    ) -> SourceSummary:
        self._loaded = self._client.map(
            partial(_load, recipe), range(len(partitions)), partitions, pure=False
        )
        summaries, total = self._client.map(_summary, self._loaded, pure=False), SourceSummary()
        for start in range(0, len(summaries), _RESULTS_AT_ONCE):
            for summary in self._results(summaries[start : start + _RESULTS_AT_ONCE]):
                total.include(summary)
            progress(min((start + _RESULTS_AT_ONCE) / len(summaries), 1))
        return total

    def sum(self, request: Request[Total]) -> Total | None:
        # Pickled once, here. The scheduler would otherwise do it again for every task.
        work = partial(_sum, pickle.dumps(request))
        sums = self._client.map(work, self._loaded, pure=False)
        while len(sums) > _RESULTS_AT_ONCE:
            groups = [
                sums[start : start + _RESULTS_AT_ONCE]
                for start in range(0, len(sums), _RESULTS_AT_ONCE)
            ]
            sums = self._client.map(added, groups, pure=False)
        return added(self._results(sums))

    def _results(self, futures: list[Any]) -> list[Any]:
        """Dask would wait for ever for a worker, be it to do a task or to hand over its result."""
        loop = self._client.loop.asyncio_loop
        gathering = asyncio.run_coroutine_threadsafe(self._gather(futures), loop)
        try:
            self._watch_workers_until(gathering)
            return gathering.result()
        finally:
            gathering.cancel()

    def _watch_workers_until(self, gathering: Future[Any]) -> None:
        staffed, workers, losses = time.monotonic(), set[str](), 0
        while not wait([gathering], _SECONDS_BETWEEN_POLLS).done:
            before = workers
            workers = set(self._client.nthreads(callback_timeout=_SECONDS_WITHOUT_WORKERS))
            losses += bool(before - workers)
            if losses == _LOSSES_IN_ONE_STEP:
                raise _unavailable("keeps losing workers, most likely for want of memory")
            if workers:
                staffed = time.monotonic()
            elif time.monotonic() - staffed > _SECONDS_WITHOUT_WORKERS:
                raise _unavailable(f"has had no worker for {_SECONDS_WITHOUT_WORKERS} seconds")

    async def _gather(self, futures: list[Any]) -> list[Any]:
        # In order, so that of several faults in a source, the first is the one named.
        for future in futures:
            await distributed.wait(future)
            if future.status == "error":
                await future
        return list(await self._client.gather(futures))


@contextmanager
def on_cluster(address: str) -> Iterator[Cluster]:
    try:
        # The client's own timeout doesn't cover a scheduler that accepts and then says nothing.
        asyncio.run(asyncio.wait_for(_greet(address), _SECONDS_TO_CONNECT))
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = str(error).partition("\n")[0] or "no answer"
        log("The Dask scheduler failed.", "error", cause=cause)
        raise _unavailable("can't be reached at LINSERVE_DASK_ADDRESS") from None
    # Dask leaves tasks of its own to fail unheard, which asyncio would log as errors.
    client.loop.asyncio_loop.set_exception_handler(lambda *_: None)
    try:
        releases = client.run(
            version, "linserve", on_error="return", callback_timeout=_SECONDS_WITHOUT_WORKERS
        ).values()
        if any(release != version("linserve") for release in releases):
            raise _unavailable("has a worker without this release of linserve")
        with client.as_current():
            yield Cluster(client)
    except _FAILURES as error:
        log("The Dask cluster failed.", "error", cause=type(error).__name__)
        raise _unavailable("has stopped answering, or one task killed several workers") from None
    finally:
        with suppress(*_FAILURES):
            client.close(timeout=_SECONDS_TO_CONNECT)


async def _greet(address: str) -> None:
    credentials = distributed.Security().get_connection_args("client")
    async with distributed.rpc(address, connection_args=credentials) as scheduler:
        await scheduler.identity()


def _unavailable(fault: str) -> LinserveError:
    return LinserveError("cluster_unavailable", f"The Dask cluster {fault}. Nothing was stored.")


def _load(recipe: Recipe, number: int, partition: Partition) -> list[Typed]:
    return list(recipe.read(number, partition))


def _summary(loaded: list[Typed]) -> SourceSummary:
    total = SourceSummary()
    for typed in loaded:
        total.include(typed.summary)
    return total


def _sum(pickled: bytes, loaded: list[Typed]) -> Any:
    request = pickle.loads(pickled)
    pieces = (own for typed in loaded for own in typed.pieces.items())
    return added(request.answer(piece) for bucket, piece in pieces if bucket in request.buckets)
