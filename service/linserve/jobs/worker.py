"""A process of a pool. It takes pickled tasks on standard input, and answers on standard output."""

import gc
import importlib
import logging.config
import os
import pickle
import pkgutil
import sys
from queue import SimpleQueue
from threading import Thread
from typing import Any

from linserve.logs import LIBRARY_LOGGING, fault_fields, request_fields
from linserve_core.errors import LinserveError


class Server:
    """The process that started this one."""

    def __init__(self) -> None:
        # Whatever a library prints must not land among the answers.
        self._answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        # On Windows, a thread that waits on standard input keeps SciPy from loading.
        self._tasks = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), sys.stdin.fileno())
        self._messages: SimpleQueue[Any] = SimpleQueue()
        Thread(target=self._listen, daemon=True).start()

    def send(self, kind: str, *content: object) -> None:
        """It waits while the pipe is full, so this process can't run far ahead of the server."""
        pickle.dump((kind, content), self._answers, protocol=5)
        self._answers.flush()

    @property
    def has_message(self) -> bool:
        return not self._messages.empty()

    def receive(self) -> Any:
        return self._messages.get()

    def report_progress(self, share: float) -> None:
        self.send("progress", share)

    def version(self, *wanted: object) -> Any:
        self.send("question", "version", *wanted)
        return self.receive()

    def settings(self) -> Any:
        self.send("settings")
        return self.receive()

    def _listen(self) -> None:
        """The pipe closes however the server ends, and then so does this process, even mid-fit."""
        try:
            while True:
                self._messages.put(pickle.load(self._tasks))
        finally:
            os._exit(0)


def _answer(server: Server) -> tuple[str, object]:
    function, argument, fields = server.receive()
    request_fields.set(fields)
    try:
        return "result", pkgutil.resolve_name(function)(argument, server)
    except LinserveError as error:
        return "refusal", error.args
    except MemoryError:
        return "out_of_memory", None
    except BaseException as error:  # A panic in a Rust library is no Exception.
        return "fault", fault_fields(error)


def main() -> None:
    """Loads the modules on the command line while it waits, and then runs tasks until the end."""
    server = Server()
    # Before any library loads: Dask adds a handler of its own where it finds none.
    logging.config.dictConfig(LIBRARY_LOGGING)
    gc.disable()
    for module in sys.argv[1:]:
        importlib.import_module(module)
        if server.has_message:
            break
    # What the imports made is no garbage, so the collector need never search it.
    gc.freeze()
    gc.enable()
    while True:
        server.send(*_answer(server))
