"""Training in processes of their own, where parsing and fitting can't hold up other requests."""

import pkgutil
import traceback
from typing import Any

import anyio
from anyio import to_process, to_thread

from linserve.comparisons import Comparison
from linserve.registry.store import Registry, Stored
from linserve.requests import CompareOptions, TrainOptions, Upload
from linserve_core.errors import LinserveError

# Each may take gigabytes, so the rest wait their turn.
_TRAININGS_AT_ONCE = 2


class Trainer:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._limiter = anyio.CapacityLimiter(_TRAININGS_AT_ONCE)

    async def train(self, name: str, upload: Upload[TrainOptions]) -> Stored:
        dump = await self._in_process("linserve.training:train", upload)
        return await to_thread.run_sync(self._registry.add, name, dump)

    async def compare(self, upload: Upload[CompareOptions]) -> Comparison:
        comparison: Comparison = await self._in_process("linserve.comparing:compare", upload)
        return comparison

    async def _in_process(self, function: str, upload: object) -> Any:
        """The function goes by name, so that the serving process never loads SciPy."""
        try:
            return await to_process.run_sync(
                _call, function, upload, cancellable=True, limiter=self._limiter
            )
        except (anyio.BrokenWorkerProcess, MemoryError):
            raise _stopped() from None


def _call(function: str, upload: object) -> Any:
    try:
        return pkgutil.resolve_name(function)(upload)
    except KeyboardInterrupt:
        raise _stopped() from None
    except Exception as error:
        # A traceback doesn't survive the trip back to the server's log, but a note does.
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        raise


def _stopped() -> LinserveError:
    return LinserveError(
        "training_stopped",
        "The training process was stopped, and nothing was stored. Either the server is shutting "
        "down, or memory ran out. Try again, if need be with fewer rows or columns.",
    )
