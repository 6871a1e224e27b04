"""Admitting requests against a budget of memory: one that doesn't fit waits, and then gets 429."""

import asyncio
from dataclasses import dataclass
from typing import Any, Self

from linserve_core.errors import LinserveError

_SECONDS_TO_WAIT = 30
# So that even beside the largest request there is room for ordinary ones, but not for its like.
_LARGEST_SHARE = 0.75


class Budget:
    """Some bytes of memory, to be reserved. It belongs to one event loop."""

    def __init__(self, n_bytes: float) -> None:
        self.largest = int(_LARGEST_SHARE * n_bytes)
        """The most that one reservation counts as."""
        self._free = int(n_bytes)
        self._waiting: dict[asyncio.Future[None], int] = {}

    async def take(self, n_bytes: int) -> None:
        if n_bytes <= self._free:
            self._free -= n_bytes
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = n_bytes
        try:
            await asyncio.wait([turn], timeout=_SECONDS_TO_WAIT)
        except asyncio.CancelledError:
            self.give_back(n_bytes if self._waiting.pop(turn, None) is None else 0)
            raise
        if self._waiting.pop(turn, None) is not None:
            raise LinserveError(
                "queue_full",
                f"Other large requests have held the server's memory for {_SECONDS_TO_WAIT} "
                "seconds. Try again in a moment, or raise LINSERVE_REQUEST_MEMORY_MB.",
            )

    def give_back(self, n_bytes: int) -> None:
        """Admits those that now fit, the earliest first."""
        self._free += n_bytes
        for turn, wanted in list(self._waiting.items()):
            if wanted <= self._free:
                self._free -= self._waiting.pop(turn)
                turn.set_result(None)


class Reservation:
    """One request's part of a budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._size = budget, 0
        self._holders: set[asyncio.Task[Any]] = set()

    async def resize(self, n_bytes: int) -> None:
        """To grow, it first lets go, so that no two requests can wait for each other."""
        wanted = min(n_bytes, self._budget.largest)
        self._shrink(wanted if wanted <= self._size else 0)
        await self._budget.take(wanted - self._size)
        self._size = wanted

    def release(self) -> None:
        self._shrink(0)

    def hold_for(self, task: asyncio.Task[Any]) -> None:
        """It is released when the last such task has ended."""
        self._holders.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._holders.discard(task)
        if not self._holders:
            self.release()

    def _shrink(self, size: int) -> None:
        self._budget.give_back(self._size - size)
        self._size = size


@dataclass(frozen=True)
class Memory:
    """A worker's memory for requests, in parts, so that long trainings can't hold up scoring."""

    training_bodies: Budget
    bodies: Budget
    """Of all other requests."""
    work: Budget
    """For reading those, and answering them."""
    messages: Budget
    """A federation's, apart since anyone may send one."""

    @classmethod
    def of(cls, megabytes: float) -> Self:
        return cls(*(Budget(share * megabytes * 2**20) for share in (7 / 16, 1 / 4, 1 / 4, 1 / 16)))
