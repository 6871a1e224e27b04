"""A bounded pool of processes, with a bounded queue.

Work runs in a process so that it can be cancelled, or run out of memory, and harm no scoring.
"""

import asyncio
import os
import pickle
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linserve.errors import internal_error
from linserve.logs import log, request_fields
from linserve.settings import Settings
from linserve_core.errors import LinserveError

_SECONDS_BETWEEN_MEMORY_CHECKS = 0.02
_SECONDS_KEPT_IDLE = 300
_TRAINERS_SHARE_OF_CONTAINER = 0.7
_NO_LIMIT = 2**60
_CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]


@dataclass
class Task:
    """A function to call in a process, with one argument, and how far it has got."""

    function: str
    """Its name, so that the serving process never loads SciPy."""
    argument: object
    handlers: Mapping[str, Callable[..., Awaitable[object]]] = field(default_factory=dict)
    """For each kind of message that it may send before its result. A question gets the reply."""
    is_running: bool = False
    progress: float = 0


class _Process:
    def __init__(self, modules: Sequence[str], niceness: int) -> None:
        # -P keeps files in the working folder from shadowing modules.
        command = [sys.executable, "-P", "-c", "from linserve.jobs.worker import main; main()"]
        command += modules
        # In a group of its own, Ctrl-C reaches only the server, which lets this finish.
        group = 0 if os.name == "posix" else None
        self._popen = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=group
        )
        _lower_priority(self._popen.pid, niceness)
        self._thread = ThreadPoolExecutor(1)

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    @property
    def memory(self) -> int:
        import psutil  # Slow to load, and a server that only scores never needs it.

        try:
            return psutil.Process(self._popen.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def exchange(self, *messages: object) -> asyncio.Future[tuple[str, Any]]:
        """Sends the messages, and gets the next one back."""
        return asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, messages)

    def end(self) -> None:
        self._popen.kill()
        self._thread.submit(self._clear_up)
        self._thread.shutdown(wait=False)

    def _exchange(self, messages: tuple[object, ...]) -> tuple[str, Any]:
        assert self._popen.stdin
        assert self._popen.stdout
        try:
            for message in messages:
                pickle.dump(message, self._popen.stdin, protocol=5)
                self._popen.stdin.flush()
            answer: tuple[str, Any] = pickle.load(self._popen.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return "died", None
        return answer

    def _clear_up(self) -> None:
        with suppress(OSError), self._popen:
            pass


class Pool:
    """Runs tasks in up to `size` processes, which are started on demand and kept for a while."""

    def __init__(
        self,
        settings: Settings,
        size: int,
        *modules: str,
        most_mb_kept: int = 400,
        niceness: int = 10,
    ) -> None:
        """A process loads the `modules` in turn, until its first task has come.

        One that has grown past `most_mb_kept` is ended, since it would never give that back.
        """
        self._largest_kept, self._niceness = most_mb_kept * 2**20, niceness
        self._settings, self._modules = settings, modules
        self._slots = asyncio.Semaphore(size)
        # Each with the timer that ends it.
        self._idle: dict[_Process, asyncio.TimerHandle] = {}
        self._tasks_left = size + settings.queue
        self._memory_limit = _memory_limit(settings)

    def check_room(self) -> None:
        """Refuses with `queue_full` if a task couldn't be queued now."""
        if not self._tasks_left:
            raise LinserveError(
                "queue_full",
                "Too many trainings or reports are waiting already. Try again in a moment.",
            )

    def warm_up(self) -> None:
        """Starts a process if the next task would have to, so that it is ready sooner."""
        if not self._idle and not self._slots.locked():
            with suppress(OSError):
                self._keep(_Process(self._modules, self._niceness))

    @contextmanager
    def reserve(self) -> Iterator[None]:
        """Holds room in the queue for one task, until the work is done."""
        self.check_room()
        self._tasks_left -= 1
        try:
            yield
        finally:
            self._tasks_left += 1

    async def run(self, task: Task) -> Any:
        """Runs a task once a process is free, and gives its result. Cancelling kills it."""
        async with self._slots:
            task.is_running = True
            process, is_sound = self._take_process(), False
            try:
                kind, content = await self._converse(process, task)
                is_sound = kind in ("result", "refusal") and process.memory < self._largest_kept
            finally:
                if is_sound:
                    self._keep(process)
                else:
                    process.end()
        if kind == "result":
            self.warm_up()  # In place of one that grew too large to keep.
            return content
        if kind == "fault":
            log("A task failed through a fault of linserve's.", "error", **content)
            raise internal_error()
        raise LinserveError(*content) if kind == "refusal" else self._stopped(kind)

    async def call(self, function: str, argument: object) -> Any:
        """Queues a task that is no job, and waits for its result."""
        with self.reserve():
            return await self.run(Task(function, argument))

    def close(self) -> None:
        """Ends the idle processes."""
        for process in list(self._idle):
            self._retire(process)

    async def _converse(self, process: _Process, task: Task) -> tuple[str, Any]:
        # A copy, since another thread pickles it while the request may still add to it.
        fields = dict(request_fields.get() or {})
        answer = process.exchange((task.function, task.argument, fields))
        interval = self._memory_limit and _SECONDS_BETWEEN_MEMORY_CHECKS
        while True:
            await asyncio.wait([answer], timeout=interval)
            if self._memory_limit and process.memory > self._memory_limit:
                return "out_of_memory", None
            if not answer.done():
                continue
            kind, content = answer.result()
            if kind == "progress":
                task.progress, answer = content[0], process.exchange()
            elif kind in task.handlers:
                await task.handlers[kind](*content)
                answer = process.exchange()
            elif kind == "question":
                name, *arguments = content
                answer = process.exchange(await task.handlers[name](*arguments))
            elif kind == "settings":
                answer = process.exchange(self._settings)
            else:
                return kind, content and content[0]

    def _take_process(self) -> _Process:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.is_alive:
                return process
            process.end()
        try:
            return _Process(self._modules, self._niceness)
        except OSError:
            raise self._stopped("died") from None

    def _keep(self, process: _Process) -> None:
        loop = asyncio.get_running_loop()
        self._idle[process] = loop.call_later(_SECONDS_KEPT_IDLE, self._retire, process)

    def _retire(self, process: _Process) -> None:
        self._idle.pop(process).cancel()
        process.end()

    def _stopped(self, kind: str) -> LinserveError:
        if kind == "died":
            return LinserveError(
                "training_stopped",
                "The process that was working on this request was killed, most likely for want of "
                "memory. Try again, if need be with fewer rows or columns.",
            )
        limit = f" of {self._memory_limit / 2**20:,.0f} MB" if self._memory_limit else ""
        return LinserveError(
            "out_of_memory",
            f"The process that was working on this request ran out of its memory{limit}. Send "
            "fewer rows or columns, or give the server more memory and raise "
            "LINSERVE_TRAINING_MEMORY_MB.",
        )


def _lower_priority(pid: int, niceness: int) -> None:
    """Scoring gets the processor first, and the kernel kills this first when memory runs out."""
    with suppress(OSError):
        if os.name == "posix":
            os.setpriority(os.PRIO_PROCESS, pid, os.nice(0) + niceness)
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def _memory_limit(settings: Settings) -> float | None:
    """Kubernetes kills a whole container that passes its limit, so a fit must stop short of it."""
    if settings.training_memory_mb:
        return settings.training_memory_mb * 2**20
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            if (limit := int(Path(path).read_text())) < _NO_LIMIT:
                return _TRAINERS_SHARE_OF_CONTAINER * limit / settings.trainers
    return None
