"""Training in processes of their own, where parsing and fitting can't hold up other requests."""

import traceback

import anyio
from anyio import to_process, to_thread

from linserve.registry.store import Registry, Stored
from linserve.requests import TrainOptions, Upload
from linserve_core.errors import LinserveError

# Each may take gigabytes, so the rest wait their turn.
_TRAININGS_AT_ONCE = 2


class Trainer:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._limiter = anyio.CapacityLimiter(_TRAININGS_AT_ONCE)

    async def train(self, name: str, upload: Upload[TrainOptions]) -> Stored:
        try:
            dump = await to_process.run_sync(
                _train, upload, cancellable=True, limiter=self._limiter
            )
        except (anyio.BrokenWorkerProcess, MemoryError):
            raise _stopped() from None
        return await to_thread.run_sync(self._registry.add, name, dump)


def _train(upload: Upload[TrainOptions]) -> bytes:
    try:
        # Imported here so that the serving process never loads SciPy.
        from linserve.training import train

        return train(upload)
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
