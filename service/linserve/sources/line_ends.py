"""Where delimited text can be cut: at a line end that is not inside quotes.

Each run of bytes is scanned on its own, for both cases of starting inside or outside quotes. Which
case holds then follows from the runs before it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LineEnds:
    """What one run of bytes shows of its quotes and lines."""

    n_quotes: int
    n_lines: int
    first: dict[int, tuple[int, int]]
    """After an even and after an odd number of quotes: the bytes and lines up to the first."""


def line_end_of(start: bytes) -> bytes:
    """The byte that ends the lines of a file with this start."""
    return b"\n" if b"\n" in start else b"\r"


def scan(run: bytes, line_end: bytes) -> LineEnds:
    """Counts a run's quotes and lines, and finds where it could first be cut."""
    data = np.frombuffer(run, np.uint8)
    ends, quotes = np.flatnonzero(data == ord(line_end)), np.flatnonzero(data == ord('"'))
    parities, lines = np.unique(np.searchsorted(quotes, ends) % 2, return_index=True)
    first = {int(p): (int(ends[n]) + 1, int(n) + 1) for p, n in zip(parities, lines, strict=True)}
    return LineEnds(len(quotes), len(ends), first)


def cuts(starts: Sequence[int], scans: Sequence[LineEnds]) -> Iterator[tuple[int, int]]:
    """Where to cut each run but the first: the offset, and the number of lines above it."""
    parity, n_lines = 0, 0
    for index, (start, own) in enumerate(zip(starts, scans, strict=True)):
        if own.first:
            # No cell is as long as a run, so what seems to be came of a stray quote, as in 5" nail.
            parity = parity if parity in own.first else 1 - parity
            if index:
                yield start + own.first[parity][0], n_lines + own.first[parity][1]
        parity, n_lines = (parity + own.n_quotes) % 2, n_lines + own.n_lines
