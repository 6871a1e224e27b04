"""Telling which rows a model was trained on, without keeping them.

A row is hashed as the model's encoder sees it, so its format, its label and its other columns don't
matter. A false match, which four bytes make rare, only keeps one more row out of a comparison.
"""

import numpy as np
from numpy.typing import NDArray

from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder
from linserve_core.records import Mask

BYTES_PER_ROW = 4

_STORED = np.dtype(f"<u{BYTES_PER_ROW}")
# 2⁶⁴ over the golden ratio, and a multiplier of MurmurHash3's finaliser.
_STEP, _MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xFF51AFD7ED558CCD)
# Values a millionth of a standard deviation apart are the same value, written twice.
_GRID = 2.0**20


def hash_rows(encoder: Encoder, features: Features) -> bytes:
    """Sorted, so that nothing is kept of the rows' order."""
    return np.sort(_hashes(encoder, features)).tobytes()


def was_seen(encoder: Encoder, features: Features, stored: bytes) -> Mask:
    return np.isin(_hashes(encoder, features), np.frombuffer(stored, _STORED))


def _hashes(encoder: Encoder, features: Features) -> NDArray[np.uint32]:
    """Part of the stored format: what this gives for a row must never change."""
    hashes = np.empty(len(features), _STORED)
    lookups = [e.lookup(c) for e, c in zip(encoder.categories, features.categories, strict=True)]
    for rows in features.row_blocks():
        numbers = np.rint(encoder.bounded_terms(features.numbers[rows]) * _GRID) + 0.0
        levels = [t[c.codes[rows]] for t, c in zip(lookups, features.categories, strict=True)]
        cells = np.column_stack([numbers, *levels]).view(np.uint64)
        cells += _STEP * np.arange(1, cells.shape[1] + 1, dtype=np.uint64)
        for _ in range(2):
            cells ^= cells >> 33
            cells *= _MIXER
        hashes[rows] = cells.sum(axis=1) >> 32
    return hashes
