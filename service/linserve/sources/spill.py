"""Partitions on this machine: each is parsed once, and its typed rows kept in a temporary file."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Lock
from typing import IO, Any

import pyarrow as pa

from linserve.sources.partitions import Partition
from linserve.sources.pieces import Recipe, joined_pieces
from linserve.sources.summary import SourceSummary
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.partitioned import Request
from linserve_core.data.statistic import Total, added
from linserve_core.errors import LinserveError
from linserve_core.parallel import in_lanes

# Smaller pieces are joined, since each costs about a millisecond at every pass.
_FEWEST_CELLS = 100_000


class Spill:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, Lock()
        self._pieces: list[tuple[int, int]] = []

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return list(map(function, items))

    def load(
        self, recipe: Recipe, partitions: list[Partition], progress: Callable[[float], None]
    ) -> SourceSummary:
        summary, self._pieces = SourceSummary(), []
        self._file.seek(0)
        self._file.truncate()
        waiting: dict[int, list[MemoryDataset]] = defaultdict(list)
        for number, partition in enumerate(partitions):
            for typed in recipe.read(number, partition):
                summary.include(typed.summary)
                for bucket, piece in typed.pieces.items():
                    waiting[bucket].append(piece)
                    if piece.features.width * sum(map(len, waiting[bucket])) >= _FEWEST_CELLS:
                        self._write(bucket, waiting.pop(bucket))
                # Arrow would keep what it has freed for itself.
                pa.default_memory_pool().release_unused()
            progress((number + 1) / len(partitions))
        for bucket, pieces in waiting.items():
            self._write(bucket, pieces)
        pa.default_memory_pool().release_unused()
        return summary

    def sum(self, request: Request[Total]) -> Total | None:
        def of_lane(offsets: Sequence[int]) -> Total | None:
            return added(request.answer(self._read(offset)) for offset in offsets)

        return added(
            in_lanes(of_lane, [at for bucket, at in self._pieces if bucket in request.buckets])
        )

    def _write(self, bucket: int, pieces: list[MemoryDataset]) -> None:
        self._pieces.append((bucket, self._file.tell()))
        with _needing_room():
            pickle.dump(joined_pieces(pieces), self._file, protocol=5)
            self._file.flush()

    def _read(self, offset: int) -> MemoryDataset:
        with self._lock:
            self._file.seek(offset)
            piece: MemoryDataset = pickle.load(self._file)
        return piece


@contextmanager
def spilling() -> Iterator[Spill]:
    """The file has no name, so no other program can open it, and it goes when the process does."""
    with _needing_room():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield Spill(file)
    finally:
        with suppress(OSError):
            file.close()


@contextmanager
def _needing_room() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise LinserveError(
            "storage_full",
            "The server's temporary folder can't hold this source, which takes about 8 bytes for "
            "each number. Nothing was stored. Point TMPDIR at a larger disk.",
        ) from None
