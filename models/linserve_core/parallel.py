"""Using several cores: a thread for each block of rows, and none inside BLAS.

BLAS's own threads gain little on blocks this small, leave the rest of the work on one core, and
spin while they wait, which makes a fit many times slower as soon as anything else is running.
"""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from contextvars import ContextVar, copy_context
from functools import cache, reduce
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from linserve_core.records import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

# Memory can feed no more threads than this.
_LANES = 8
_is_in_lane = ContextVar("is_in_lane", default=False)


@cache
def _blas() -> tuple[ThreadpoolController, int]:
    """The BLAS libraries, and as many threads as they would have used, so OMP_NUM_THREADS holds."""
    # SciPy's own must be loaded to be found, which a process that only scores never needs.
    import scipy.linalg  # noqa: F401

    blas = ThreadpoolController().select(user_api="blas")
    counts = [library["num_threads"] for library in blas.info()]
    return blas, min(max(counts, default=_cores_allowed()), _LANES)


def _cores_allowed() -> int:
    """For Apple's Accelerate, which threadpoolctl can't see."""
    stated = os.environ.get("OMP_NUM_THREADS", "")
    return (int(stated) if stated.isdecimal() else 0) or os.cpu_count() or 1


class _OneBlasThread(ContextDecorator):
    """The limit holds for the whole process, so the last of several fits is the one to lift it."""

    def __init__(self) -> None:
        self._lock, self._n_fits, self._limits = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_fits:
                self._limits.enter_context(_blas()[0].limit(limits=1))
            self._n_fits += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_fits -= 1
            if not self._n_fits:
                self._limits.close()


one_blas_thread = _OneBlasThread()


def parallel_sum(work: Callable[[Item], Floats], items: Sequence[Item]) -> Floats:
    if len(items) == 1:
        return work(items[0])
    sums = in_lanes(lambda some: reduce(operator.iadd, map(work, some)), items)
    return reduce(operator.iadd, sums)


def in_lanes(work: Callable[[Sequence[Item]], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Shares the items among a few lanes, and works on each lane in a thread.

    The lanes are the same on any number of cores, and so is a sum of their results.
    """
    lanes = [items[lane::_LANES] for lane in range(min(_LANES, len(items)))]
    if len(lanes) <= 1 or (n_threads := _blas()[1]) == 1 or _is_in_lane.get():
        yield from map(work, lanes)
        return
    context = copy_context()  # Holds numpy's error state.
    context.run(_is_in_lane.set, True)
    with ThreadPoolExecutor(n_threads) as threads:
        yield from threads.map(lambda lane: context.copy().run(work, lane), lanes)
