"""Using several cores: a thread for each block of rows, and none inside BLAS.

BLAS's own threads gain little on blocks this small, leave the rest of the work on one core, and
spin while they wait, which makes a fit many times slower as soon as anything else is running.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import TypeVar

import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLAS = ThreadpoolController().select(user_api="blas")
# As many as BLAS would have used, so OMP_NUM_THREADS holds. Memory can't feed more than a few.
_THREADS = min(max((library["num_threads"] for library in _BLAS.info()), default=1), 8)


def one_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _BLAS.limit(limits=1)
    return limit


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """In order, so that a sum of the results is the same on any number of cores."""
    if len(items) == 1 or _THREADS == 1:
        yield from map(work, items)
        return
    context = copy_context()  # Holds numpy's error state.
    with ThreadPoolExecutor(_THREADS) as threads:
        yield from threads.map(lambda item: context.copy().run(work, item), items)
