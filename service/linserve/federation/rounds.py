"""A coordinator's side of a job: the questions of several fits, sent together in rounds."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from typing import TypeVar

import numpy as np

from linserve.federation import protocol
from linserve.federation.connections import Connections
from linserve.federation.members import Membership
from linserve.federation.messages import End, Job, Round
from linserve.federation.statistics import Query
from linserve.federation.survey import in_parts
from linserve.logs import log
from linserve_core.errors import LinserveError
from linserve_core.records import Floats

Result = TypeVar("Result")

_KEY_BYTES = 32
_SECONDS_TO_END = 2


class Rounds:
    """A round is sent once every fit that is running waits for it."""

    def __init__(self, connections: Connections, job: bytes, seconds: float) -> None:
        self._connections, self._job, self._seconds = connections, protocol.digest(job), seconds
        answers = connections.call(job, _KEY_BYTES, seconds)
        self._keys = {name: answer.hex() for name, answer in answers.items()}
        self._lock, self._n_fits = Lock(), 1
        self._waiting: list[tuple[Sequence[Query], Future[list[Floats]]]] = []
        self.count = 0

    def ask(self, queries: Sequence[Query]) -> list[Floats]:
        """Each one's total over all the sites."""
        totals = Future[list[Floats]]()
        with self._lock:
            self._waiting.append((queries, totals))
            self._send_if_all_wait()
        return totals.result()

    def together(self, fits: Sequence[Callable[[], Result]]) -> list[Result]:
        """Runs each in a thread, so that all take no more rounds than the longest."""

        def run(fit: Callable[[], Result]) -> Result:
            try:
                return fit()
            finally:
                with self._lock:
                    self._n_fits -= 1
                    self._send_if_all_wait()

        self._n_fits = len(fits)
        try:
            with ThreadPoolExecutor(len(fits)) as threads:
                futures = [threads.submit(run, fit) for fit in fits]
        finally:
            self._n_fits = 1
        return [future.result() for future in futures]

    def _send_if_all_wait(self) -> None:
        if not 0 < len(self._waiting) == self._n_fits:
            return
        waiting, self._waiting = self._waiting, []
        try:
            totals = iter(self._send([query for queries, _ in waiting for query in queries]))
        except Exception as error:
            for _, future in waiting:
                future.set_exception(error)
        else:
            for queries, future in waiting:
                future.set_result([next(totals) for _ in queries])

    def _send(self, queries: list[Query]) -> list[Floats]:
        self.count += 1
        questions = [query.question() for query in queries]
        round = Round(job=self._job, number=self.count, keys=self._keys, questions=questions)
        sizes = [int(np.count_nonzero(query.is_sent)) for query in queries]
        content, size = round.model_dump_json().encode(), protocol.answer_bytes(sum(sizes))
        answers = self._connections.call(content, size, self._seconds).values()
        total = protocol.total([answer[protocol.SIGNATURE_BYTES :] for answer in answers])
        if total is None:
            raise LinserveError("site_refused", "The sites' masks don't cancel, so one is faulty.")
        return list(map(Query.unpacked, queries, in_parts(total, sizes)))


@contextmanager
def running(membership: Membership, job: Job) -> Iterator[Rounds]:
    """Opens a job at each of its sites, and ends it however the block does."""
    connections, content = Connections(membership, job.sites), job.model_dump_json().encode()
    name = protocol.digest(content)
    try:
        yield (rounds := Rounds(connections, content, membership.federation.timeout))
    finally:
        connections.close(End(job=name).model_dump_json().encode(), _SECONDS_TO_END)
    traffic = {"bytes_sent": connections.bytes_sent, "bytes_received": connections.bytes_received}
    # Opening and ending are rounds too.
    log("Coordinated a job.", "info", federated_job=name[:16], rounds=rounds.count + 2, **traffic)
